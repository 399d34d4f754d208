"""MatMul and Conv on quantised integers: centre the operands, sum in int32, and requantise."""

from gpuconform_ref.dtypes import F32, I32
from gpuconform_ref.kernels.conv import convolve
from gpuconform_ref.kernels.elementwise import cast, elementwise
from gpuconform_ref.kernels.quantize import along, quantize
from gpuconform_ref.ops.linear import MatMul
from gpuconform_ref.registry import op
from gpuconform_ref.tensor import Tensor

Ints = list[int] | None


@op
def MatMulInteger(a: Tensor, b: Tensor, a_zero: Tensor | None = None, b_zero: Tensor | None = None) -> Tensor:
    return MatMul(_centred(a, a_zero and _per_row(a_zero)), _centred(b, b_zero and _per_column(b_zero)))


@op
def QLinearMatMul(
    a: Tensor,
    a_scale: Tensor,
    a_zero: Tensor,
    b: Tensor,
    b_scale: Tensor,
    b_zero: Tensor,
    y_scale: Tensor,
    y_zero: Tensor,
) -> Tensor:
    sums = MatMulInteger(a, b, a_zero, b_zero)
    return _requantize(sums, _per_row(a_scale), _per_column(b_scale), _per_row(y_scale), _per_row(y_zero))


@op
def ConvInteger(
    x: Tensor,
    w: Tensor,
    x_zero: Tensor | None = None,
    w_zero: Tensor | None = None,
    *,
    auto_pad: str = "NOTSET",
    dilations: Ints = None,
    group: int = 1,
    kernel_shape: Ints = None,
    pads: Ints = None,
    strides: Ints = None,
) -> Tensor:
    return convolve(
        _centred(x, x_zero and x_zero.reshape()),
        _centred(w, w_zero and along(w_zero, w, 0)),
        auto_pad=auto_pad,
        dilations=dilations,
        group=group,
        kernel_shape=kernel_shape,
        pads=pads,
        strides=strides,
    )


@op
def QLinearConv(
    x: Tensor,
    x_scale: Tensor,
    x_zero: Tensor,
    w: Tensor,
    w_scale: Tensor,
    w_zero: Tensor,
    y_scale: Tensor,
    y_zero: Tensor,
    bias: Tensor | None = None,
    *,
    auto_pad: str = "NOTSET",
    dilations: Ints = None,
    group: int = 1,
    kernel_shape: Ints = None,
    pads: Ints = None,
    strides: Ints = None,
) -> Tensor:
    sums = ConvInteger(
        x,
        w,
        x_zero,
        w_zero,
        auto_pad=auto_pad,
        dilations=dilations,
        group=group,
        kernel_shape=kernel_shape,
        pads=pads,
        strides=strides,
    )
    if bias is not None:
        sums = elementwise("sums + bias", sums=sums, bias=along(bias, sums, 1))
    return _requantize(sums, x_scale.reshape(), along(w_scale, sums, 1), y_scale.reshape(), y_zero.reshape())


def _per_column(parameter: Tensor) -> Tensor:
    return parameter.reshape() if parameter.size == 1 else parameter


def _per_row(parameter: Tensor) -> Tensor:
    return _per_column(parameter[:, None] if parameter.rank == 1 else parameter)


def _centred(x: Tensor, zero: Tensor | None) -> Tensor:
    return (
        cast(x, I32)
        if zero is None
        else elementwise("i32(x) - i32(zero)", I32, x=x, zero=zero.expand(*x.shape))
    )


def _requantize(sums: Tensor, a_scale: Tensor, b_scale: Tensor, y_scale: Tensor, y_zero: Tensor) -> Tensor:
    steps = Tensor.empty(sums.shape, F32)
    elementwise("f32(sums) * div_f32(a * b, y)", steps, sums=sums, a=a_scale, b=b_scale, y=y_scale)
    return quantize(steps, Tensor.of(1, F32), y_zero)
