"""A runtime takes other paths at a device's limits. Under lower ones, a small case takes those paths too."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from gpuconform.core.hashing import short_hash
from gpuconform.core.trace import Dispatch, Trace

A_HIGHER_LIMIT = "a higher limit"
"""What a step lacks if the runtime declines it under the lowered one."""

_BINDING_ALIGNMENT = 256


class LoweredLimit(NamedTuple):
    toggle: str
    name: str
    """As WebGPU spells it."""
    effect: str
    value_for: Callable[[Sequence[Dispatch]], int]
    ways_past: Callable[[Dispatch, int], Iterable[str]]
    """The ways in which a dispatch goes past a value. A run tries a case for each."""

    def value_in(self, traces: Iterable[Trace]) -> int:
        return self.value_for([record for trace in traces for record in _dispatches(trace)])

    def passed_in(self, trace: Trace) -> set[tuple[str, str]]:
        """Each kernel that would go past the limit, with the way in which it would."""
        value = self.value_in([trace])
        return {(d.shader.kernel, way) for d in _dispatches(trace) for way in self.ways_past(d, value)}


def _dispatches(trace: Trace) -> Iterator[Dispatch]:
    return (record for record in trace if isinstance(record, Dispatch))


def _side_of_a_cube(dispatches: Sequence[Dispatch]) -> int:
    """Of the smallest that holds each grid with room to spare."""
    most = max((math.prod(each.grid) for each in dispatches), default=1)
    return math.floor(math.cbrt(most + 0.5)) + 1


def _with_spare_workgroups(dispatch: Dispatch, limit: int) -> list[str]:
    """A grid is folded into a square or a cube. If that is larger, the shader must leave the rest idle."""
    count = math.prod(dispatch.grid)
    filled = math.isqrt(count) ** 2 if count <= limit**2 else round(math.cbrt(count)) ** 3
    has_spare = max(dispatch.grid, default=0) > limit and filled != count
    return [short_hash(dispatch.shader.source)] if has_spare else []


def _size_that_splits(dispatches: Sequence[Dispatch]) -> int:
    """The power of two at which the largest binding takes two segments."""
    largest = max((size for each in dispatches for size in each.bindings), default=1)
    return max(_BINDING_ALIGNMENT, 1 << (largest - 1).bit_length() >> 1)


def _with_split_bindings(dispatch: Dispatch, limit: int) -> list[str]:
    return [f"binding {place}" for place, size in enumerate(dispatch.bindings) if size > limit]


FOLDED = LoweredLimit(
    "simulated-folded",
    "maxComputeWorkgroupsPerDimension",
    "with its grid folded, as one of over 65,535 workgroups is",
    _side_of_a_cube,
    _with_spare_workgroups,
)
SEGMENTED = LoweredLimit(
    "simulated-segments",
    "maxStorageBufferBindingSize",
    "with its largest tensors bound in segments, as those over the binding limit are",
    _size_that_splits,
    _with_split_bindings,
)
LOWERED_LIMITS = {limit.toggle: limit for limit in (FOLDED, SEGMENTED)}
