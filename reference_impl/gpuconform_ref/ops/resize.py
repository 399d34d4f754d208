"""Resize and Upsample."""

import math
from collections.abc import Sequence
from fractions import Fraction

import numpy as np

from gpuconform_ref.dtypes import F32, DType
from gpuconform_ref.errors import Unsupported, require
from gpuconform_ref.kernels.elementwise import cast, elementwise
from gpuconform_ref.kernels.resample import INTERPOLATIONS, ROUNDINGS, Positions, Resample, resample
from gpuconform_ref.registry import Node, op
from gpuconform_ref.tensor import Tensor, ints

Scale = Fraction | float
"""A fraction where it comes from two extents."""


@op
def Resize(
    x: Tensor,
    roi: Tensor | None = None,
    scales: Tensor | None = None,
    sizes: Tensor | None = None,
    *,
    node: Node,
    antialias: int = 0,
    axes: Sequence[int] | None = None,
    coordinate_transformation_mode: str = "half_pixel",
    cubic_coeff_a: float = -0.75,
    exclude_outside: int = 0,
    extrapolation_value: float = 0.0,
    keep_aspect_ratio_policy: str = "stretch",
    mode: str = "nearest",
    nearest_mode: str = "round_prefer_floor",
) -> Tensor:
    transform = coordinate_transformation_mode
    if node.opset < 11:
        roi, scales, transform = None, roi, "asymmetric"
    method = nearest_mode if mode == "nearest" else mode
    if method not in (ROUNDINGS if mode == "nearest" else INTERPOLATIONS):
        raise Unsupported(f"mode {method!r} is not implemented")
    axes = [x.axis(axis) for axis in axes or range(x.rank)]
    require(len(set(axes)) == len(axes), "an axis is repeated")
    extents = [x.shape[axis] for axis in axes]
    lengths, factors = _targets(extents, _floats(scales), ints(sizes), keep_aspect_ratio_policy)
    crops = transform == "tf_crop_and_resize"
    box = _floats(roi) if crops else [0.0] * len(axes) + [1.0] * len(axes)
    require(len(box) == 2 * len(axes), f"roi has {len(box)} values for {len(axes)} axes")

    y = x if mode == "nearest" else cast(x, F32)
    for place, (axis, length, scale) in enumerate(zip(axes, lengths, factors, strict=True)):
        start, end = box[place :: len(axes)]
        if (length, scale, start, end) == (x.shape[axis], 1, 0, 1):
            continue
        if node.opset < 11 and mode == "nearest":
            method = "ceil" if scale < 1 else "floor"
        y = resample(
            Resample(method, bool(exclude_outside), crops),
            y,
            axis,
            length,
            _positions(transform, x.shape[axis], length, scale, start, end) if length else Positions(),
            stretch=float(1 / scale) if antialias and 0 < scale < 1 else 1.0,
            cubic_a=cubic_coeff_a,
            fill=extrapolation_value,
        )
    return _narrowed(y, x.dtype)


@op
def Upsample(
    x: Tensor,
    factors: Tensor | None = None,
    *,
    node: Node,
    mode: str = "nearest",
    scales: Sequence[float] = (),
) -> Tensor:
    factors = factors or Tensor.of(scales, F32)
    require(min(_floats(factors), default=1) >= 1, "a scale is below 1")
    return Resize(x, factors, node=Node(10, node.outputs), mode=mode)


def _floats(values: Tensor | None) -> list[float]:
    return [] if values is None else [float(value) for value in values.host().reshape(-1)]


def _targets(
    extents: list[int], scales: Sequence[Scale], sizes: list[int], policy: str
) -> tuple[list[int], Sequence[Scale]]:
    """The length and the scale of each resized axis."""
    require(bool(scales) != bool(sizes) or not extents, "exactly one of scales and sizes must be given")
    require(len(scales or sizes) == len(extents), f"{len(extents)} scales or sizes are needed")
    if scales:
        require(all(0 < scale < math.inf for scale in scales), "a scale is not a positive number")
        # In single precision, like ONNX's shape inference: 0.7 of 10 is 7.
        return [int(np.float32(n * scale)) for n, scale in zip(extents, scales, strict=True)], scales
    pairs = list(zip(extents, sizes, strict=True))
    require(all(size >= 0 and (n or not size) for n, size in pairs), f"cannot resize {extents} to {sizes}")
    ratios = [Fraction(size, n) if n else Fraction(1) for n, size in pairs]
    if policy == "stretch":
        return sizes, ratios
    if policy not in ("not_larger", "not_smaller"):
        raise Unsupported(f"keep_aspect_ratio_policy {policy!r} is not implemented")
    common = min(ratios) if policy == "not_larger" else max(ratios)
    return [math.floor(common * n + Fraction(1, 2)) for n in extents], [common] * len(extents)


def _positions(transform: str, extent: int, length: int, scale: Scale, start: float, end: float) -> Positions:
    over, under = (scale.denominator, scale.numerator) if isinstance(scale, Fraction) else (1.0, scale)
    match transform:
        case "half_pixel":
            return Positions(0.5, over, under, -0.5)
        case "half_pixel_symmetric":
            return Positions(0.5 - length / 2, over, under, extent / 2 - 0.5)
        case "pytorch_half_pixel":
            return Positions(0.5, over, under, -0.5) if length > 1 else Positions()
        case "tf_half_pixel_for_nn":
            return Positions(0.5, over, under)
        case "asymmetric":
            return Positions(0.0, over, under)
        case "align_corners":
            return Positions(0.0, extent - 1, length - 1) if length > 1 else Positions()
        case "tf_crop_and_resize" if length > 1:
            return Positions(0.0, (end - start) * (extent - 1), length - 1, start * (extent - 1))
        case "tf_crop_and_resize":
            return Positions(origin=(start + end) / 2 * (extent - 1))
    raise Unsupported(f"coordinate_transformation_mode {transform!r} is not implemented")


def _narrowed(y: Tensor, dtype: DType) -> Tensor:
    """An interpolated integer is rounded, and saturates where a cubic overshoots."""
    if y.dtype is dtype or dtype.is_float:
        return cast(y, dtype)
    if dtype.numpy.kind not in "iu":
        raise Unsupported(f"interpolation of {dtype} is not implemented")
    limits = np.iinfo(dtype.numpy)
    expression = f"f32_to_{dtype.kind}(clamp(round_even(y), low, high))"
    return elementwise(expression, dtype, y=y, low=float(limits.min), high=float(limits.max))
