"""Ops that interpolate, and Fourier transforms."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from gpuconform.numerics.allowances import EPS32, OPEN, Allowance, Evaluation, is_float, rule
from gpuconform_cases.case import Array

# Roundings of the largest value. The usual form of the cubic's weights cancels terms of about 6.
_LINEAR, _CUBIC = 4, 24
# The absolute error that WGSL allows its sine and cosine.
_TWIDDLE = 2.0**-11


def _interpolated(run: Evaluation, mode: str, displacement: Allowance, axes: Sequence[int]) -> Allowance:
    """The roundings of the weights, and what a position that is off by `displacement` pixels does.

    Only the values along `axes` are mixed, so a quiet channel is held to its own size.
    """
    if mode == "nearest":
        return 0.0
    x = run.given(0)
    low, high = (end(tuple(axes), keepdims=True).astype(np.float64) for end in (x.min, x.max))
    roundings = _CUBIC if "cubic" in mode else _LINEAR
    span = np.maximum(high, 0) - np.minimum(low, 0) if run.node.name == "GridSample" else high - low
    # ONNX does not say how an interpolated integer is rounded.
    last = run.eps * run.magnitude if is_float(run.result) else 1.0
    return np.asarray(roundings * run.eps * np.maximum(high, -low) + displacement * span + last)


@rule("Resize", "Upsample")
def _resize(run: Evaluation) -> Allowance:
    """Positions come from f32 scales or from integers, so f16 is no excuse for losing them."""
    mode, sizes = run.attribute("mode", "nearest"), run.input(3)
    if mode == "nearest" and sizes is not None and sizes.size:
        return np.where(_on_inexact_ties(run), np.float32(OPEN), 0)
    return _interpolated(run, mode, 4 * EPS32 * max(run.shape(0)), _resized_axes(run))


def _resized_axes(run: Evaluation) -> Sequence[int]:
    """Those whose extent changes, or all if a crop or a scale could mix an axis that keeps its extent."""
    axes = range(run.result.ndim)
    changed = [axis for axis in axes if run.result.shape[axis] != run.shape(0)[axis]]
    scales = run.input(2 if run.node.opset >= 11 else 1)
    may_mix_others = (
        run.attribute("coordinate_transformation_mode") == "tf_crop_and_resize"
        or run.attribute("keep_aspect_ratio_policy", "stretch") != "stretch"
        or np.count_nonzero(np.asarray(run.attribute("scales", []) if scales is None else scales) != 1)
        > len(changed)
    )
    return axes if may_mix_others else changed


def _on_inexact_ties(run: Evaluation) -> Array:
    """Where a position lies exactly between two choices, under a scale that f32 cannot hold."""
    transform = run.attribute("coordinate_transformation_mode", "half_pixel")
    doubtful = np.zeros(run.result.shape, bool)
    if transform in ("align_corners", "tf_crop_and_resize"):
        return doubtful
    # Doubled, so that everything is an integer.
    before, after = transform != "asymmetric", transform not in ("asymmetric", "tf_half_pixel_for_nn")
    tie = run.attribute("nearest_mode", "round").startswith("round")
    for axis, extent in enumerate(run.shape(0)):
        length: int = doubtful.shape[axis]
        if float(np.float32(length / extent)) != length / extent:
            doubled = (2 * np.arange(length) + before) * extent - after * length
            doubtful.swapaxes(axis, -1)[..., (doubled > 0) & (doubled % (2 * length) == tie * length)] = True
    return doubtful


@rule("GridSample")
def _grid_sample(run: Evaluation) -> Allowance:
    """A position may be off by as much as one rounding of the grid moves it."""
    reach = (1 + np.abs(run.wide(1)).max(axis=-1)[:, None]) / 2
    displacement = run.eps * reach * sum(run.shape(0)[2:])
    return _interpolated(run, run.attribute("mode", "linear"), displacement, range(2, run.result.ndim))


@rule("RoiAlign")
def _roi_align(run: Evaluation) -> Allowance:
    return _interpolated(run, "linear", 4 * run.eps * max(run.shape(0)[2:]), (0, 2, 3))


def _transformed(run: Evaluation, signal: Array, axis: int, length: int) -> Array:
    """An FFT's stages and twiddle factors err in step with the signal's norm, a direct sum with its total."""
    norm = np.sqrt(np.sum(signal**2, axis=(axis, -1), keepdims=True))
    total = np.sum(np.abs(signal), axis=(axis, -1), keepdims=True)
    stages = 2 + math.log2(length)
    return np.asarray((stages * run.eps + 4 * _TWIDDLE) * norm + EPS32 * math.sqrt(length) * total)


@rule("DFT")
def _dft(run: Evaluation) -> Allowance:
    given_length, given_axis = run.input(1), run.input(2)
    axis = (
        run.attribute("axis", 1) if run.node.opset < 20 else -2 if given_axis is None else given_axis.item()
    )
    length = max(run.shape(0)[axis], run.result.shape[axis]) if given_length is None else given_length.item()
    gain = (1 + run.attribute("onesided", 0)) / length if run.attribute("inverse") else 1
    return np.asarray(gain * _transformed(run, run.wide(0), axis, length) + run.eps * run.magnitude)


@rule("STFT")
def _stft(run: Evaluation) -> Allowance:
    signal, window, given = run.wide(0), run.input(2), run.input(3)
    length = given.item() if given is not None else signal.shape[1] if window is None else len(window)
    frames = sliding_window_view(signal, length, axis=1)[:, :: int(run.wide(1).item())]
    tapered = frames if window is None else frames * window
    return np.asarray(_transformed(run, tapered.swapaxes(2, 3), 2, length) + run.eps * run.magnitude)
