"""Conversions between floats and quantised integers."""

from gpuconform_ref import dtypes
from gpuconform_ref.dtypes import F16, F32, U8
from gpuconform_ref.errors import Unsupported, require
from gpuconform_ref.kernels.elementwise import elementwise, full
from gpuconform_ref.kernels.quantize import Blocks, along, dequantize, quantize
from gpuconform_ref.kernels.reduce import reduce
from gpuconform_ref.registry import MICROSOFT, Unused, op, op_in
from gpuconform_ref.tensor import Tensor


@op
@op_in(MICROSOFT)
def DequantizeLinear(
    x: Tensor,
    scale: Tensor,
    zero: Tensor | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
) -> Tensor:
    is_quantised = x.dtype in dtypes.READ_ONLY or (not x.dtype.is_float and x.dtype.bits <= 32)
    require(is_quantised, f"{x.dtype} is not a quantised type")
    require(zero is None or zero.dtype is x.dtype, f"the zero point is not {x.dtype}, as the input is")
    scale, zero, blocks = _parameters(x, scale, zero or full(scale.shape, 0, x.dtype), axis, block_size)
    return dequantize(x, scale, zero, dtypes.from_onnx(output_dtype) if output_dtype else scale.dtype, blocks)


@op
@op_in(MICROSOFT)
def QuantizeLinear(
    x: Tensor,
    scale: Tensor,
    zero: Tensor | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
    precision: int = 0,
    saturate: Unused[int] = 1,  # It concerns only 8-bit floats.
) -> Tensor:
    dtype = dtypes.from_onnx(output_dtype) if output_dtype else zero.dtype if zero else U8
    require(zero is None or zero.dtype is dtype, f"the zero point is not {dtype}, as output_dtype asks")
    require(not dtype.is_float or dtype in dtypes.READ_ONLY, f"{dtype} is not a quantised type")
    # Like other arithmetic on f16, the division is in f32 unless the node asks otherwise.
    divided_in = dtypes.from_onnx(precision) if precision else F32
    if dtype.bits > 16 or dtype.is_float or divided_in not in (F32, F16):
        raise Unsupported(f"quantising to {dtype} at precision {divided_in} is not implemented")
    return quantize(
        x, *_parameters(x, scale, zero or full(scale.shape, 0, dtype), axis, block_size), divided_in
    )


@op
def DynamicQuantizeLinear(x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    low, high = (reduce(how, x.reshape(x.size), [0], keepdims=False) for how in ("min", "max"))
    span = "max_f32(high, 0.0) - min_f32(low, 0.0)"
    scale = elementwise(f"select(div_f32({span}, 255.0), 1.0, {span} == 0.0)", low=low, high=high)
    zero = elementwise(
        "u32(quantize(div_f32(-min_f32(low, 0.0), scale), 0, 0.0, 255.0))", U8, low=low, scale=scale
    )
    return quantize(x, scale, zero), scale, zero


def _parameters(
    x: Tensor, scale: Tensor, zero: Tensor, axis: int, block_size: int
) -> tuple[Tensor, Tensor, Blocks | None]:
    require(block_size >= 0, f"block_size {block_size} is negative")
    require(zero.shape == scale.shape or zero.size == scale.size == 1, "scale and zero point differ in shape")
    if block_size and scale.rank:
        return scale, zero, Blocks(x.axis(axis), block_size)
    return along(scale, x, axis), along(zero, x, axis), None
