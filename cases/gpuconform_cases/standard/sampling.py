"""Ops that read an image between its pixels."""

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from gpuconform_cases.case import Array
from gpuconform_cases.definitions import defines

_RADIUS = {"linear": 1, "cubic": 2}


def _weight(mode: str, gap: Array, a: float = -0.75) -> Array:
    d = np.abs(gap)
    if mode == "linear":
        return np.asarray(np.maximum(0, 1 - d))
    far = np.where(d < 2, a * (((d - 5) * d + 8) * d - 4), 0)
    return np.where(d <= 1, ((a + 2) * d - (a + 3)) * d * d + 1, far)


def _reflected(index: Array, extent: int, about_centres: bool) -> Array:
    period = max(2 * extent - 2, 1) if about_centres else 2 * extent
    phase = index % period
    return np.asarray(np.minimum(phase, period - phase if about_centres else period - 1 - phase))


def sampled(
    x: Array, at: Sequence[Array], mode: str, padding: str = "zeros", align_corners: bool = False
) -> Array:
    """`x` at the pixel positions `at`, one array of shape (batch, *points) for each spatial axis."""

    def taps(position: Array, extent: int) -> list[tuple[Array, Array]]:
        if mode == "nearest":
            found = [(np.rint(position), np.ones(position.shape))]
        else:
            pixels = [np.floor(position) + n for n in range(1 - _RADIUS[mode], 1 + _RADIUS[mode])]
            found = [(pixel, _weight(mode, pixel - position)) for pixel in pixels]
        if padding == "reflection":
            found = [(_reflected(pixel, extent, align_corners), weight) for pixel, weight in found]
        if padding == "zeros":
            found = [(pixel, weight * ((pixel >= 0) & (pixel < extent))) for pixel, weight in found]
        return [(np.clip(pixel, 0, extent - 1).astype(int), weight) for pixel, weight in found]

    image = np.arange(len(x)).reshape(-1, *[1] * (at[0].ndim - 1))
    channels_last, y = np.moveaxis(x, 1, -1), np.zeros((*at[0].shape, x.shape[1]))
    for corner in itertools.product(*map(taps, at, x.shape[2:])):
        pixels, weights = zip(*corner, strict=True)
        y += channels_last[image, *pixels] * np.prod(weights, 0)[..., None]
    return np.moveaxis(y, -1, 1)


@defines("GridSample")
def _grid_sample(
    x: Array, grid: Array, *, align_corners: int = 0, mode: str = "linear", padding_mode: str = "zeros"
) -> Array:
    """Padding extends the image, so it applies to each pixel that a cubic reads, not to the position."""
    # Which pixel is nearest is decided in the precision that runtimes have.
    shifted = np.moveaxis(grid, -1, 0)[::-1].astype(np.float32 if mode == "nearest" else float) + 1
    at = [
        unit / 2 * (extent - 1) if align_corners else (unit * extent - 1) / 2
        for unit, extent in zip(shifted, x.shape[2:], strict=True)
    ]
    return sampled(x, at, mode.removeprefix("bi"), padding_mode, bool(align_corners)).astype(x.dtype)


class _Axis(NamedTuple):
    extent: int
    length: int
    """After resizing."""
    scale: Any
    start: float
    end: float

    def positions(self, transform: str) -> Array:
        """In the type of the scale, which decides which side of a tie they fall on."""
        extent, length, scale, start, end = self
        n = np.arange(length, dtype=type(scale))
        centres = (n + 0.5) / scale - 0.5
        along = n * (extent - 1) / max(length - 1, 1)
        cropped = along * (end - start) + start * (extent - 1)
        by_transform = {
            "half_pixel": centres,
            "half_pixel_symmetric": centres + extent / 2 * (1 - length / (extent * scale)),
            "pytorch_half_pixel": centres if length > 1 else np.zeros(1),
            "tf_half_pixel_for_nn": centres + 0.5,
            "asymmetric": n / scale,
            "align_corners": along,
            "tf_crop_and_resize": cropped if length > 1 else np.array([(start + end) / 2 * (extent - 1)]),
        }
        return np.asarray(by_transform[transform])


