"""A runtime folds a grid that is too long for one dimension into a square or a cube, often a larger one.

That takes over 65,535 workgroups on a GPU. Under a lower limit, a small case takes the same path.
"""

import math
from collections.abc import Iterable

from gpuconform.core.trace import Dispatch, Shader, Trace


def least_limit(traces: Iterable[Trace]) -> int:
    """The workgroups for each dimension of the smallest cube that holds each grid with room to spare."""
    counts = (math.prod(record.grid) for trace in traces for record in trace if isinstance(record, Dispatch))
    return math.floor(math.cbrt(max(counts, default=1) + 0.5)) + 1


def overrun_shaders(trace: Trace) -> set[Shader]:
    """Those that get spare workgroups under the least limit, which they must leave idle."""
    limit, dispatches = least_limit([trace]), (record for record in trace if isinstance(record, Dispatch))
    return {each.shader for each in dispatches if _has_spare_workgroups(each.grid, limit)}


def _has_spare_workgroups(grid: tuple[int, ...], limit: int) -> bool:
    count = math.prod(grid)
    fills_a_square = count <= limit**2 and math.isqrt(count) ** 2 == count
    fills_a_cube = count > limit**2 and round(math.cbrt(count)) ** 3 == count
    return max(grid, default=0) > limit and not (fills_a_square or fills_a_cube)
