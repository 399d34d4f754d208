"""Ops that scan, sort or select. Where a shape depends on the data, only a count is read back."""

import math

from gpuconform_ref.dtypes import F32, I64, U32
from gpuconform_ref.errors import require
from gpuconform_ref.kernels.elementwise import cast, concatenate, elementwise
from gpuconform_ref.kernels.gather import gather, take
from gpuconform_ref.kernels.reduce import reduce
from gpuconform_ref.kernels.scan import Combine, nonzero_positions, scan
from gpuconform_ref.kernels.sort import argsort, argsort_rows, top_k
from gpuconform_ref.kernels.suppress import suppress
from gpuconform_ref.registry import Unused, op
from gpuconform_ref.runtime.walk import dense_strides
from gpuconform_ref.tensor import Shape, Tensor, ints


@op
def CumSum(x: Tensor, axis: Tensor, *, exclusive: int = 0, reverse: int = 0) -> Tensor:
    return _cumulative("add", x, axis, exclusive, reverse)


@op
def CumProd(x: Tensor, axis: Tensor, *, exclusive: int = 0, reverse: int = 0) -> Tensor:
    return _cumulative("mul", x, axis, exclusive, reverse)


def _cumulative(combine: Combine, x: Tensor, axis: Tensor, exclusive: int, reverse: int) -> Tensor:
    along, step = _single(axis, "axis"), -1 if reverse else 1
    result = scan(combine, x.slice(along, None, None, step), along, exclusive=bool(exclusive))
    return result.slice(along, None, None, step)


@op
def TopK(
    x: Tensor, k: Tensor | int, *, axis: int = -1, largest: int = 1, sorted: Unused[int] = 1
) -> tuple[Tensor, Tensor]:
    # `sorted=0` allows any order, this one included.
    return top_k(x, k if isinstance(k, int) else _single(k, "k"), axis, largest=bool(largest))


@op
def NonZero(x: Tensor) -> Tensor:
    return _coordinates(nonzero_positions(x), x.shape)


@op
def Compress(x: Tensor, condition: Tensor, *, axis: int | None = None) -> Tensor:
    require(condition.rank == 1, f"the condition has rank {condition.rank}, not 1")
    return gather(x.reshape(x.size) if axis is None else x, nonzero_positions(condition), axis or 0)


@op
def Unique(x: Tensor, *, axis: int | None = None, sorted: int = 1) -> list[Tensor]:
    x, axis = (x.reshape(x.size), 0) if axis is None else (x, x.axis(axis))
    slices = x.move_axis(axis, 0)
    rows = slices.reshape(slices.shape[0], math.prod(slices.shape[1:]))
    order = argsort_rows(rows)
    is_start = _starts_of_runs(take(rows, order))
    starts = nonzero_positions(is_start)
    ends = concatenate([starts, Tensor.of([order.size], U32)], 0)[1:]
    firsts, counts = take(order, starts), elementwise("end - start", end=ends, start=starts)
    inverse = take(elementwise("runs - 1u", runs=scan("add", is_start, 0)), argsort(order))
    if not sorted:
        by_first = argsort(firsts)
        firsts, counts = take(firsts, by_first), take(counts, by_first)
        inverse = take(argsort(by_first), inverse)
    return [take(x, firsts, axis), *(cast(result, I64) for result in (firsts, inverse, counts))]


def _starts_of_runs(rows: Tensor) -> Tensor:
    """1 for each row that differs from the one before, and for the first."""
    differs = elementwise("u32(!equal_T(a, b))", U32, a=rows[1:], b=rows[:-1])
    later = reduce("max", differs, [1], keepdims=False)
    return concatenate([Tensor.of([1], U32), later], 0)[: rows.shape[0]]


@op
def NonMaxSuppression(
    boxes: Tensor,
    scores: Tensor,
    most_per_class: Tensor | None = None,
    iou_threshold: Tensor | None = None,
    score_threshold: Tensor | None = None,
    *,
    center_point_box: int = 0,
) -> Tensor:
    require(
        scores.rank == 3 and boxes.shape == (scores.shape[0], scores.shape[2], 4),
        f"boxes of shape {list(boxes.shape)} do not fit scores of shape {list(scores.shape)}",
    )
    require(center_point_box in (0, 1), f"center_point_box is {center_point_box}, not 0 or 1")
    limit = _single(most_per_class, "max_output_boxes_per_class") if most_per_class else 0
    limit = max(0, min(limit, scores.shape[2]))
    most_overlap = iou_threshold or Tensor.of(0, F32)
    chosen = suppress(boxes, scores, limit, most_overlap, score_threshold, bool(center_point_box))
    used = nonzero_positions(chosen)
    box = elementwise("vec2(number - 1u, 0u)", I64, number=take(chosen.reshape(chosen.size), used))
    return concatenate([_coordinates(used, chosen.shape)[:2], box[None]], 0).permute(1, 0)


def _coordinates(positions: Tensor, shape: Shape) -> Tensor:
    """The int64 coordinates of row-major positions, a row for each axis."""
    extent, stride = (Tensor.of(values, U32)[:, None] for values in (shape, dense_strides(shape)))
    return elementwise("vec2(at / stride % extent, 0u)", I64, at=positions, stride=stride, extent=extent)


def _single(tensor: Tensor, name: str) -> int:
    require(tensor.size == 1, f"{name} has {tensor.size} elements, not one")
    return ints(tensor)[0]