def resize_targets(
    extents: Sequence[int], scales: Array | None, sizes: Array | None, policy: str
) -> list[tuple[int, Any]]:
    """The new length and the scale of each resized axis."""
    if sizes is None or not sizes.size:
        assert scales is not None
        return [(int(s * np.float32(n)), s) for n, s in zip(extents, scales.astype(np.float32), strict=True)]
    ratios = sizes / np.array(extents)
    if policy == "stretch":
        return list(zip(sizes.tolist(), ratios, strict=True))
    common = ratios.min() if policy == "not_larger" else ratios.max()
    return [(int(common * n + 0.5), common) for n in extents]


def _nearest(at: Array, rounding: str) -> Array:
    by_rounding = {
        "round_prefer_floor": np.ceil(at - 0.5),
        "round_prefer_ceil": np.floor(at + 0.5),
        "floor": np.floor(at),
        "ceil": np.ceil(at),
    }
    return np.asarray(by_rounding[rounding], int)


def _filtered(x: Array, at: Array, mode: str, stretch: float, a: float, exclude_outside: int) -> Array:
    """Along the last axis."""
    radius = int(np.ceil(_RADIUS[mode] * stretch))
    pixels = np.floor(at).astype(int) + np.arange(1 - radius, 1 + radius)[:, None]
    weights = _weight(mode, (pixels - at) / stretch, a)
    if exclude_outside:
        weights = weights * ((pixels >= 0) & (pixels < x.shape[-1]))
    weights = weights / weights.sum(0)
    return np.asarray(sum(x.take(p, -1, mode="clip") * w for p, w in zip(pixels, weights, strict=True)))


@defines("Resize")
def _resize(
    x: Array,
    roi: Array | None = None,
    scales: Array | None = None,
    sizes: Array | None = None,
    *,
    opset: int,
    antialias: int = 0,
    axes: Sequence[int] | None = None,
    coordinate_transformation_mode: str = "half_pixel",
    cubic_coeff_a: float = -0.75,
    exclude_outside: int = 0,
    extrapolation_value: float = 0.0,
    keep_aspect_ratio_policy: str = "stretch",
    mode: str = "nearest",
    nearest_mode: str = "round_prefer_floor",
) -> Array:
    transform, axes, y = coordinate_transformation_mode, axes or range(x.ndim), x
    if opset < 11:
        roi, scales, transform = None, roi, "asymmetric"
    crops = transform == "tf_crop_and_resize"
    boxes = roi.reshape(2, -1).T.tolist() if crops and roi is not None else [(0, 1)] * len(axes)
    targets = resize_targets([x.shape[axis] for axis in axes], scales, sizes, keep_aspect_ratio_policy)
    outside = np.zeros([1] * x.ndim, bool)
    for axis, (length, scale), (start, end) in zip(axes, targets, boxes, strict=True):
        if (scale, start, end) == (1, 0, 1):
            continue
        scale = scale if mode == "nearest" else np.float64(scale)
        at, y = _Axis(x.shape[axis], length, scale, start, end).positions(transform), y.swapaxes(axis, -1)
        if mode == "nearest":
            rounding = nearest_mode if opset >= 11 else "ceil" if scale < 1 else "floor"
            y = y.take(_nearest(at, rounding), -1, mode="clip")
        else:
            y = _filtered(y, at, mode, max(1, 1 / scale) if antialias else 1, cubic_coeff_a, exclude_outside)
        y = y.swapaxes(axis, -1)
        if crops:
            outside = (outside.swapaxes(axis, -1) | (at < 0) | (at > x.shape[axis] - 1)).swapaxes(axis, -1)
    y = np.where(outside, extrapolation_value, y) if crops else y
    if x.dtype.kind in "iu" and mode != "nearest":
        y = np.clip(np.rint(y), np.iinfo(x.dtype).min, np.iinfo(x.dtype).max)
    return y.astype(x.dtype)


@defines("Upsample")
def _upsample(
    x: Array, factors: Array | None = None, *, mode: str = "nearest", scales: Sequence[float] = ()
) -> Array:
    return _resize(x, np.array(scales) if factors is None else factors, opset=10, mode=mode)
