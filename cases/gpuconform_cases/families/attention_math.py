"""What the attention families share: their inputs, and the numpy that defines the contrib ops."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from gpuconform_cases.case import Array
from gpuconform_cases.graph import Graph, Value
from gpuconform_cases.values import Shape, uniform

BIASES = {
    "none": None,
    "full": (True, True),
    "heads": (False, True),
    "batch": (True, False),
    "one": (False, False),
}
"""Whether an attention bias spans the batch, and whether it spans the heads."""


class Steps(NamedTuple):
    new: int
    past: int


def logit_factor(g: Graph, dtype: str, shape: Iterable[int], spread: float = 1.0) -> Value:
    """Queries and keys follow no value profile: the softmax of huge logits is ill-conditioned."""
    return g.input(dtype, shape, uniform(-spread, spread))


class Logits(NamedTuple):
    """Queries and keys whose scaled products lie around `level`, which each head's first channel supplies."""

    spread: float = 1
    level: float = 0

    def queries(self, g: Graph, dtype: str, shape: Shape, width: int) -> Value:
        return self._factor(g, dtype, shape, width, 1)

    def keys(self, g: Graph, dtype: str, shape: Shape, width: int) -> Value:
        return self._factor(g, dtype, shape, width, -1 if self.level < 0 else 1)

    def _factor(self, g: Graph, dtype: str, shape: Shape, width: int, sign: int) -> Value:
        def sample(rng: np.random.Generator, shape: Shape, dtype: np.dtype[Any]) -> Array:
            drawn = np.asarray(uniform(-self.spread, self.spread)(rng, shape, dtype))
            if self.level:
                drawn[..., ::width] = sign * (abs(self.level) * width**0.5) ** 0.5
            return drawn

        return g.input(dtype, shape, sample)


def attention_bias(g: Graph, dtype: str, spans: tuple[bool, bool] | None, shape: Shape) -> Value | None:
    if spans is None:
        return None
    leading = (extent if spanned else 1 for extent, spanned in zip(shape, spans, strict=False))
    return logit_factor(g, dtype, (*leading, *shape[2:]), 2)


def split_heads(x: Array, heads: int) -> Array:
    return x.reshape(*x.shape[:2], heads, x.shape[2] // heads).swapaxes(1, 2)


def merge_heads(x: Array) -> Array:
    return x.swapaxes(1, 2).reshape(x.shape[0], x.shape[2], x.shape[1] * x.shape[3])


def rotate(x: Array, cos: Array, sin: Array, interleaved: int) -> Array:
    pairs = np.arange(cos.shape[-1])
    real, imaginary = (2 * pairs, 2 * pairs + 1) if interleaved else (pairs, pairs + len(pairs))
    turned = (x[..., real] + 1j * x[..., imaginary]) * (cos + 1j * sin)[:, None]
    y = x.copy()
    y[..., real], y[..., imaginary] = turned.real, turned.imag
    return y


def scores(q: Array, k: Array, scale: float) -> Array:
    keys = np.repeat(k, q.shape[1] // k.shape[1], axis=1)
    return np.asarray(q @ keys.swapaxes(2, 3) * (scale or q.shape[3] ** -0.5))


def softmax(logits: Array, sink: Array | float = -np.inf) -> Array:
    total = np.logaddexp(np.logaddexp.reduce(logits, axis=-1, keepdims=True), sink)
    return np.asarray(np.exp(logits - total))


def mix(weights: Array, v: Array) -> Array:
    return merge_heads(weights @ np.repeat(v, weights.shape[1] // v.shape[1], axis=1))
