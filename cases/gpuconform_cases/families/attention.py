"""The standard Attention, and com.microsoft's Attention and MultiHeadAttention."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gpuconform_cases import sweeps
from gpuconform_cases.case import Array
from gpuconform_cases.definitions import defines
from gpuconform_cases.families.attention_math import (
    BIASES,
    Steps,
    attention_bias,
    logit_factor,
    mix,
    scores,
    softmax,
    split_heads,
)
from gpuconform_cases.family import family
from gpuconform_cases.graph import MS, Graph, Value
from gpuconform_cases.values import Shape, choice, fixed, uniform

_PROMPT, _DECODE, _LONG = Steps(3, 0), Steps(1, 5), Steps(33, 0)
_STEPS = [_PROMPT, _DECODE, _LONG, *(Steps(*s) for s in [(1, 0), (2, 3), (4, 4), (13, 0), (65, 2), (1, 130)])]
_STEPS += [Steps(31, 0), Steps(32, 0)]
_WIDTHS = [(8, 8), (1, 1), (3, 3), (6, 6), (4, 4), (20, 20), (64, 64), (8, 4), (4, 7)]
"""Of a head's keys and of its values."""
_SCALES = [None, 1.0, 0.125, -0.5]
_MASKS = ["none", "lengths", "keys", "pairs"]


@family(
    "Attention",
    rank=[4, 3],
    dtype=sweeps.FLOATS,
    steps=[_PROMPT, _DECODE, _LONG],
    groups=[4, 2],
    mask=["none", "bool", "float", "lengths"],
    option={
        "none": {},
        "causal": {"is_causal": 1},
        "scale": {"scale": 0.7},
        "softcap": {"softcap": 0.5},
        "weights": {"qk_matmul_output_mode": 3},
    },
    opset=[24, 23],
)
def standard(
    g: Graph, rank: int, dtype: str, steps: Steps, groups: int, mask: str, option: dict[str, float]
) -> list[Value]:
    def shape(heads: int) -> Shape:
        return (2, heads, steps.new, 8) if rank == 4 else (2, steps.new, heads * 8)

    g.assume(mask != "lengths" or (g.opset >= 24 and not steps.past))
    qkv = [
        logit_factor(g, dtype, shape(4)),
        logit_factor(g, dtype, shape(groups)),
        g.input(dtype, shape(groups)),
    ]
    given = None
    if mask in ("bool", "float"):
        given = logit_factor(g, "bool" if mask == "bool" else dtype, (steps.new, sum(steps)))
    past = [logit_factor(g, dtype, (2, groups, steps.past, 8)) if steps.past else None for _ in "kv"]
    lengths = g.input("i64", [2], uniform(1, steps.new)) if mask == "lengths" else None
    heads = {"q_num_heads": 4, "kv_num_heads": groups} if rank == 3 else {}
    wanted = [True, bool(steps.past), bool(steps.past), "qk_matmul_output_mode" in option]
    return g.nodes("Attention", wanted, *qkv, given, *past, lengths, **heads, **option)


@family(
    "Attention",
    types=[("f16", "f32"), ("f32", "f16"), ("f32", "i32")],
    opset=[23],
    values=["normal"],
    const=[False],
)
def mask_type(g: Graph, types: tuple[str, str]) -> Value:
    """An additive mask may have any numeric type."""
    qkv = [logit_factor(g, types[0], (1, 2, 3, 8)) for _ in "qkv"]
    return g.node("Attention", *qkv, logit_factor(g, types[1], (3, 3), 2))


def _mask(g: Graph, kind: str, batch: int, queries: int, keys: int) -> Value | None:
    """The first key is never padding, so that no query is left with nothing but penalised keys."""
    if kind == "lengths":
        return g.input("i32", [batch], uniform(1, keys))
    if kind == "ranges":
        return g.input(
            "i32", [2 * batch], fixed([keys] * batch + [min(n + 1, keys - 1) for n in range(batch)])
        )
    if kind == "none":
        return None

    def sample(rng: np.random.Generator, shape: Shape, dtype: np.dtype[Any]) -> Array:
        return np.asarray(choice([0, 1])(rng, shape, dtype) | (np.arange(keys) == 0))

    return g.input("i32", (batch, keys) if kind == "keys" else (batch, queries, keys), sample)


