"""What the norms outside the ONNX standard mean."""

import numpy as np

from gpuconform_cases.case import Array
from gpuconform_cases.definitions import defines
from gpuconform_cases.graph import MS


def _standardize(x: Array, axis: int, epsilon: float, centred: bool = True) -> tuple[Array, Array, Array]:
    """The standardised values, the mean and the inverse deviation, over the axes from `axis` on."""
    axes = tuple(range(axis % x.ndim, x.ndim))
    mean = x.mean(axes, keepdims=True) * centred
    inverse = 1 / np.sqrt(np.square(x - mean).mean(axes, keepdims=True) + epsilon)
    return (x - mean) * inverse, mean, inverse


def _plus(x: Array, bias: Array | None) -> Array:
    return x if bias is None else x + bias


@defines("SimplifiedLayerNormalization")
def simplified_layer_norm(
    x: Array, scale: Array, *, axis: int = -1, epsilon: float = 1e-5, stash_type: int = 1
) -> list[Array]:
    y, _, inverse = _standardize(x, axis, epsilon, centred=False)
    return [y * scale, inverse]


@defines(MS + "SkipLayerNormalization")
def skip_layer_norm(
    x: Array,
    skip: Array,
    gamma: Array,
    beta: Array | None = None,
    bias: Array | None = None,
    *,
    epsilon: float = 1e-12,
) -> list[Array]:
    total = _plus(x + skip, bias)
    y, mean, inverse = _standardize(total, -1, epsilon)
    return [_plus(y * gamma, beta), mean, inverse, total]


@defines(MS + "SkipSimplifiedLayerNormalization")
def skip_simplified_layer_norm(
    x: Array, skip: Array, gamma: Array, bias: Array | None = None, *, epsilon: float = 1e-12
) -> list[Array]:
    total = _plus(x + skip, bias)
    y, mean, inverse = _standardize(total, -1, epsilon, centred=False)
    return [y * gamma, mean, inverse, total]


@defines(MS + "GroupNorm", MS + "SkipGroupNorm")
def group_norm(
    x: Array,
    gamma: Array,
    beta: Array,
    skip: Array | None = None,
    bias: Array | None = None,
    *,
    groups: int,
    activation: int,
    channels_last: int = 1,
    epsilon: float = 1e-5,
) -> list[Array]:
    axis = 3 if channels_last else 1
    image_axes = (1, 2) if channels_last else (2, 3)

    def over_image(values: Array) -> Array:
        return values if values.ndim == 4 else np.expand_dims(np.atleast_2d(values), image_axes)

    total = x
    for addend in (skip, bias):
        total = total if addend is None else total + over_image(addend)
    planes = np.moveaxis(total, axis, 1)
    grouped = planes.reshape(len(x), groups, x.shape[axis] // groups, *planes.shape[2:])
    standard = _standardize(grouped, 2, epsilon)[0].reshape(planes.shape)
    y = np.moveaxis(standard, 1, axis) * over_image(gamma) + over_image(beta)
    y = y / (1 + np.exp(-y)) if activation else y
    return [y] if skip is None else [y, total]
