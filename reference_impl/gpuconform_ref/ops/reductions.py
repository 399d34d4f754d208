"""The Reduce ops, ArgMax and ArgMin, and the Softmax family."""

import math
from collections.abc import Callable, Sequence

from gpuconform_ref.dtypes import F32, I64, DType
from gpuconform_ref.errors import require
from gpuconform_ref.kernels.elementwise import cast, elementwise
from gpuconform_ref.kernels.reduce import arg_reduce, reduce
from gpuconform_ref.kernels.softmax import softmax
from gpuconform_ref.registry import Node, op, register
from gpuconform_ref.tensor import Tensor, ints

Axes = Sequence[int]
Reduction = Callable[[Tensor, Axes], Tensor]
"""Reduces with the axes kept, into any type that holds the result."""


def reduction(function: Reduction) -> Reduction:
    """Register a Reduce op. Its axes are an attribute in older opsets and an input in newer ones."""

    def run(
        x: Tensor, axes: Tensor | Axes | None = None, *, keepdims: int = 1, noop_with_empty_axes: int = 0
    ) -> Tensor:
        require(not isinstance(axes, Tensor) or axes.rank <= 1, "axes must be a list")
        # Even over no axes, an op still squares or takes the logarithm.
        chosen = [x.axis(axis) for axis in ints(axes) or (() if noop_with_empty_axes else range(x.rank))]
        y = cast(function(x, chosen), x.dtype)
        return y if keepdims else y.reshape(*(n for axis, n in enumerate(y.shape) if axis not in chosen))

    register(function.__name__, run)
    return function


@reduction
def ReduceSum(x: Tensor, axes: Axes) -> Tensor:
    return reduce("sum", x, axes)


@reduction
def ReduceProd(x: Tensor, axes: Axes) -> Tensor:
    return reduce("prod", x, axes)


@reduction
def ReduceMax(x: Tensor, axes: Axes) -> Tensor:
    return reduce("max", x, axes)


@reduction
def ReduceMin(x: Tensor, axes: Axes) -> Tensor:
    return reduce("min", x, axes)


@reduction
def ReduceMean(x: Tensor, axes: Axes) -> Tensor:
    total = reduce("sum", x, axes, dtype=_wide(x))
    count = math.prod(x.shape[axis] for axis in set(axes))
    return elementwise(f"div_T(total, u32_to_{total.dtype.kind}(count))", total=total, count=count)


@reduction
def ReduceL1(x: Tensor, axes: Axes) -> Tensor:
    return reduce("sum", x, axes, term="magnitude")


@reduction
def ReduceSumSquare(x: Tensor, axes: Axes) -> Tensor:
    return reduce("sum", x, axes, dtype=_wide(x), term="square")


@reduction
def ReduceL2(x: Tensor, axes: Axes) -> Tensor:
    return elementwise("safe_sqrt(x)" if x.dtype.is_float else "sqrt_u64(x)", x=ReduceSumSquare(x, axes))


@reduction
def ReduceLogSum(x: Tensor, axes: Axes) -> Tensor:
    return elementwise("safe_log(x)", x=reduce("sum", x, axes, dtype=F32))


@reduction
def ReduceLogSumExp(x: Tensor, axes: Axes) -> Tensor:
    x = cast(x, F32)
    shift = elementwise("select(0.0, peak, is_finite(peak))", peak=reduce("max", x, axes))
    total = reduce("sum", elementwise("exp(x - shift)", x=x, shift=shift), axes)
    return elementwise("safe_log(total) + shift", total=total, shift=shift)


def _wide(x: Tensor) -> DType:
    """A type for sums that x's own could not hold."""
    return F32 if x.dtype.is_float else x.dtype if x.dtype.bits == 64 else I64


@op
def ArgMax(x: Tensor, *, axis: int = 0, keepdims: int = 1, select_last_index: int = 0) -> Tensor:
    return arg_reduce("max", x, axis, keepdims=bool(keepdims), last=bool(select_last_index))


@op
def ArgMin(x: Tensor, *, axis: int = 0, keepdims: int = 1, select_last_index: int = 0) -> Tensor:
    return arg_reduce("min", x, axis, keepdims=bool(keepdims), last=bool(select_last_index))


@op
def Softmax(x: Tensor, *, axis: int | None = None, node: Node) -> Tensor:
    return softmax(*_along(x, axis, node)).reshape(*x.shape)


@op
def LogSoftmax(x: Tensor, *, axis: int | None = None, node: Node) -> Tensor:
    return softmax(*_along(x, axis, node), log=True).reshape(*x.shape)


@op
def Hardmax(x: Tensor, *, axis: int | None = None, node: Node) -> Tensor:
    rows, axis = _along(x, axis, node)
    if not x.size:
        return x
    hot = elementwise(
        "f32(i / inner % length == peak.x)",
        Tensor.empty(rows.shape, x.dtype),
        peak=arg_reduce("max", rows, axis),
        inner=math.prod(rows.shape[axis + 1 :]),
        length=rows.shape[axis],
    )
    return hot.reshape(*x.shape)


def _along(x: Tensor, axis: int | None, node: Node) -> tuple[Tensor, int]:
    """Before opset 13, these ops span all the axes from `axis` on."""
    if node.opset >= 13:
        return x, x.axis(-1 if axis is None else axis)
    axis = x.axis(1 if axis is None else axis)
    return x.reshape(*x.shape[:axis], math.prod(x.shape[axis:])), axis
