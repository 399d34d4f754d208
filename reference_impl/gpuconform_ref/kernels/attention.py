"""Scaled dot-product attention, which every attention op is composed on. It computes in f32."""

from collections.abc import Sequence
from typing import NamedTuple

from gpuconform_ref.dtypes import F32, I32
from gpuconform_ref.errors import require
from gpuconform_ref.kernels.elementwise import elementwise
from gpuconform_ref.kernels.matmul import matmul
from gpuconform_ref.kernels.reduce import reduce
from gpuconform_ref.tensor import Tensor

_FAR = 1 << 29
_POSITION = "(i32(i / keys % queries) + start)"
_KEY = "i32(i % keys)"
_VISIBLE = f"{_KEY} < count && {_KEY} >= {_POSITION} - i32(left) && {_KEY} <= {_POSITION} + i32(right)"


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
    masked: Tensor
    weights: Tensor


def attend(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    visibility: Visibility,
    *,
    scale: float | None = None,
    softcap: float = 0.0,
    biases: Sequence[Tensor | None] = (),
    sink: Tensor | None = None,
) -> Attended:
    """Tensors are [batch, heads, positions, width], and neighbouring query heads share a key head.

    `sink` is one more logit for each head, which takes weight but has no value. A query that sees no
    key gives zeros.
    """
    shapes = f"queries {list(q.shape)}, keys {list(k.shape)} and values {list(v.shape)} do not fit"
    require(q.rank == k.rank == v.rank == 4 and k.shape[:3] == v.shape[:3], shapes)
    (batch, heads, queries, width), (_, groups, keys, _) = q.shape, k.shape
    require(groups and not heads % groups and k.shape[::3] == (batch, width), shapes)
    grouped = (batch, groups, heads // groups, queries)

    gain = max(width, 1) ** -0.5 if scale is None else scale
    products = matmul(q.reshape(*grouped, width), k.move_axis(2, 3)[:, :, None], F32, alpha=gain)
    scaled = products.reshape(batch, heads, queries, keys)
    capped = elementwise("cap * safe_tanh(x / cap)", x=scaled, cap=softcap) if softcap > 0 else scaled
    masked = _hidden(capped, visibility)
    for bias in filter(None, biases):
        masked = elementwise("x + bias", x=masked, bias=bias.expand(*masked.shape))
    weights = _softmax(masked, sink)
    output = matmul(weights.reshape(*grouped, keys), v[:, :, None], q.dtype)
    return Attended(output.reshape(*q.shape[:3], v.shape[3]), scaled, capped, masked, weights)


def split_heads(x: Tensor, heads: int) -> Tensor:
    """From [batch, positions, heads × width] to [batch, heads, positions, width]."""
    require(x.rank == 3 and heads > 0 and not x.shape[2] % heads, f"{list(x.shape)} is not {heads} heads")
    return x.reshape(*x.shape[:2], heads, x.shape[2] // heads).move_axis(2, 1)


def merge_heads(x: Tensor) -> Tensor:
    batch, heads, positions, width = x.shape
    return x.move_axis(1, 2).reshape(batch, positions, heads * width)


def _hidden(logits: Tensor, visibility: Visibility) -> Tensor:
    if visibility == Visibility(visibility.starts):
        return logits
    return elementwise(
        f"select(-infinity(), x, {_VISIBLE})",
        x=logits,
        start=Tensor.of(visibility.starts, I32)[:, None, None, None],
        count=Tensor.of(visibility.counts, I32)[:, None, None, None],
        queries=logits.shape[2],
        keys=logits.shape[3],
        left=visibility.left if 0 <= visibility.left < _FAR else _FAR,
        right=visibility.right if 0 <= visibility.right < _FAR else _FAR,
    )


def _softmax(logits: Tensor, sink: Tensor | None) -> Tensor:
    peak = reduce("max", logits, [-1])
    if sink:
        peak = elementwise("max_f32(peak, sink)", peak=peak, sink=sink[:, None, None])
    terms = elementwise("select(exp(x - peak), 0.0, is_inf(x) && x < 0.0)", x=logits, peak=peak)
    total = reduce("sum", terms, [-1])
    if sink:
        total = elementwise("total + exp(sink - peak)", total=total, sink=sink[:, None, None], peak=peak)
    # The peak's own term is 1, so only a row without keys has a smaller total.
    return elementwise("x / max_f32(total, 1.0)", x=terms, total=total)
