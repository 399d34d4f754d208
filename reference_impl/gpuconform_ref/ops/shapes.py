"""Ops that report or change a shape, and leave the elements in their order."""

import math
from collections.abc import Sequence

from gpuconform_ref.dtypes import I64
from gpuconform_ref.errors import require
from gpuconform_ref.registry import op
from gpuconform_ref.tensor import Tensor, ints, normalize_axis

Ints = Tensor | Sequence[int] | None
"""An attribute in old opsets and an input in new ones."""


def distinct_axes(axes: Ints, rank: int) -> list[int]:
    normalized = [normalize_axis(axis, rank) for axis in ints(axes)]
    require(len(set(normalized)) == len(normalized), f"axes {ints(axes)} name one axis twice")
    return normalized


@op
def Identity(x: Tensor) -> Tensor:
    return x


@op
def Shape(x: Tensor, *, start: int = 0, end: int | None = None) -> Tensor:
    return Tensor.of(x.shape[start:end], I64)


@op
def Size(x: Tensor) -> Tensor:
    return Tensor.of(x.size, I64)


@op
def Reshape(x: Tensor, shape: Tensor, *, allowzero: int = 0) -> Tensor:
    extents = ints(shape)
    if not allowzero:
        require(0 not in extents[x.rank :], f"shape {extents} copies an extent that the input lacks")
        extents = [extent or x.shape[axis] for axis, extent in enumerate(extents)]
    return x.reshape(*extents)


@op
def Flatten(x: Tensor, *, axis: int = 1) -> Tensor:
    require(-x.rank <= axis <= x.rank, f"axis {axis} is out of range for rank {x.rank}")
    return x.reshape(math.prod(x.shape[:axis]), math.prod(x.shape[axis:]))


@op
def Squeeze(x: Tensor, axes: Ints = None) -> Tensor:
    ones = {axis for axis, extent in enumerate(x.shape) if extent == 1}
    dropped = {x.axis(axis) for axis in ints(axes)} or ones
    require(dropped <= ones, f"shape {list(x.shape)} is not 1 along all of axes {sorted(dropped)}")
    return x.reshape(*(extent for axis, extent in enumerate(x.shape) if axis not in dropped))


@op
def Unsqueeze(x: Tensor, axes: Ints) -> Tensor:
    shape, added = list(x.shape), ints(axes)
    for axis in sorted(distinct_axes(added, x.rank + len(added))):
        shape.insert(axis, 1)
    return x.reshape(*shape)
