"""Reductions over any set of axes: a view moves those axes last, and a row kernel does the rest."""

import math
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Literal

import ml_dtypes

from gpuconform_ref.dtypes import BOOL, I64, U32, DType
from gpuconform_ref.errors import require
from gpuconform_ref.kernels.elementwise import cast, full
from gpuconform_ref.kernels.rows import RowKernel, launch_rows, team_for
from gpuconform_ref.runtime.launch import vector_width
from gpuconform_ref.tensor import Shape, Tensor

How = Literal["sum", "prod", "max", "min"]
Term = Literal["plain", "magnitude", "square"]


@dataclass(frozen=True)
class Reduce(RowKernel):
    template = "reduce.wgsl"
    how: How
    term: Term


@dataclass(frozen=True)
class ArgReduce(RowKernel):
    template = "arg_reduce.wgsl"
    how: Literal["max", "min"]


def reduce(
    how: How,
    x: Tensor,
    axes: Collection[int],
    *,
    keepdims: bool = True,
    dtype: DType | None = None,
    term: Term = "plain",
) -> Tensor:
    """Accumulates in the type that `dtype` (by default x's) is computed in, so in f32 for f16.

    `term` says what counts of each element.
    """
    dtype = dtype or x.dtype
    rows, length, shape = as_rows(x, axes, keepdims=keepdims)
    if not length:
        return full(shape, _identity(how, dtype), dtype)
    if dtype is BOOL:
        # On NVIDIA's Vulkan driver, a team's maximum of booleans is only its first member's.
        return cast(reduce(how, x, axes, keepdims=keepdims, dtype=U32), BOOL)
    out = Tensor.empty(shape, dtype)
    width = 1 if x.dtype.bits == 64 else vector_width(length)
    # The builtins know neither 64-bit integers nor what a NaN does to a maximum.
    team = team_for(out.size, length, width, subgroups=how in ("sum", "prod") and dtype.bits < 64)
    launch_rows(Reduce(team, how, term), out.size, length, {"x": rows}, {"out": out}, per_row=["out"])
    return out


def arg_reduce(
    how: Literal["max", "min"], x: Tensor, axis: int, *, keepdims: bool = True, last: bool = False
) -> Tensor:
    """The int64 index of the first extreme along `axis`, or of the `last`. A NaN beats any number."""
    rows, length, shape = as_rows(x, [axis], keepdims=keepdims)
    out = Tensor.empty(shape, I64)
    require(length or not out.size, f"axis {axis} is empty, so it has no {how}imum")
    kernel = ArgReduce(team_for(out.size, length, 1, subgroups=False), how)
    launch_rows(kernel, out.size, length, {"x": rows}, {"out": out}, {"last": int(last)}, per_row=["out"])
    return out


def as_rows(x: Tensor, axes: Iterable[int], *, keepdims: bool = True) -> tuple[Tensor, int, Shape]:
    """`x` with `axes` moved last, the number of elements that they span, and the shape of a reduction."""
    reduced = sorted({x.axis(axis) for axis in axes})
    kept = [axis for axis in range(x.rank) if axis not in reduced]
    shape = tuple(x.shape[axis] if axis in kept else 1 for axis in (range(x.rank) if keepdims else kept))
    return x.permute(*kept, *reduced), math.prod(x.shape[axis] for axis in reduced), shape


def _identity(how: How, dtype: DType) -> float:
    if how in ("sum", "prod"):
        return int(how == "prod")
    if dtype is BOOL:
        return how == "min"
    if dtype.is_float:
        return math.inf if how == "min" else -math.inf
    limits = ml_dtypes.iinfo(dtype.numpy)
    return int(limits.max if how == "min" else limits.min)