@family(
    "MultiHeadAttention",
    bases=[
        {"steps": _DECODE, "batch": 1},
        {"steps": _LONG, "batch": 1, "present": True, "causal": 1},
        {"dtype": "f16", "present": True},
    ],
    corners=[
        {
            "steps": steps,
            "widths": widths,
            "heads": 3,
            "bias": bias,
            "causal": causal,
            "projection_bias": True,
        }
        for steps in (Steps(2, 3), Steps(65, 2), Steps(1, 130))
        for widths in ((6, 6), (20, 20))
        for bias, causal in (("full", None), ("heads", 1))
    ],
    dtype=sweeps.FLOATS,
    batch=[2, 1],
    heads=[2, 1, 3],
    steps=_STEPS,
    widths=_WIDTHS,
    present=sweeps.FLAGS,
    causal=[None, 1],
    scale=_SCALES,
    projection_bias=sweeps.FLAGS,
    bias=BIASES,
    spread=[1, 4],
)
def self_attention(
    g: Graph,
    dtype: str,
    batch: int,
    heads: int,
    steps: Steps,
    widths: Shape,
    present: bool,
    causal: int | None,
    scale: float | None,
    projection_bias: bool,
    bias: tuple[bool, bool] | None,
    spread: float,
) -> list[Value]:
    g.assume(widths[0] == widths[1] or not (present or steps.past))
    q, k = (logit_factor(g, dtype, (batch, steps.new, heads * widths[0]), spread) for _ in "qk")
    v = g.input(dtype, (batch, steps.new, heads * widths[1]))
    offsets = logit_factor(g, dtype, [heads * (widths[0] + sum(widths))]) if projection_bias else None
    added = attention_bias(g, dtype, bias, (batch, heads, steps.new, sum(steps)))
    past = [logit_factor(g, dtype, (batch, heads, steps.past, width)) for width in widths if steps.past]
    attributes = {"num_heads": heads, "unidirectional": causal, "scale": scale}
    outputs = 3 if present or past else 1
    return g.nodes(MS + "MultiHeadAttention", outputs, q, k, v, offsets, None, added, *past, **attributes)


@family(
    "MultiHeadAttention",
    bases=[{"layout": "heads"}, {"lengths": (33, 7)}],
    layout=["flat", "heads", "packed_kv", "packed_qkv", "one_tensor"],
    lengths=[(4, 4), (2, 7), (7, 2), (1, 9), (33, 7), (17, 40), (2, 2100)],
    mask=_MASKS,
    penalty=[None, -1.5],
    projection_bias=sweeps.FLAGS,
    bias=BIASES,
    dtype=sweeps.FLOATS,
    values=["normal"],
)
def cross_attention(
    g: Graph,
    layout: str,
    lengths: Shape,
    mask: str,
    penalty: float | None,
    projection_bias: bool,
    bias: tuple[bool, bool] | None,
    dtype: str,
) -> Value:
    queries, keys = lengths
    g.assume(queries == keys or layout not in ("packed_qkv", "one_tensor"))
    g.assume(not (projection_bias and layout == "packed_kv"))
    flat = (2, queries, 8)
    shapes: dict[str, list[Shape]] = {
        "flat": [flat, (2, keys, 8), (2, keys, 8)],
        "heads": [flat, (2, 2, keys, 4), (2, 2, keys, 4)],
        "packed_kv": [flat, (2, keys, 2, 2, 4)],
        "packed_qkv": [(2, keys, 2, 3, 4)],
        "one_tensor": [flat],
    }
    given = [logit_factor(g, dtype, shape, 1.5) for shape in shapes[layout]]
    return g.node(
        MS + "MultiHeadAttention",
        *(given * 3 if layout == "one_tensor" else [*given, None, None][:3]),
        logit_factor(g, dtype, [24]) if projection_bias else None,
        _mask(g, "keys" if penalty and mask == "none" else mask, 2, queries, keys),
        attention_bias(g, dtype, bias, (2, 2, queries, keys)),
        num_heads=2,
        mask_filter_value=penalty,
    )


