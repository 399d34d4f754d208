"""What ops mean, in numpy.

A definition is the op's second opinion, and its oracle where the CPU provider has no kernel.
"""

from collections.abc import Callable, Sequence
from typing import TypeVar

from gpuconform_cases.case import Array

Definition = Callable[..., Array | Sequence[Array | None]]

_Definition = TypeVar("_Definition", bound=Definition)
DEFINITIONS: dict[str, Definition] = {}


def defines(*ops: str) -> Callable[[_Definition], _Definition]:
    """Inputs arrive by position, floats as float64 and None where omitted, and attributes by name.

    A parameter named `opset` gets the version of the standard domain, and one named `float_type` the type
    that the first float input had.
    """

    def declare(function: _Definition) -> _Definition:
        DEFINITIONS.update(dict.fromkeys(ops, function))
        return function

    return declare
