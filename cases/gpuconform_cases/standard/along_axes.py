"""Ops that normalise or slice along axes."""

from collections.abc import Callable, Sequence

import numpy as np

from gpuconform_cases.case import Array
from gpuconform_cases.definitions import defines


def _by_rows(function: Callable[[Array], Array], x: Array, axis: int | None, opset: int) -> Array:
    """Before opset 13 a row runs over every axis from `axis` on, and that is 1 by default."""
    if not x.size:
        return x
    if opset < 13:
        rows = int(np.prod(x.shape[: 1 if axis is None else axis]))
        return function(x.reshape(rows, -1)).reshape(x.shape)
    axis = -1 if axis is None else axis
    return function(x.swapaxes(axis, -1)).swapaxes(axis, -1)


def _log_shares(rows: Array) -> Array:
    below_peak = rows - rows.max(-1, keepdims=True)
    return np.asarray(below_peak - np.log(np.exp(below_peak).sum(-1, keepdims=True)))


@defines("LogSoftmax")
def _log_softmax(x: Array, *, opset: int, axis: int | None = None) -> Array:
    return _by_rows(_log_shares, x, axis, opset)


@defines("Softmax")
def _softmax(x: Array, *, opset: int, axis: int | None = None) -> Array:
    return np.asarray(np.exp(_by_rows(_log_shares, x, axis, opset)))


@defines("Hardmax")
def _hardmax(x: Array, *, opset: int, axis: int | None = None) -> Array:
    def first_peak(rows: Array) -> Array:
        return np.asarray(np.arange(rows.shape[-1]) == rows.argmax(-1)[..., None], x.dtype)

    return _by_rows(first_peak, x, axis, opset)


@defines("BatchNormalization")
def _batch_norm(
    x: Array,
    scale: Array,
    bias: Array,
    mean: Array,
    variance: Array,
    *,
    epsilon: float = 1e-5,
    momentum: float = 0.9,
    spatial: int = 1,
    training_mode: int = 0,
) -> list[Array]:
    """The batch's own statistics count only in training, whatever `momentum` is."""

    def aligned(values: Array) -> Array:
        return values.reshape(*values.shape, *[1] * (x.ndim - 1 - values.ndim))

    running = []
    if training_mode:
        axes = (0, *range(2, x.ndim))
        pairs = (mean, x.mean(axes)), (variance, x.var(axes))
        running = [old * momentum + fresh * (1 - momentum) for old, fresh in pairs]
        (_, mean), (_, variance) = pairs
    return [(x - aligned(mean)) * aligned(scale / np.sqrt(variance + epsilon)) + aligned(bias), *running]


@defines("Slice")
def _slice(
    x: Array,
    starts: Array | Sequence[int],
    ends: Array | Sequence[int],
    axes: Array | Sequence[int] | None = None,
    steps: Array | None = None,
) -> Array:
    """Unlike in numpy, a backward slice that starts before the first element starts at it."""
    index = [slice(None)] * x.ndim
    for place, axis in enumerate(range(len(starts)) if axes is None else axes):
        start, step = max(int(starts[place]), -x.shape[axis]), 1 if steps is None else int(steps[place])
        index[axis] = slice(start, int(ends[place]), step)
    return x[tuple(index)]
