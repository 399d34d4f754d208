"""How inputs are drawn: the value profiles that sweep every family, and domains for particular inputs."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import ml_dtypes
import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

Shape = tuple[int, ...]
Sampler = Callable[[Generator, Shape, np.dtype[Any]], ArrayLike]

DTYPES: dict[str, np.dtype[Any]] = {
    "f32": np.dtype(np.float32),
    "f16": np.dtype(np.float16),
    "bool": np.dtype(np.bool_),
    **{f"i{bits}": np.dtype(f"int{bits}") for bits in (8, 16, 32, 64)},
    **{f"u{bits}": np.dtype(f"uint{bits}") for bits in (8, 16, 32, 64)},
    **{f"i{bits}": np.dtype(getattr(ml_dtypes, f"int{bits}")) for bits in (2, 4)},
    **{f"u{bits}": np.dtype(getattr(ml_dtypes, f"uint{bits}")) for bits in (2, 4)},
    "e4m3": np.dtype(ml_dtypes.float8_e4m3fn),
    "e2m1": np.dtype(ml_dtypes.float4_e2m1fn),
}

# A GPU may flush half-precision subnormals, so ordinary values keep clear of them.
_SMALLEST_MAGNITUDE = 1e-2


def uniform(low: float, high: float) -> Sampler:
    """Floats in [low, high), or integers in [low, high] as far as the type reaches."""

    def sample(rng: Generator, shape: Shape, dtype: np.dtype[Any]) -> ArrayLike:
        if dtype.kind == "b":
            return rng.random(shape) < 0.5
        if dtype.kind == "f":
            drawn = rng.uniform(low, high, shape)
            smallest = _SMALLEST_MAGNITUDE * min(1.0, max(abs(low), abs(high)))
            return np.where(np.abs(drawn) < smallest, np.copysign(smallest, drawn), drawn)
        limits = ml_dtypes.iinfo(dtype)
        least, most = max(math.ceil(low), limits.min), min(math.floor(high), limits.max)
        return rng.integers(least, most, shape, np.uint64 if least >= 0 else np.int64, endpoint=True)

    return sample


def choice(options: Sequence[float]) -> Sampler:
    def sample(rng: Generator, shape: Shape, dtype: np.dtype[Any]) -> ArrayLike:
        return rng.choice(np.array(options).astype(dtype), shape)

    return sample


def fixed(values: ArrayLike) -> Sampler:
    """The same values in every draw, as an input rather than a constant."""
    return lambda rng, shape, dtype: np.broadcast_to(np.asarray(values), shape)


def distinct(rng: Generator, shape: Shape, dtype: np.dtype[Any]) -> ArrayLike:
    """Each of 0 to n - 1 once."""
    return rng.permutation(math.prod(shape)).reshape(shape)


def _by_kind(floats: Sampler, others: Sampler) -> Sampler:
    return lambda rng, shape, dtype: (floats if dtype.kind == "f" else others)(rng, shape, dtype)


def _whole(low: int, high: int) -> Sampler:
    return lambda rng, shape, dtype: rng.integers(low, high, shape, endpoint=True)


def _large_mean(rng: Generator, shape: Shape, dtype: np.dtype[Any]) -> ArrayLike:
    return rng.uniform(-2, 2, shape) + (60 if dtype.itemsize == 2 else 4000)


def _sprinkled(landmarks: Callable[[Any], Sequence[float]]) -> Sampler:
    def sample(rng: Generator, shape: Shape, dtype: np.dtype[Any]) -> ArrayLike:
        marks = rng.choice(np.array(landmarks(np.finfo(dtype)), dtype), shape)
        return np.where(rng.random(shape) < 0.5, marks, np.asarray(uniform(-2, 2)(rng, shape, dtype)))

    return sample


def _integer_limits(rng: Generator, shape: Shape, dtype: np.dtype[Any]) -> ArrayLike:
    if dtype.kind == "b":
        return rng.random(shape) < 0.5
    limits = ml_dtypes.iinfo(dtype)
    return rng.choice(np.array([limits.min, limits.min + 1, 0, 1, limits.max - 1, limits.max], dtype), shape)


def _lowest(rng: Generator, shape: Shape, dtype: np.dtype[Any]) -> ArrayLike:
    return np.full(shape, np.finfo(dtype).min)


_SMALL_INTEGERS = uniform(-100, 100)

PROFILES: dict[str, Sampler] = {
    "normal": _by_kind(uniform(-2, 2), _SMALL_INTEGERS),
    # Sums of these are exact in f16 and f32, so that one dropped term shows.
    "integers": _by_kind(choice([-2, -1, 1, 2]), uniform(-2, 2)),
    # In f16, even 2,500 products of these sum exactly in any order.
    "signs": _by_kind(choice([-1, 1] * 4 + [0]), uniform(-1, 1)),
    # Sums of these pass 2048, where f16 starts to lose odd integers, but stay exact in f32.
    "carry": _by_kind(_whole(5, 11), uniform(5, 11)),
    # Integers take their type's whole range, so int64 goes beyond 32 bits.
    "large": _by_kind(uniform(-40, 40), uniform(-(2**63), 2**64)),
    "negative": _by_kind(uniform(-4, -1), uniform(-100, 0)),
    "offset": _by_kind(_large_mean, uniform(100, 104)),
    "ties": _by_kind(choice([n / 2 for n in range(-7, 8)]), uniform(-1, 1)),
    "zeros": fixed(0),
    "lowest": _by_kind(_lowest, _integer_limits),
    "extreme": _by_kind(_sprinkled(lambda f: [f.min, f.max, f.tiny, -f.tiny, 0]), _integer_limits),
    "special": _by_kind(
        _sprinkled(lambda f: [np.nan, np.inf, -np.inf, -0.0, f.smallest_subnormal]), _integer_limits
    ),
}
