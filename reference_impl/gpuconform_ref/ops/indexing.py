"""Gathers and scatters."""

import math

from gpuconform_ref.dtypes import I64, U32
from gpuconform_ref.errors import Unsupported, require
from gpuconform_ref.kernels.elementwise import cast, elementwise
from gpuconform_ref.kernels.gather import gather, gather_elements, take
from gpuconform_ref.kernels.indices import locate_elements, locate_slices
from gpuconform_ref.kernels.scatter import scatter
from gpuconform_ref.registry import op
from gpuconform_ref.tensor import Shape, Tensor

# Out of range for any extent, so that the check of indices refuses it.
_NO_INDEX = "vec2(0u, 1u)"


@op
def Gather(x: Tensor, indices: Tensor, *, axis: int = 0) -> Tensor:
    return gather(x, indices, axis)


@op
def GatherElements(x: Tensor, indices: Tensor, *, axis: int = 0) -> Tensor:
    return gather_elements(x, indices, axis)


@op
def GatherND(x: Tensor, indices: Tensor, *, batch_dims: int = 0) -> Tensor:
    positions, row = locate_slices(indices, x.shape, batch_dims)
    return take(x.reshape(math.prod(x.shape[: x.rank - len(row)]), *row), positions)


@op
def ScatterElements(
    x: Tensor, indices: Tensor, updates: Tensor, *, axis: int = 0, reduction: str = "none"
) -> Tensor:
    _require_shape("updates", updates, indices.shape)
    return scatter(x, locate_elements(indices, x.shape, x.axis(axis)), updates, reduction, x.axis(axis))


@op
def Scatter(x: Tensor, indices: Tensor, updates: Tensor, *, axis: int = 0) -> Tensor:
    return ScatterElements(x, indices, updates, axis=axis)


@op
def ScatterND(x: Tensor, indices: Tensor, updates: Tensor, *, reduction: str = "none") -> Tensor:
    positions, row = locate_slices(indices, x.shape)
    _require_shape("updates", updates, (*positions.shape, *row))
    return scatter(x, positions, updates, reduction)


@op
def TensorScatter(
    cache: Tensor, update: Tensor, starts: Tensor | None = None, *, axis: int = -2, mode: str = "linear"
) -> Tensor:
    if mode not in ("linear", "circular"):
        raise Unsupported(f"mode {mode!r} is not implemented")
    axis = cache.axis(axis)
    require(axis > 0, "the sequence axis is the batch axis")
    capacity, length = cache.shape[axis], update.shape[update.axis(axis)]
    _require_shape("updates", update, (*cache.shape[:axis], min(length, capacity), *cache.shape[axis + 1 :]))
    starts = Tensor.of(0, I64).expand(cache.shape[0]) if starts is None else starts
    _require_shape("write indices", starts, cache.shape[:1])
    index = "add_u64(start, vec2(i % n, 0u))"
    if mode == "circular":
        index = f"sub_u64({index}, mul_u64(div_u64({index}, vec2(capacity, 0u)), vec2(capacity, 0u)))"
    indices = elementwise(
        f"select({index}, {_NO_INDEX}, i32(start.y) < 0)",
        Tensor.empty(update.shape[: axis + 1], I64),
        start=cast(starts, I64).reshape(cache.shape[0], *[1] * axis),
        n=length,
        capacity=capacity,
    )
    return scatter(cache, locate_elements(indices, cache.shape[: axis + 1], axis), update, axis=axis)


@op
def ReverseSequence(x: Tensor, lengths: Tensor, *, batch_axis: int = 1, time_axis: int = 0) -> Tensor:
    require({batch_axis, time_axis} == {0, 1} and x.rank >= 2, "the batch and time axes are not 0 and 1")
    _require_shape("sequence lengths", lengths, (x.shape[batch_axis],))
    rows, steps = x.shape[:2], x.shape[time_axis]
    times = elementwise("i", Tensor.empty([steps], U32))
    indices = elementwise(
        f"select(vec2(select(t, n.x - 1u - t, t < n.x), 0u), {_NO_INDEX}, less_u64(vec2(steps, 0u), n))",
        n=cast(lengths, I64)[:, None],
        t=times,
        steps=steps,
    )
    positions = locate_elements(indices.permute(batch_axis, time_axis), rows, time_axis)
    return take(x.reshape(math.prod(rows), *x.shape[2:]), positions)


def _require_shape(name: str, tensor: Tensor, shape: Shape) -> None:
    require(tensor.shape == shape, f"the {name} have shape {list(tensor.shape)}, not {list(shape)}")
