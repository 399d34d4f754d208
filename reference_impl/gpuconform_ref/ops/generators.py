"""Ops whose result follows from a shape and a few scalars."""

import math
from fractions import Fraction
from typing import Any

from onnx import TensorProto

from gpuconform_ref import dtypes
from gpuconform_ref.dtypes import F32, I64
from gpuconform_ref.errors import Unsupported, require
from gpuconform_ref.kernels.checked import NUMBERS, common_type
from gpuconform_ref.kernels.elementwise import cast, elementwise
from gpuconform_ref.registry import Node, op
from gpuconform_ref.tensor import Tensor, ints, normalize_axis


@op
def Constant(
    *,
    value: Tensor | None = None,
    value_float: float | None = None,
    value_floats: list[float] | None = None,
    value_int: int | None = None,
    value_ints: list[int] | None = None,
) -> Tensor:
    literals = [(value_float, F32), (value_floats, F32), (value_int, I64), (value_ints, I64)]
    given = [Tensor.of(literal, dtype) for literal, dtype in literals if literal is not None]
    given += [value] if value else []
    require(len(given) == 1, f"it needs one value, not {len(given)}")
    return given[0]


@op
def ConstantOfShape(shape: Tensor, *, value: Tensor | None = None) -> Tensor:
    extents = ints(shape)
    require(min(extents, default=0) >= 0, f"shape {extents} has a negative extent")
    return _scalar(value or Tensor.of(0, F32)).expand(*extents)


@op
def Range(start: Tensor, limit: Tensor, delta: Tensor, *, stash_type: int = TensorProto.FLOAT) -> Tensor:
    dtype = common_type(NUMBERS, start, limit, delta)
    if stash_type != TensorProto.FLOAT and dtype.is_float and dtype is not F32:
        raise Unsupported(f"stash_type {stash_type} is not implemented")
    first, end, step = map(_number, (start, limit, delta))
    require(step != 0, "delta is zero")
    steps = (end - first) / step if dtype.is_float else Fraction(end - first, step)
    require(math.isfinite(steps), "the range is not finite")
    out = Tensor.empty([max(math.ceil(steps), 0)], dtype)
    stepped = f"add_T(start, mul_T(u32_to_{dtype.kind}(i), delta))"
    return elementwise(stepped, out, start=_scalar(start), delta=_scalar(delta))


@op
def EyeLike(x: Tensor, *, dtype: int | None = None, k: int = 0) -> Tensor:
    require(x.rank == 2, f"the input has rank {x.rank}, not 2")
    out = Tensor.empty(x.shape, x.dtype if dtype is None else dtypes.from_onnx(dtype))
    return elementwise(f"bool_to_{out.dtype.kind}({_DIAGONAL} == i32(k))", out, **_diagonals(x, k))


@op
def Trilu(x: Tensor, k: Tensor | None = None, *, upper: int = 1) -> Tensor:
    require(x.rank >= 2, f"the input has rank {x.rank}, less than 2")
    kept = f"{_DIAGONAL} {'>=' if upper else '<='} i32(k)"
    return elementwise(f"select(x_t(), x, {kept})", x=x, **_diagonals(x, _number(k) if k else 0))


_DIAGONAL = "i32(i % columns) - i32(i / columns % rows)"


def _diagonals(x: Tensor, k: int) -> dict[str, int]:
    """Every k beyond the corners means the same, and the nearest of them fits in 32 bits."""
    rows, columns = x.shape[-2:]
    return {"rows": rows, "columns": columns, "k": max(-rows, min(k, columns))}


@op
def OneHot(indices: Tensor, depth: Tensor, values: Tensor, *, axis: int = -1, node: Node) -> Tensor:
    classes, axis = int(_number(depth)), normalize_axis(axis, indices.rank + 1)
    require(classes > 0, f"depth is {classes}")
    require(values.shape == (2,), f"values has shape {list(values.shape)}, not [2]")
    before, after = indices.shape[:axis], indices.shape[axis:]
    place = "i32(i / inner % classes)"
    hot = f"equal_i64(index, i32_to_i64({place}))"
    if node.opset >= 11:
        hot += f" || equal_i64(index, i32_to_i64({place} - i32(classes)))"
    return elementwise(
        f"select(cold, hot, {hot})",
        Tensor.empty((*before, classes, *after), values.dtype),
        index=cast(indices, I64).reshape(*before, 1, *after),
        cold=values[0],
        hot=values[1],
        inner=math.prod(after),
        classes=classes,
    )


@op
def MelWeightMatrix(
    num_mel_bins: Tensor,
    dft_length: Tensor,
    sample_rate: Tensor,
    lower_edge_hertz: Tensor,
    upper_edge_hertz: Tensor,
    *,
    output_datatype: int = TensorProto.FLOAT,
) -> Tensor:
    bands, length = _number(num_mel_bins), _number(dft_length)
    out = Tensor.empty((length // 2 + 1, bands), dtypes.from_onnx(output_datatype))
    # The mel scale is log(1 + f / 700) but for a factor, which cancels between equal steps.
    hertz = "700.0 * expm1(mix(log1p(low / 700.0), log1p(high / 700.0), f32(i) / count))"
    corners = elementwise(
        f"floor(div_f32(points * {hertz}, rate))",
        Tensor.empty([bands + 2], F32),
        low=_scalar(lower_edge_hertz),
        high=_scalar(upper_edge_hertz),
        rate=cast(_scalar(sample_rate), F32),
        count=bands + 2.0,
        points=length + 1.0,
    )
    bins = elementwise("f32(i)", Tensor.empty((out.shape[0], 1), F32))
    foot = "select(right, left, bin < peak)"
    slope = f"select(max(div_f32(bin - {foot}, peak - {foot}), 0.0), 0.0, peak == {foot})"
    return elementwise(
        f"f32_to_{out.dtype.kind}(select({slope}, 1.0, bin == peak))",
        out,
        bin=bins,
        left=corners[:-2],
        peak=corners[1:-1],
        right=corners[2:],
    )


def _scalar(x: Tensor) -> Tensor:
    require(x.size == 1, f"an input of shape {list(x.shape)} should be a scalar")
    return x.reshape()


def _number(x: Tensor) -> Any:
    """A scalar that decides the result's shape."""
    return _scalar(x).host().item()
