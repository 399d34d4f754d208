"""Ops that ignore one attribute, and so take its default."""

import functools
import inspect
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, get_args

from gpuconform_ref.faults.base import Fault, Kind
from gpuconform_ref.ops import all_ops
from gpuconform_ref.registry import UNUSED, OpFunction, Results, signature_of
from gpuconform_ref.runtime.parts import Parts


@dataclass(frozen=True, eq=False)
class IgnoredAttribute(Fault):
    domain: str
    op: str
    attribute: inspect.Parameter

    def parts(self) -> Parts:
        function = all_ops()[self.domain, self.op]

        @functools.wraps(function)
        def ignoring(*inputs: Any, **attributes: Any) -> Results:
            attributes.pop(self.attribute.name, None)
            return function(*inputs, **attributes)

        return Parts(ops={(self.domain, self.op): ignoring})


def faults() -> Iterator[Fault]:
    for (domain, op), function in sorted(all_ops().items()):
        # A few contrib ops share their name with a standard one.
        label = f"{domain}.{op}" if domain and ("", op) in all_ops() else op
        # One of each op's, by a lot that stays the same from run to run.
        drawn = sorted(_optional_attributes(function), key=lambda p: zlib.crc32(f"{op}.{p.name}".encode()))
        for attribute in drawn[:1]:
            yield IgnoredAttribute(Kind.ATTRIBUTE, f"{label}.{attribute.name}", domain, op, attribute)


def _optional_attributes(function: OpFunction) -> list[inspect.Parameter]:
    """Less those that it never reads, which no fault could ignore."""
    parameters = signature_of(function).parameters.values()
    optional = [p for p in parameters if p.kind is p.KEYWORD_ONLY and p.default is not p.empty]
    return [parameter for parameter in optional if UNUSED not in get_args(parameter.annotation)]
