"""Keys and values that a quantised cache holds without loss, so that the usual bounds can judge it."""

import functools
import math
from typing import Any, NamedTuple

import numpy as np

from gpuconform_cases.case import Array
from gpuconform_cases.values import Sampler, Shape

LEVELS = np.array([0.0113, 0.0342, 0.0578, 0.0829, 0.1104, 0.1419, 0.1809, 0.2377])
"""With their negatives, the codebook of onnxruntime's 4-bit cache."""
LEVEL_COUNTS = {
    32: [0, 2, 9, 1, 3, 1, 0, 16],
    64: [9, 4, 13, 8, 8, 7, 8, 7],
    128: [25, 27, 33, 11, 8, 12, 10, 2],
}
"""For each width of a head, how many of each level make a vector of length 1, to within a rounding of f32."""


class Form(NamedTuple):
    heads: Sampler
    quarter_turns_by_pair: int
    """A head keeps its form under a rotary embedding that turns each pair so much further than the last."""


def eight_bits(width: int) -> Form:
    """Each head is its own power of two times whole numbers that reach 127."""

    def sample(rng: np.random.Generator, shape: Shape, dtype: np.dtype[Any]) -> Array:
        codes = rng.integers(-127, 128, (math.prod(shape) // width, width))
        codes[np.arange(len(codes)), rng.integers(0, width, len(codes))] = rng.choice([-127, 127], len(codes))
        return np.reshape(codes * 2.0 ** rng.integers(-8, -5, (len(codes), 1)), shape)

    return Form(sample, 1)


def four_bits(width: int) -> Form:
    """The Hadamard transform of each head is its length times levels of the codebook."""

    def sample(rng: np.random.Generator, shape: Shape, dtype: np.dtype[Any]) -> Array:
        count = math.prod(shape) // width
        levels = rng.permuted(np.tile(LEVELS.repeat(LEVEL_COUNTS[width]), (count, 1)), axis=1)
        transformed = levels * rng.choice([-1, 1], levels.shape) * rng.uniform(0.4, 1.2, (count, 1))
        hadamard = functools.reduce(np.kron, [np.array([[1, 1], [1, -1]])] * (width.bit_length() - 1))
        return np.reshape(transformed @ hadamard, shape)

    return Form(sample, 2)
