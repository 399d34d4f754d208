"""The numpy that the definitions of gated and normalised ops share."""

import numpy as np

from gpuconform_cases.case import Array


def sigmoid(x: Array) -> Array:
    return np.asarray(np.exp(-softplus(-x)))


def softplus(x: Array) -> Array:
    return np.asarray(np.logaddexp(0, x))


def rms_norm(x: Array, weight: Array | None, epsilon: float) -> Array:
    """Along the last axis."""
    normed = x / np.sqrt((x * x).mean(-1, keepdims=True) + epsilon)
    return np.asarray(normed if weight is None else normed * weight)