@family(
    "Attention",
    bases=[{"steps": _LONG, "batch": 1, "causal": 1}],
    dtype=sweeps.FLOATS,
    batch=[2, 1],
    heads=[2, 3],
    steps=_STEPS,
    features=[8, 1, 7, 33],
    widths=_WIDTHS,
    present=sweeps.FLAGS,
    causal=[None, 1],
    scale=_SCALES,
    mask=[*_MASKS, "ranges"],
    bias=BIASES,
)
def projected(
    g: Graph,
    dtype: str,
    batch: int,
    heads: int,
    steps: Steps,
    features: int,
    widths: Shape,
    present: bool,
    causal: int | None,
    scale: float | None,
    mask: str,
    bias: tuple[bool, bool] | None,
) -> list[Value]:
    g.assume(widths[0] == widths[1] or not (present or steps.past))
    g.assume(not (causal and mask == "ranges") and not (bias and steps.past))
    hidden = [heads * widths[0], heads * widths[0], heads * widths[1]]
    return g.nodes(
        MS + "Attention",
        2 if present or steps.past else 1,
        logit_factor(g, dtype, (batch, steps.new, features), 2),
        logit_factor(g, dtype, (features, sum(hidden)), features**-0.5),
        logit_factor(g, dtype, [sum(hidden)], 0.5),
        _mask(g, mask, batch, steps.new, sum(steps)),
        logit_factor(g, dtype, (2, batch, heads, steps.past, widths[0])) if steps.past else None,
        attention_bias(g, dtype, bias, (batch, heads, steps.new, sum(steps))),
        num_heads=heads,
        unidirectional=causal,
        scale=scale,
        qkv_hidden_sizes=None if widths[0] == widths[1] else hidden,
    )


@family(
    "Attention", biased=[True, False], mask=["none", "keys"], penalty=[None, -3.0], bases=[{"mask": "keys"}]
)
def sparing(g: Graph, biased: bool, mask: str, penalty: float | None) -> Value:
    """Without the projections' bias, or with a penalty so mild that masked keys still count."""
    return g.node(
        MS + "Attention",
        logit_factor(g, "f32", (2, 5, 8), 2),
        logit_factor(g, "f32", (8, 48), 8**-0.5),
        logit_factor(g, "f32", [48], 0.5) if biased else None,
        _mask(g, mask, 2, 5, 5),
        num_heads=2,
        mask_filter_value=penalty,
    )


@defines(MS + "MultiHeadAttention")
def _multi_head(
    query: Array,
    key: Array | None = None,
    value: Array | None = None,
    bias: Array | None = None,
    mask: Array | None = None,
    added: Array | None = None,
    past_key: Array | None = None,
    past_value: Array | None = None,
    *,
    num_heads: int,
    mask_filter_value: float = -10000.0,
    scale: float = 0.0,
    unidirectional: int = 0,
) -> list[Array]:
    parts: list[Array] = []
    for x in (query, key, value):
        if x is not None and x.ndim == 5:
            parts += list(x.transpose(3, 0, 2, 1, 4))
        elif x is not None:
            parts.append(x if x.ndim == 4 else split_heads(x, num_heads))
    if bias is not None:
        offsets = np.split(bias, np.cumsum([num_heads * x.shape[3] for x in parts[:2]]))
        for n in range(1 if key is not None and key.ndim == 4 else 3):
            parts[n] = parts[n] + offsets[n].reshape(num_heads, 1, -1)
    q, k, v = parts
    if past_key is not None and past_value is not None:
        k, v = np.concatenate([past_key, k], 2), np.concatenate([past_value, v], 2)
    logits = scores(q, k, scale) + (0 if added is None else added)
    if mask is not None:
        logits = logits + np.where(_kept(mask, len(q), k.shape[2]), 0, mask_filter_value)
    if unidirectional:
        seen = np.tri(q.shape[2], k.shape[2], k.shape[2] - parts[1].shape[2], dtype=bool)
        logits = np.where(seen, logits, -np.inf)
    return [mix(softmax(logits), v), k, v, logits]


def _kept(mask: Array, batch: int, keys: int) -> Array:
    if mask.ndim == 1:
        starts = mask[batch:, None] if len(mask) == 2 * batch else 0
        mask = (np.arange(keys) >= starts) & (np.arange(keys) < mask[:batch, None])
    return mask.reshape(batch, 1, -1, keys) > 0


@defines(MS + "Attention")
def _projected(
    x: Array,
    weights: Array,
    bias: Array | None = None,
    mask: Array | None = None,
    past: Array | None = None,
    added: Array | None = None,
    *,
    qkv_hidden_sizes: Sequence[int] = (),
    **attributes: Any,
) -> list[Array | None]:
    q, k, v = np.split(x @ weights, np.cumsum(qkv_hidden_sizes[:2]) if len(qkv_hidden_sizes) else 3, axis=2)
    past_key, past_value = (None, None) if past is None else past
    y, k, v, _ = _multi_head(q, k, v, bias, mask, added, past_key, past_value, **attributes)
    return [y, np.stack([k, v]) if k.shape == v.shape else None]
