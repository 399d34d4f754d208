"""What ops outside the ONNX standard mean, in numpy.

A definition is the op's second opinion, and its oracle where the CPU provider has no kernel.
"""

from collections.abc import Callable, Sequence
from typing import TypeVar

from gpuconform_cases import catalogue
from gpuconform_cases.case import Array

Definition = Callable[..., Array | Sequence[Array | None]]

_Definition = TypeVar("_Definition", bound=Definition)
_DEFINITIONS: dict[str, Definition] = {}


def defines(*ops: str) -> Callable[[_Definition], _Definition]:
    """Inputs arrive by position, floats as float64 and None where omitted, and attributes by name."""

    def declare(function: _Definition) -> _Definition:
        _DEFINITIONS.update(dict.fromkeys(ops, function))
        return function

    return declare


def definition_of(domain: str, op_type: str) -> Definition | None:
    # Definitions stand beside their families.
    catalogue.all_families()
    return _DEFINITIONS.get(f"{domain}.{op_type}" if domain else op_type)
