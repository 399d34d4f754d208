"""Convolution, as a matrix product whose right operand is read straight from the image."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from gpuconform_ref.dtypes import DType
from gpuconform_ref.errors import Unsupported, require
from gpuconform_ref.kernels.matmul import Source, multiply
from gpuconform_ref.kernels.matmul_variants import Reader
from gpuconform_ref.runtime.uniforms import Uniform
from gpuconform_ref.tensor import Shape, Tensor

Ints = Sequence[int] | None

# Up to here, conv.wgsl's division through a float reciprocal is exact.
_MOST_TERMS = 1 << 20


class Sliding(NamedTuple):
    """How a kernel slides over an image. Each field has one entry for each spatial axis."""

    image: Shape
    kernel: Shape
    strides: Shape
    dilations: Shape
    before: Shape
    """The padding in front of the image."""
    positions: Shape

    def uniforms(self) -> dict[str, Uniform]:
        return {name: tuple(values) for name, values in self._asdict().items()}


def per_axis(name: str, values: Ints, count: int, least: int) -> Shape:
    """An attribute with `count` entries of at least `least`, which is also their default."""
    given = tuple(values) if values else (least,) * count
    require(len(given) == count, f"{name} has {len(given)} entries, not {count}")
    require(min(given) >= least, f"{name} {list(given)} has an entry below {least}")
    return given


def split_padding(total: int, auto_pad: str) -> int:
    """The part that goes in front."""
    return total // 2 if auto_pad == "SAME_UPPER" else total - total // 2


def window_attributes(
    rank: int, kernel: Shape, strides: Ints, dilations: Ints, pads: Ints, auto_pad: str
) -> tuple[Shape, Shape, Shape]:
    """The strides, dilations and pads, checked and with their defaults."""
    require(
        rank > 0 and len(kernel) == rank and min(kernel) > 0,
        f"kernel {list(kernel)} does not suit {rank} axes",
    )
    if rank > 4:
        raise Unsupported("more than 4 spatial axes are not implemented")
    require(auto_pad in ("NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"), f"auto_pad {auto_pad!r} is unknown")
    require(auto_pad == "NOTSET" or not any(pads or ()), "pads and auto_pad exclude each other")
    return (
        per_axis("strides", strides, rank, 1),
        per_axis("dilations", dilations, rank, 1),
        per_axis("pads", pads, 2 * rank, 0),
    )


def sliding(
    image: Shape,
    kernel: Shape,
    strides: Ints = None,
    dilations: Ints = None,
    pads: Ints = None,
    auto_pad: str = "NOTSET",
) -> Sliding:
    rank = len(image)
    strides, dilations, pads = window_attributes(rank, kernel, strides, dilations, pads, auto_pad)
    before, positions = [], []
    for axis, (extent, stride) in enumerate(zip(image, strides, strict=True)):
        reach = (kernel[axis] - 1) * dilations[axis] + 1
        front, total = pads[axis], pads[axis] + pads[rank + axis]
        if auto_pad.startswith("SAME"):
            total = max(0, (-(-extent // stride) - 1) * stride + reach - extent)
            front = split_padding(total, auto_pad)
        before.append(front)
        positions.append((extent + total - reach) // stride + 1)
    require(min(positions) >= 0, f"kernel {list(kernel)} is larger than the padded image")
    return Sliding(image, kernel, strides, dilations, tuple(before), tuple(positions))


@dataclass(frozen=True)
class Patches(Reader):
    template = "conv.wgsl"
    rank: int
    depthwise: bool


def convolve(
    x: Tensor,
    w: Tensor,
    bias: Tensor | None = None,
    dtype: DType | None = None,
    *,
    auto_pad: str = "NOTSET",
    dilations: Ints = None,
    group: int = 1,
    kernel_shape: Ints = None,
    pads: Ints = None,
    strides: Ints = None,
) -> Tensor:
    """ONNX's Conv, on floats or integers. The result has `dtype`, by default `x`'s."""
    window = sliding(x.shape[2:], kernel_of(w, kernel_shape), strides, dilations, pads, auto_pad)
    weights, bias = filter_rows(x, w, bias, group)
    images, (filters, channels), columns = x.shape[0], w.shape[:2], math.prod(window.positions)
    out = Tensor.empty((images, group, filters // group, columns), dtype or x.dtype)
    is_pointwise = {*window.kernel, *window.strides} == {1} and window.positions == window.image
    patches = x.reshape(images, group, channels, columns) if is_pointwise else _patches(x, channels, window)
    multiply(weights, patches, out, bias=bias)
    return out.reshape(images, filters, *window.positions)


def filter_rows(x: Tensor, w: Tensor, bias: Tensor | None, group: int) -> tuple[Tensor, Tensor | None]:
    """The weights and the bias as one matrix for each group, with a row for each filter."""
    filters, channels = w.shape[:2]
    fits = group > 0 and x.shape[1] == channels * group and filters % group == 0
    require(fits, f"weights {list(w.shape)} do not suit input {list(x.shape)} with group={group}")
    require(bias is None or bias.shape == (filters,), f"the bias must have shape [{filters}]")
    rows = filters // group
    return w.reshape(group, rows, math.prod(w.shape[1:])), bias and bias.reshape(group, rows, 1)


def kernel_of(w: Tensor, kernel_shape: Ints) -> Shape:
    agrees = not kernel_shape or tuple(kernel_shape) == w.shape[2:]
    require(agrees, f"kernel_shape {kernel_shape} differs from weights {list(w.shape)}")
    return w.shape[2:]


def _patches(x: Tensor, channels: int, window: Sliding) -> Source:
    if channels * math.prod(window.kernel) > _MOST_TERMS:
        raise Unsupported(f"filters of more than {_MOST_TERMS} weights are not implemented")
    uniforms: dict[str, Uniform] = {
        **window.uniforms(),
        "channels": channels,
        "per_kernel": tuple(1 / extent for extent in window.kernel),
    }
    return Source(Patches(len(window.image), channels == 1), x.dtype, {"x": x}, uniforms)
