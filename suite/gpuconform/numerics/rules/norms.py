"""Norms that subtract a mean. The others take the default rule."""

import numpy as np

from gpuconform.numerics.allowances import EPS32, OPEN, Allowance, Evaluation, rule, sensitivity
from gpuconform.numerics.blocks import blockwise
from gpuconform_cases.case import Array

# Of mean(x²) - mean(x)²: the squares, their sum, and twice the mean's.
_VARIANCE_ROUNDINGS = 4
_STEEPEST_SILU = 1.1


def _one_pass_error(rows: Array, epsilon: float) -> Array:
    """The relative error of each row's inverse deviation, if the variance is mean(x²) - mean(x)².

    That cancels when a row's few values happen to lie close together. A mean far beyond the spread of the
    whole tensor is no accident, and a norm must cope with it.
    """
    mean = np.minimum(np.abs(rows.mean(-1, keepdims=True)), 2 * np.ptp(rows))
    share = _VARIANCE_ROUNDINGS * EPS32 * mean**2 / (rows.var(-1, keepdims=True) + epsilon)
    return np.where(share < 0.5, share, OPEN)


def _normalized(run: Evaluation, rows: Array, gain: Array, epsilon: float) -> tuple[Array, Array]:
    """What `_one_pass_error` does to each element of the result, and that error itself."""
    epsilon = run.attribute("epsilon", epsilon)
    error = _one_pass_error(rows, epsilon)
    slope = error * np.abs(gain).max() / np.sqrt(rows.var(-1, keepdims=True) + epsilon)
    return np.abs(rows - rows.mean(-1, keepdims=True)) * slope.astype(np.float32), error


def _layer_norm(run: Evaluation, rows: Array, gain: Array, epsilon: float) -> list[Allowance]:
    allowances = sensitivity(run)
    extra, error = _normalized(run, rows, gain, epsilon)
    allowances[0] += extra.reshape(run.result.shape)
    if len(run.outputs) > 2 and (inverse := run.outputs[2]) is not None:
        allowances[2] += error.reshape(inverse.shape) * inverse
    return allowances


def _floats(run: Evaluation, place: int) -> Array:
    return (
        np.zeros((), np.float32)
        if run.input(place) is None
        else run.given(place).astype(np.float32, copy=False)
    )


@rule("LayerNormalization")
def _over_last_axes(run: Evaluation) -> list[Allowance]:
    rows = np.reshape(_floats(run, 0), (*run.shape(0)[: run.attribute("axis", -1)], -1))
    return _layer_norm(run, rows, run.given(1), 1e-5)


@rule("com.microsoft.SkipLayerNormalization")
def _over_a_sum(run: Evaluation) -> list[Allowance]:
    return _layer_norm(run, _floats(run, 0) + _floats(run, 1) + _floats(run, 4), run.given(2), 1e-12)


def _grouped(run: Evaluation, planes: Array, groups: int) -> Array:
    rows = planes.reshape(len(planes), groups, -1)
    return _normalized(run, rows, run.given(1), 1e-5)[0].reshape(planes.shape)


@rule("GroupNormalization")
def _over_groups(run: Evaluation) -> Allowance:
    return sensitivity(run)[0] + _grouped(run, _floats(run, 0), run.attribute("num_groups"))


@rule("com.microsoft.GroupNorm", "com.microsoft.SkipGroupNorm")
def _over_groups_of_a_sum(run: Evaluation) -> list[Allowance]:
    allowances, axis = sensitivity(run), 3 if run.attribute("channels_last", 1) else 1
    planes = np.moveaxis(_floats(run, 0), axis, 1)
    for addend in (_floats(run, place) for place in (3, 4)):
        planes = planes + (np.moveaxis(addend, axis, 1) if addend.ndim == 4 else addend[..., None, None])
    allowances[0] += _STEEPEST_SILU * np.moveaxis(_grouped(run, planes, run.attribute("groups")), 1, axis)
    return allowances


@rule("MeanVarianceNormalization")
def _over_any_axes(run: Evaluation) -> Allowance:
    x = _floats(run, 0)
    axes = list(run.attribute("axes", (0, 2, 3)) or range(x.ndim))
    last = list(range(-len(axes), 0))
    moved = np.moveaxis(x, axes, last)
    rows = moved.reshape(*moved.shape[: last[0]], -1)
    extra = _normalized(run, rows, np.ones(()), 1e-18)[0].reshape(moved.shape)
    return sensitivity(run)[0] + np.moveaxis(extra, last, axes)


@rule("InstanceNormalization")
def _scale_and_shift(run: Evaluation) -> Allowance:
    """Runtimes fold the statistics into x * gain + shift, whose terms round even where they cancel."""
    allowance, x = sensitivity(run)[0], _floats(run, 0)
    variance = x.var(tuple(range(2, x.ndim)), keepdims=True) + run.attribute("epsilon", 1e-5)
    gain = run.given(1).reshape(variance.shape[1:]) / np.sqrt(variance)
    allowance += _grouped(run, x, x.shape[1])
    return allowance + blockwise(lambda value, by: 3 * run.eps * np.abs(value * by), x, gain)
