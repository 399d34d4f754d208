"""Scaled dot-product attention, which every attention op is composed on. It computes in f32."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gpuconform_ref.dtypes import F32, I32
from gpuconform_ref.errors import require
from gpuconform_ref.kernels.elementwise import elementwise
from gpuconform_ref.kernels.matmul import Band, matmul
from gpuconform_ref.kernels.softmax import softmax
from gpuconform_ref.tensor import Tensor

_FAR = 1 << 29


class Visibility(NamedTuple):
    """The keys that a query sees. Sequences hold one number for each batch entry, or one for all."""

    starts: Sequence[int] = (0,)
    """The position of the first query among the keys."""
    counts: Sequence[int] = (_FAR,)
    """The number of keys that are not padding."""
    left: int = -1
    """How far before its own position a query sees, or -1 for no limit."""
    right: int = -1


class Attended(NamedTuple):
    """The result, and the stages on the way to it, each [batch, heads, queries, keys]."""

    output: Tensor
    scaled: Tensor
    capped: Tensor
    biased: Tensor
    weights: Tensor
    spans: Tensor
    """[batch or 1, 1, queries, 2]: the first key that each query sees, and the end of those."""

    def masked(self) -> Tensor:
        seen = "select(-infinity(), x, i32(i % keys) >= first && i32(i % keys) < end)"
        first, end = self.spans[..., :1], self.spans[..., 1:]
        return elementwise(seen, x=self.biased, first=first, end=end, keys=self.biased.shape[3])


def attend(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    visibility: Visibility | Tensor,
    *,
    scale: float | None = None,
    softcap: float = 0.0,
    biases: Sequence[Tensor | None] = (),
    sink: Tensor | None = None,
    scores_hidden_keys: bool = False,
) -> Attended:
    """Tensors are [batch, heads, positions, width], and neighbouring query heads share a key head.

    `sink` is one more logit for each head, which takes weight but has no value. A query that sees no
    key gives zeros. A tensor for `visibility` has spans, like those of the result. Unless it
    `scores_hidden_keys`, the stages before the softmax hold anything where a query does not see a key.
    """
    shapes = f"queries {list(q.shape)}, keys {list(k.shape)} and values {list(v.shape)} do not fit"
    require(q.rank == k.rank == v.rank == 4 and k.shape[:3] == v.shape[:3], shapes)
    (batch, heads, queries, width), (_, groups, keys, _) = q.shape, k.shape
    require(groups and not heads % groups and k.shape[::3] == (batch, width), shapes)
    # Single queries that share a key head are the rows of one product, which reads the keys once.
    grouped = (batch, groups, *((1, heads // groups) if queries == 1 else (heads // groups, queries)))

    gain = max(width, 1) ** -0.5 if scale is None else scale
    spans = visibility if isinstance(visibility, Tensor) else _spans(visibility, queries, keys)
    seen = None if scores_hidden_keys else Band("column", spans[:, None])
    products = matmul(q.reshape(*grouped, width), k.move_axis(2, 3)[:, :, None], F32, alpha=gain, band=seen)
    scaled = products.reshape(batch, heads, queries, keys)
    capped = elementwise("cap * safe_tanh(x / cap)", x=scaled, cap=softcap) if softcap > 0 else scaled
    biased = capped
    for bias in filter(None, biases):
        biased = elementwise("x + bias", x=biased, bias=bias.expand(*biased.shape))
    weights = softmax(biased, 3, spans=spans, sink=sink and sink[:, None])
    output = matmul(
        weights.reshape(*grouped, keys), v[:, :, None], q.dtype, band=Band("depth", spans[:, None])
    )
    return Attended(output.reshape(*q.shape[:3], v.shape[3]), scaled, capped, biased, weights, spans)


def split_heads(x: Tensor, heads: int) -> Tensor:
    """From [batch, positions, heads × width] to [batch, heads, positions, width]."""
    require(x.rank == 3 and heads > 0 and not x.shape[2] % heads, f"{list(x.shape)} is not {heads} heads")
    return x.reshape(*x.shape[:2], heads, x.shape[2] // heads).move_axis(2, 1)


def token_heads(x: Tensor, heads: int) -> Tensor:
    """From [..., heads × width] to [tokens, heads, width]."""
    require(x.rank and heads > 0 and not x.shape[-1] % heads, f"{list(x.shape)} is not {heads} heads")
    return x.reshape(math.prod(x.shape[:-1]), heads, x.shape[-1] // heads)


def merge_heads(x: Tensor) -> Tensor:
    batch, heads, positions, width = x.shape
    return x.move_axis(1, 2).reshape(batch, positions, heads * width)


def _spans(visibility: Visibility, queries: int, keys: int) -> Tensor:
    starts, counts = (np.array(numbers, np.int64)[:, None] for numbers in visibility[:2])
    left, right = (reach if 0 <= reach < _FAR else _FAR for reach in visibility[2:])
    positions = starts + np.arange(queries)
    ends = np.broadcast_arrays(positions - left, np.minimum(positions + right + 1, counts))
    return Tensor.of(np.stack(ends, -1).clip(0, keys), I32)[:, None]
