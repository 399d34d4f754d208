"""Linear quantisation on the map kernel, with parameters for a whole tensor, an axis or each block."""

from dataclasses import dataclass

import ml_dtypes

from gpuconform_ref.dtypes import F16, F32, I32, U2, U4, U8, DType
from gpuconform_ref.errors import Unsupported, require
from gpuconform_ref.kernels.elementwise import elementwise
from gpuconform_ref.tensor import Tensor

_FIELDS = {dtype.bits: dtype for dtype in (U2, U4, U8)}


@dataclass(frozen=True)
class Blocks:
    """Runs of `size` elements along `axis` share their parameters. The last run may be short."""

    axis: int
    size: int

    def shape_for(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        return (*shape[: self.axis], -(-shape[self.axis] // self.size), *shape[self.axis + 1 :])

    def check(self, x: Tensor, scale: Tensor) -> None:
        wanted = self.shape_for(x.shape)
        require(scale.shape == wanted, f"the scales have shape {list(scale.shape)}, not {list(wanted)}")


def dequantize(
    x: Tensor, scale: Tensor, zero: Tensor | None, dtype: DType, blocks: Blocks | None = None
) -> Tensor:
    """(x - zero) * scale. Without `blocks`, the parameters broadcast."""
    zero = zero or Tensor.of(0, I32)
    centred = "f32(x) - f32(zero)" if x.dtype.is_float or zero.dtype.is_float else "f32(i32(x) - i32(zero))"
    return _map(f"({centred}) * scale", Tensor.empty(x.shape, dtype), x, scale, zero, blocks)


def quantize(
    x: Tensor, scale: Tensor, zero: Tensor, blocks: Blocks | None = None, precision: DType = F32
) -> Tensor:
    """saturate(round(x / scale) + zero), in the type of `zero`."""
    quotient = "div_f32(f32(x), f32(scale))"
    if precision is F16:
        quotient = f"rounded_to_f16({quotient})"
    limits = ml_dtypes.iinfo(zero.dtype.numpy)
    expression = f"out_t(quantize({quotient}, i32(zero), {limits.min}.0, {limits.max}.0))"
    return _map(expression, Tensor.empty(x.shape, zero.dtype), x, scale, zero, blocks)


def unpacked(packed: Tensor, bits: int) -> Tensor:
    """The fields of the bytes along the last axis, the low ones first. Nothing is copied."""
    require(packed.dtype is U8 and packed.rank, f"packed values come in arrays of u8, not {packed.dtype}")
    if bits not in _FIELDS:
        raise Unsupported(f"{bits}-bit weights are not implemented")
    return packed.reinterpret(_FIELDS[bits])


def along(parameter: Tensor, x: Tensor, axis: int) -> Tensor:
    """One value, or one for each position on `axis`, shaped to broadcast over `x`."""
    if parameter.size == 1:
        return parameter.reshape()
    axis = x.axis(axis)
    require(
        parameter.shape == (x.shape[axis],),
        f"a scale or zero point of shape {list(parameter.shape)} does not fit axis {axis} of {list(x.shape)}",
    )
    return parameter.reshape(parameter.size, *[1] * (x.rank - axis - 1))


def _map(
    expression: str, out: Tensor, x: Tensor, scale: Tensor, zero: Tensor, blocks: Blocks | None
) -> Tensor:
    if blocks is None:
        return elementwise(expression, out, x=x, scale=scale, zero=zero)
    blocks.check(x, scale)
    axis, zero = blocks.axis, zero.expand(*scale.shape)
    whole, rest = divmod(x.shape[axis], blocks.size)
    # Whole blocks get an axis of their own to broadcast over, and then so does the short one.
    for first, count, size in ((0, whole, blocks.size), (whole, int(rest > 0), rest)):
        start = first * blocks.size
        elementwise(
            expression,
            _runs(out, axis, start, count, size),
            x=_runs(x, axis, start, count, size),
            scale=_runs(scale, axis, first, count, 1),
            zero=_runs(zero, axis, first, count, 1),
        )
    return out


def _runs(x: Tensor, axis: int, start: int, count: int, size: int) -> Tensor:
    """A view of `count` runs of `size` elements along `axis`, as two axes."""
    step = x.strides[axis]
    shape = (*x.shape[:axis], count, size, *x.shape[axis + 1 :])
    return x.view(shape, (*x.strides[:axis], step * size, *x.strides[axis:]), start * step)
