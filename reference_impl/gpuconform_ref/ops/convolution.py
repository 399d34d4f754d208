"""Convolutions, and the fold that their transposes end with."""

import math
from collections.abc import Sequence

from gpuconform_ref.dtypes import BOOL, F32
from gpuconform_ref.errors import Unsupported, require
from gpuconform_ref.kernels.activations import activate
from gpuconform_ref.kernels.columns import deformed_columns, fold
from gpuconform_ref.kernels.conv import (
    Ints,
    Sliding,
    convolve,
    filter_rows,
    kernel_of,
    per_axis,
    sliding,
    split_padding,
    window_attributes,
)
from gpuconform_ref.kernels.elementwise import cast, elementwise
from gpuconform_ref.kernels.matmul import matmul
from gpuconform_ref.ops.linear import require_one_type
from gpuconform_ref.registry import MICROSOFT, op, op_in
from gpuconform_ref.tensor import Tensor, ints


@op
def Conv(
    x: Tensor,
    w: Tensor,
    b: Tensor | None = None,
    *,
    auto_pad: str = "NOTSET",
    dilations: Ints = None,
    group: int = 1,
    kernel_shape: Ints = None,
    pads: Ints = None,
    strides: Ints = None,
) -> Tensor:
    require_one_type(x, w, b)
    kernel_of(w, kernel_shape)
    return convolve(x, w, b, auto_pad=auto_pad, dilations=dilations, group=group, pads=pads, strides=strides)


@op_in(MICROSOFT)
def FusedConv(
    x: Tensor,
    w: Tensor,
    b: Tensor | None = None,
    z: Tensor | None = None,
    *,
    activation: str = "",
    activation_params: Sequence[float] = (),
    auto_pad: str = "NOTSET",
    dilations: Ints = None,
    group: int = 1,
    kernel_shape: Ints = None,
    pads: Ints = None,
    strides: Ints = None,
) -> Tensor:
    require_one_type(x, w, b, z)
    kernel_of(w, kernel_shape)
    y = convolve(
        x, w, b, F32, auto_pad=auto_pad, dilations=dilations, group=group, pads=pads, strides=strides
    )
    if z is not None:
        require(z.shape == y.shape, f"Z must have the result's shape, {list(y.shape)}")
        y = elementwise("y + z", y=y, z=z)
    return activate(activation, y, *activation_params, dtype=x.dtype) if activation else cast(y, x.dtype)


@op
def ConvTranspose(
    x: Tensor,
    w: Tensor,
    b: Tensor | None = None,
    *,
    auto_pad: str = "NOTSET",
    dilations: Ints = None,
    group: int = 1,
    kernel_shape: Ints = None,
    output_padding: Ints = None,
    output_shape: Ints = None,
    pads: Ints = None,
    strides: Ints = None,
) -> Tensor:
    require_one_type(x, w, b)
    positions, kernel = x.shape[2:], kernel_of(w, kernel_shape)
    rank = len(positions)
    strides, dilations, pads = window_attributes(rank, kernel, strides, dilations, pads, auto_pad)
    fits = group > 0 and x.shape[1] == w.shape[0] and x.shape[1] % group == 0
    require(fits, f"weights {list(w.shape)} do not suit input {list(x.shape)} with group={group}")
    images, channels, filters = x.shape[0], x.shape[1] // group, w.shape[1] * group
    require(b is None or b.shape == (filters,), f"the bias must have shape [{filters}]")

    extra = per_axis("output_padding", output_padding, rank, 0)
    unpadded = [
        (positions[axis] - 1) * strides[axis] + (kernel[axis] - 1) * dilations[axis] + 1 + extra[axis]
        for axis in range(rank)
    ]
    if output_shape or auto_pad.startswith("SAME"):
        same = [extent * stride for extent, stride in zip(positions, strides, strict=True)]
        # Some exporters put the batch and the channels in front.
        given = output_shape[2:] if output_shape and len(output_shape) == x.rank else output_shape
        image = per_axis("output_shape", given or same, rank, 0)
        before = tuple(split_padding(max(0, unpadded[axis] - image[axis]), auto_pad) for axis in range(rank))
    else:
        before = pads[:rank]
        image = tuple(unpadded[axis] - pads[axis] - pads[rank + axis] for axis in range(rank))

    taps, places = math.prod(kernel), math.prod(positions)
    weights = w.reshape(group, channels, w.shape[1] * taps).permute(0, 2, 1)
    columns = matmul(weights, x.reshape(images, group, channels, places), F32)
    window = Sliding(image, kernel, strides, dilations, before, positions)
    return fold(columns.reshape(images, filters, taps, places), window, b, x.dtype)


@op
def DeformConv(
    x: Tensor,
    w: Tensor,
    offset: Tensor,
    b: Tensor | None = None,
    mask: Tensor | None = None,
    *,
    dilations: Ints = None,
    group: int = 1,
    kernel_shape: Ints = None,
    offset_group: int = 1,
    pads: Ints = None,
    strides: Ints = None,
) -> Tensor:
    require_one_type(x, w, offset, b, mask)
    window = sliding(x.shape[2:], kernel_of(w, kernel_shape), strides, dilations, pads)
    weights, bias = filter_rows(x, w, b, group)
    images, taps = x.shape[0], offset_group * math.prod(window.kernel)
    require(offset_group > 0 and x.shape[1] % offset_group == 0, "offset_group must divide the channels")
    for name, given, planes in (("offset", offset, taps * len(window.image)), ("mask", mask, taps)):
        wanted = (images, planes, *window.positions)
        require(given is None or given.shape == wanted, f"{name} must have shape {list(wanted)}")
    columns = deformed_columns(x, offset, mask, window, offset_group)
    out = matmul(weights, columns.reshape(images, group, weights.shape[-1], columns.shape[-1]), bias=bias)
    return out.reshape(images, w.shape[0], *window.positions)


@op
def Col2Im(
    x: Tensor,
    image_shape: Tensor,
    block_shape: Tensor,
    *,
    dilations: Ints = None,
    pads: Ints = None,
    strides: Ints = None,
) -> Tensor:
    window = sliding(tuple(ints(image_shape)), tuple(ints(block_shape)), strides, dilations, pads)
    taps, places = math.prod(window.kernel), math.prod(window.positions)
    fits = x.rank == 3 and x.shape[1] % taps == 0 and x.shape[2] == places
    require(fits, f"{list(x.shape)} does not hold {places} blocks of {taps} elements for each channel")
    if x.dtype is BOOL:
        raise Unsupported("sums of booleans are not implemented")
    return fold(x.reshape(x.shape[0], x.shape[1] // taps, taps, places), window, None, x.dtype)
