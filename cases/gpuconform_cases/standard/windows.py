"""Convolutions and pools."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from gpuconform_cases.case import Array
from gpuconform_cases.definitions import defines
from gpuconform_cases.standard.sampling import sampled

Ints = Sequence[int] | None


@dataclass(frozen=True)
class _Geometry:
    """Each field has one entry for each spatial axis."""

    kernel: Array
    strides: Array
    dilations: Array
    before: Array
    after: Array

    @staticmethod
    def explicit(kernel: Sequence[int], strides: Ints, dilations: Ints, pads: Ints) -> "_Geometry":
        ones = [1] * len(kernel)
        before, after = np.reshape(pads or [0, 0] * len(kernel), (2, -1))
        return _Geometry(
            np.array(kernel), np.array(strides or ones), np.array(dilations or ones), before, after
        )

    @property
    def reach(self) -> Array:
        return np.asarray((self.kernel - 1) * self.dilations + 1)

    @property
    def axes(self) -> tuple[int, ...]:
        """Those of a window, in what `windows` returns."""
        return tuple(range(-len(self.kernel), 0))

    def padded_by(self, total: Array, auto_pad: str) -> "_Geometry":
        before = total // 2 if auto_pad == "SAME_UPPER" else total - total // 2
        return replace(self, before=before, after=total - before)

    def windows(self, x: Array, fill: float) -> Array:
        """A view of shape (batch, channels, *positions, *kernel)."""
        padded = np.pad(x, [(0, 0), (0, 0), *zip(self.before, self.after, strict=True)], constant_values=fill)
        view = sliding_window_view(padded, self.reach.tolist(), tuple(range(2, x.ndim)))
        return view[tuple(slice(None, None, step) for step in (1, 1, *self.strides, *self.dilations))]


def _geometry(
    x: Array,
    kernel_shape: Sequence[int],
    strides: Ints = None,
    dilations: Ints = None,
    pads: Ints = None,
    auto_pad: str = "NOTSET",
) -> _Geometry:
    geometry = _Geometry.explicit(kernel_shape, strides, dilations, pads)
    if not auto_pad.startswith("SAME"):
        return geometry
    unreached = (np.array(x.shape[2:]) - 1) % geometry.strides
    return geometry.padded_by(np.maximum(0, geometry.reach - 1 - unreached), auto_pad)


def _rounded_up(x: Array, geometry: _Geometry) -> _Geometry:
    """Pads the end for ceil_mode's last window, unless that would start beyond the image."""
    end = np.array(x.shape[2:]) + geometry.before
    last_start = -((geometry.reach - end - geometry.after) // geometry.strides) * geometry.strides
    last_start = np.where(last_start >= end, last_start - geometry.strides, last_start)
    return replace(geometry, after=np.maximum(0, last_start + geometry.reach - end))


def _per_channel(values: Array | None, rank: int) -> Array | int:
    return 0 if values is None else values.reshape(-1, *[1] * (rank - 2))


def _filtered(taps: Array, w: Array, b: Array | None, group: int) -> Array:
    """Sums `taps`, which is laid out as windows are, one place of the kernel at a time."""
    batch, _, *positions = taps.shape[: w.ndim]
    places, filters = int(np.prod(positions)), len(w) // group
    y = np.zeros((batch, group, filters, places))
    for tap in np.ndindex(w.shape[2:]):
        weights = w[..., *tap].reshape(group, filters, w.shape[1])
        y += weights @ taps[..., *tap].reshape(batch, group, w.shape[1], places)
    return np.asarray(y.reshape(batch, len(w), *positions) + _per_channel(b, w.ndim))


@defines("Conv")
def _conv(
    x: Array, w: Array, b: Array | None = None, *, group: int = 1, kernel_shape: Ints = None, **window: Any
) -> Array:
    return _filtered(_geometry(x, w.shape[2:], **window).windows(x, 0), w, b, group)


@defines("ConvInteger")
def _conv_integer(
    x: Array, w: Array, x_zero: Array | None = None, w_zero: Array | None = None, **attributes: Any
) -> Array:
    centred = (
        x.astype(float) - _per_channel(x_zero, x.ndim),
        w.astype(float) - _per_channel(w_zero, w.ndim + 1),
    )
    return _conv(*centred, **attributes).astype(np.int32)


@defines("QLinearConv")
def _quantized_conv(
    x: Array,
    x_scale: Array,
    x_zero: Array,
    w: Array,
    w_scale: Array,
    w_zero: Array,
    y_scale: Array,
    y_zero: Array,
    b: Array | None = None,
    **attributes: Any,
) -> Array:
    """As in QuantizeLinear, a tie is rounded to even before the zero point is added."""
    total = _conv_integer(x, w, x_zero, w_zero, **attributes) + _per_channel(b, x.ndim)
    y = np.rint(total * _per_channel(x_scale * w_scale / y_scale, x.ndim)) + y_zero
    limits = np.iinfo(y_zero.dtype)
    return np.asarray(np.clip(y, limits.min, limits.max), y_zero.dtype)


@defines("DeformConv")
def _deformed_conv(
    x: Array,
    w: Array,
    offset: Array,
    b: Array | None = None,
    mask: Array | None = None,
    *,
    group: int = 1,
    offset_group: int = 1,
    kernel_shape: Ints = None,
    **window: Any,
) -> Array:
    geometry, rank = _geometry(x, w.shape[2:], **window), x.ndim - 2
    kernel, positions, images = w.shape[2:], offset.shape[2:], len(x) * offset_group
    offsets = np.moveaxis(offset.reshape(images, *kernel, rank, *positions), 1 + rank, 0)
    index = np.indices((*kernel, *positions))
    at = [
        index[n] * geometry.dilations[n]
        + index[rank + n] * geometry.strides[n]
        - geometry.before[n]
        + offsets[n]
        for n in range(rank)
    ]
    taps = sampled(x.reshape(images, x.shape[1] // offset_group, *x.shape[2:]), at, "linear")
    if mask is not None:
        taps = taps * mask.reshape(images, 1, *kernel, *positions)
    taps = taps.reshape(*x.shape[:2], *kernel, *positions)
    return _filtered(np.moveaxis(taps, range(2, x.ndim), geometry.axes), w, b, group)


def _region(starts: Array, spans: Array, steps: Array) -> tuple[slice, ...]:
    return slice(None), slice(None), *map(slice, starts, starts + spans, steps)


@defines("ConvTranspose")
def _transposed_conv(
    x: Array,
    w: Array,
    b: Array | None = None,
    *,
    auto_pad: str = "NOTSET",
    dilations: Ints = None,
    group: int = 1,
    kernel_shape: Ints = None,
    output_padding: Ints = None,
    output_shape: Ints = None,
    pads: Ints = None,
    strides: Ints = None,
) -> Array:
    geometry = _Geometry.explicit(w.shape[2:], strides, dilations, pads)
    image, filters = np.array(x.shape[2:]), w.shape[1] * group
    span = (image - 1) * geometry.strides + 1
    whole = span + geometry.reach - 1 + np.array(output_padding or 0)
    extents = whole - geometry.before - geometry.after
    if output_shape or auto_pad.startswith("SAME"):
        extents = np.array(output_shape[-len(image) :]) if output_shape else image * geometry.strides
        geometry = geometry.padded_by(np.maximum(0, whole - extents), auto_pad)
    y = np.zeros((len(x), filters, *np.maximum(whole, extents)))
    columns = x.reshape(len(x), group, len(w) // group, image.prod())
    for tap in np.ndindex(w.shape[2:]):
        weights = w[..., *tap].reshape(group, len(w) // group, w.shape[1]).swapaxes(1, 2)
        start = geometry.dilations * tap
        y[_region(start, span, geometry.strides)] += (weights @ columns).reshape(len(x), filters, *image)
    return np.asarray(y[_region(geometry.before, extents, np.ones_like(span))] + _per_channel(b, x.ndim))


@defines("AveragePool")
def _average_pool(x: Array, *, ceil_mode: int = 0, count_include_pad: int = 0, **window: Any) -> Array:
    """Pad pixels are those that `pads` adds. Where ceil_mode lets a window overhang them, nothing counts."""
    declared = _geometry(x, **window)
    geometry = _rounded_up(x, declared) if ceil_mode else declared
    counted, counting = np.ones((1, 1, *x.shape[2:])), geometry
    if count_include_pad:
        after = np.minimum(declared.after, geometry.after)
        counted = np.ones((1, 1, *(declared.before + x.shape[2:] + after)))
        counting = replace(geometry, before=np.zeros_like(after), after=geometry.after - after)
    return np.asarray(
        geometry.windows(x, 0).sum(geometry.axes) / counting.windows(counted, 0).sum(geometry.axes)
    )


@defines("LpPool")
def _norm_pool(x: Array, *, ceil_mode: int = 0, p: float = 2, **window: Any) -> Array:
    geometry = _geometry(x, **window)
    geometry = _rounded_up(x, geometry) if ceil_mode else geometry
    return np.asarray(geometry.windows(np.abs(x) ** p, 0).sum(geometry.axes) ** (1 / p))


@defines("MaxPool")
def _max_pool(x: Array, *, ceil_mode: int = 0, storage_order: int = 0, **window: Any) -> list[Array]:
    geometry = _geometry(x, **window)
    geometry = _rounded_up(x, geometry) if ceil_mode else geometry
    places = np.arange(x.size).reshape(x.shape)
    if storage_order:
        places = places.reshape(*x.shape[:2], *x.shape[:1:-1]).transpose(0, 1, *range(x.ndim - 1, 1, -1))
    values, indices = geometry.windows(x.astype(float), -np.inf), geometry.windows(places, -1)
    flat = (*values.shape[: x.ndim], geometry.kernel.prod())
    best = values.reshape(flat).argmax(-1)[..., None]
    return [
        values.max(geometry.axes).astype(x.dtype),
        np.take_along_axis(indices.reshape(flat), best, -1)[..., 0],
    ]
