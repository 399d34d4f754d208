"""How far apart two tensors are, element by element."""

import numpy as np

from gpuconform_cases.case import Array


def distance(a: Array, b: Array) -> Array:
    """|a - b| in float64, zero only for equals. NaN equals NaN, and is infinitely far from the rest."""
    if a.dtype.kind in "iu":
        return (np.maximum(a, b).astype(np.uint64) - np.minimum(a, b).astype(np.uint64)).astype(np.float64)
    if a.dtype.kind in "OSU":
        return np.asarray(a != b, np.float64)
    a, b = a.astype(np.float64), b.astype(np.float64)
    with np.errstate(all="ignore"):
        gap = np.asarray(np.abs(a - b))
    if (undefined := np.isnan(gap)).any():
        return np.where((a == b) | (np.isnan(a) & np.isnan(b)), 0.0, np.where(undefined, np.inf, gap))
    return gap
