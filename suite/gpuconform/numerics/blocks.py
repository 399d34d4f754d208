"""Works through large tensors a block at a time, so that float64 temporaries stay small."""

import math
from collections.abc import Callable, Iterator

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from gpuconform_cases.case import Array

BLOCK = 1 << 16


def blocks(*arrays: ArrayLike) -> Iterator[tuple[slice, list[Array]]]:
    """Flat stretches of the arrays, broadcast together, each with its place in the whole."""
    together = np.broadcast_arrays(*arrays)
    size = together[0].size
    flat = [
        x.reshape(-1) if size <= BLOCK or x.flags.c_contiguous or not any(x.strides) else x.flat
        for x in together
    ]
    for start in range(0, size, BLOCK):
        place = slice(start, start + BLOCK)
        yield place, [x[place] for x in flat]


def blockwise(function: Callable[..., ArrayLike], *arrays: ArrayLike, dtype: DTypeLike = np.float32) -> Array:
    """`function(*arrays)`, for one that works element by element."""
    shape = np.broadcast_shapes(*map(np.shape, arrays))
    result = np.empty(math.prod(shape), dtype)
    for place, parts in blocks(*arrays):
        result[place] = function(*parts)
    return result.reshape(shape)


def anywhere(holds: Callable[..., Array], *arrays: ArrayLike) -> bool:
    return any(holds(*parts).any() for _, parts in blocks(*arrays))


def broadcasts(x: Array, output: Array) -> bool:
    pairs = zip(reversed(x.shape), reversed(output.shape), strict=False)
    return x.ndim <= output.ndim and all(extent in (1, full) for extent, full in pairs)
