"""Pooling over windows and over whole images, and its partial inverse."""

import math
from collections.abc import Sequence

from gpuconform_ref.dtypes import F32
from gpuconform_ref.errors import require
from gpuconform_ref.kernels.conv import Sliding, per_axis, sliding
from gpuconform_ref.kernels.elementwise import cast, elementwise, full
from gpuconform_ref.kernels.indices import locate
from gpuconform_ref.kernels.pooling import pool
from gpuconform_ref.kernels.reduce import reduce
from gpuconform_ref.kernels.scatter import scatter
from gpuconform_ref.ops.reductions import ReduceMean
from gpuconform_ref.registry import Node, Results, op
from gpuconform_ref.runtime.walk import dense_strides
from gpuconform_ref.tensor import Tensor, ints

Ints = Sequence[int] | None


@op
def AveragePool(
    x: Tensor,
    *,
    kernel_shape: Sequence[int],
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    count_include_pad: int = 0,
    dilations: Ints = None,
    pads: Ints = None,
    strides: Ints = None,
) -> Tensor:
    window = _windows(x, kernel_shape, strides, dilations, pads, auto_pad, ceil_mode)
    rank = len(window.image)
    start, stop = (0,) * rank, window.image
    if count_include_pad:
        # The padding counts, but not what ceil_mode adds beyond it. No window passes automatic padding.
        after = per_axis("pads", pads, 2 * rank, 0)[rank:]
        start = tuple(-front for front in window.before)
        stop = tuple(map(sum, zip(stop, after, strict=True))) if auto_pad == "NOTSET" else (2**31 - 1,) * rank
    return pool("mean", x, window, counted_from=start, counted_to=stop)[0]


@op
def MaxPool(
    x: Tensor,
    *,
    kernel_shape: Sequence[int],
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    dilations: Ints = None,
    pads: Ints = None,
    storage_order: int = 0,
    strides: Ints = None,
    node: Node,
) -> Results:
    require(storage_order in (0, 1), f"storage_order is {storage_order}, not 0 or 1")
    window = _windows(x, kernel_shape, strides, dilations, pads, auto_pad, ceil_mode)
    weights = dense_strides(window.image[::-1])[::-1] if storage_order else dense_strides(window.image)
    return pool("max", x, window, keep_indices=node.wants(1), index_strides=weights)


@op
def LpPool(
    x: Tensor,
    *,
    kernel_shape: Sequence[int],
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    dilations: Ints = None,
    p: int = 2,
    pads: Ints = None,
    strides: Ints = None,
) -> Tensor:
    require(p > 0, f"p is {p}, which is not positive")
    window = _windows(x, kernel_shape, strides, dilations, pads, auto_pad, ceil_mode)
    return pool("norm", x, window, p=float(p))[0]


def _windows(
    x: Tensor,
    kernel: Sequence[int],
    strides: Ints,
    dilations: Ints,
    pads: Ints,
    auto_pad: str,
    ceil_mode: int,
) -> Sliding:
    image, rank = x.shape[2:], len(_spatial_axes(x))
    if not ceil_mode or auto_pad != "NOTSET":
        return sliding(image, tuple(kernel), strides, dilations, pads, auto_pad)
    # Rounding up is more padding at the end, except that no window may start beyond the image.
    strides, pads = per_axis("strides", strides, rank, 1), per_axis("pads", pads, 2 * rank, 0)
    after = [pad + stride - 1 for pad, stride in zip(pads[rank:], strides, strict=True)]
    window = sliding(image, tuple(kernel), strides, dilations, (*pads[:rank], *after))
    starts = [-(-(image[axis] + pads[axis]) // strides[axis]) for axis in range(rank)]
    return window._replace(positions=tuple(map(min, window.positions, starts)))


@op
def GlobalAveragePool(x: Tensor) -> Tensor:
    return cast(ReduceMean(x, _spatial_axes(x)), x.dtype)


@op
def GlobalMaxPool(x: Tensor) -> Tensor:
    return reduce("max", x, _spatial_axes(x))


@op
def GlobalLpPool(x: Tensor, *, p: int = 2) -> Tensor:
    require(p > 0, f"p is {p}, which is not positive")
    total = reduce("sum", elementwise("safe_pow(abs(x), p)", F32, x=x, p=float(p)), _spatial_axes(x))
    return elementwise("safe_pow(total, 1.0 / p)", x.dtype, total=total, p=float(p))


def _spatial_axes(x: Tensor) -> range:
    require(x.rank >= 3, f"the input has rank {x.rank}, and so no spatial axis")
    return range(2, x.rank)


@op
def MaxUnpool(
    x: Tensor,
    indices: Tensor,
    output_shape: Tensor | None = None,
    *,
    kernel_shape: Sequence[int],
    pads: Ints = None,
    strides: Ints = None,
) -> Tensor:
    require(indices.shape == x.shape, "the indices and the input differ in shape")
    rank = len(_spatial_axes(x))
    kernel, strides = per_axis("the kernel", kernel_shape, rank, 1), per_axis("strides", strides, rank, 1)
    pads = per_axis("pads", pads, 2 * rank, 0)
    image = [(x.shape[2 + n] - 1) * strides[n] + kernel[n] - pads[n] - pads[rank + n] for n in range(rank)]
    shape = ints(output_shape) or [*x.shape[:2], *image]
    require(len(shape) == x.rank and min(shape) >= 0, f"{shape} cannot be the output's shape")
    size = math.prod(shape)
    return scatter(full([size], 0, x.dtype), locate(indices, size), x).reshape(*shape)
