"""Logits far from zero or far apart, at the softmax inside an attention or a router.

A shift of all logits leaves the result alone, so it stays well defined where exp alone overflows or vanishes.
"""

from typing import Any

import numpy as np
from numpy.random import Generator

from gpuconform_cases import sweeps
from gpuconform_cases.case import Array
from gpuconform_cases.families import ragged
from gpuconform_cases.families.attention_math import Logits, Steps
from gpuconform_cases.families.quantization import CODES
from gpuconform_cases.family import family
from gpuconform_cases.graph import MS, Graph, Value
from gpuconform_cases.values import Shape, uniform

_LOGITS = {
    "high": Logits(level=120),
    "low": Logits(level=-120),
    "past_f16_exp": Logits(level=14),
    "below_masks": Logits(level=-20_000),
    "apart": Logits(spread=10),
}
"""exp overflows f16 above 11 and f32 above 88. Masks commonly add -10,000."""
_HEADS, _WIDTH = 2, 8
_PROMPTS = [Steps(3, 0), Steps(33, 0)]


def _assume_digits_remain(g: Graph, dtype: str, logits: Logits) -> None:
    g.assume(dtype == "f32" or abs(logits.level) < 200)


@family(
    ["Attention", "MultiHeadAttention", "GroupQueryAttention"],
    bases=[{"logits": "low", "steps": Steps(1, 5)}, {"dtype": "f16", "through": "bias"}],
    logits=_LOGITS,
    through=lambda op: ["product", "bias", *["sink"] * (op == "GroupQueryAttention")],
    standard=lambda op: sweeps.FLAGS[: 1 + (op == "Attention")],
    steps=lambda op: _PROMPTS if op == "Attention" else [*_PROMPTS, Steps(1, 5), Steps(1, 130)],
    dtype=sweeps.FLOATS,
    values=["normal"],
    const=[False],
)
def extreme_logits(
    g: Graph, logits: Logits, through: str, standard: bool, steps: Steps, dtype: str
) -> list[Value]:
    """`through` names the input that carries the extremes."""
    _assume_digits_remain(g, dtype, logits)
    factors, total = logits if through == "product" else Logits(), sum(steps)
    extremes = uniform(logits.level - logits.spread**2, logits.level + logits.spread**2)
    new, cached = (1, steps.new, _HEADS * _WIDTH), (1, _HEADS, steps.past, _WIDTH)
    qkv = [factors.queries(g, dtype, new, _WIDTH), factors.keys(g, dtype, new, _WIDTH), g.input(dtype, new)]
    past = [factors.keys(g, dtype, cached, _WIDTH), g.input(dtype, cached)] if steps.past else [None, None]
    bias = g.input(dtype, (1, _HEADS, steps.new, total), extremes) if through == "bias" else None
    outputs = 3 if steps.past else 1
    if g.op == "Attention" and not standard:
        features = 3 * _HEADS * _WIDTH
        identity = g.constant(np.eye(features), dtype), g.constant(np.zeros(features), dtype)
        return g.nodes(
            MS + g.op, 1, g.node("Concat", *qkv, axis=2), *identity, None, None, bias, num_heads=_HEADS
        )
    if standard:
        g.opset = 23
        return g.nodes(g.op, outputs, *qkv, bias, *past, q_num_heads=_HEADS, kv_num_heads=_HEADS)
    if g.op == "MultiHeadAttention":
        return g.nodes(MS + g.op, outputs, *qkv, None, None, bias, *past, num_heads=_HEADS)
    lengths = [ragged.counts(g, [total - 1]), g.constant([total], "i32")]
    sink = g.input(dtype, [_HEADS], extremes) if through == "sink" else None
    inputs = [*qkv, *past, *lengths, None, None, None, bias, sink]
    return g.nodes(MS + g.op, outputs, *inputs, num_heads=_HEADS, kv_num_heads=_HEADS)


@family(
    ["MoE", "QMoE"],
    bases=[{"logits": "low", "tokens": 1}],
    logits=_LOGITS,
    tokens=[3, 1],
    # The CPU provider's QMoE normalises whatever the attribute says.
    normalize=lambda op: [1, 0] if op == "MoE" else [1],
    dtype=sweeps.FLOATS,
    values=["normal"],
    const=[False],
)
def extreme_routing(g: Graph, logits: Logits, tokens: int, normalize: int, dtype: str) -> Value:
    _assume_digits_remain(g, dtype, logits)
    experts, width = 4, 32

    def ranked(rng: Generator, shape: Shape, dtype: np.dtype[Any]) -> Array:
        """Whole steps, so that no rounding changes the choice of experts."""
        return np.asarray(logits.level + rng.random(shape).argsort(-1) * logits.spread**2)

    inputs: list[Value | None] = [g.input(dtype, (tokens, width)), g.input(dtype, (tokens, experts), ranked)]
    for n in (2 * width, width):
        if g.op == "MoE":
            inputs += [g.input(dtype, (experts, n, width), uniform(-0.2, 0.2)), None]
        else:
            weights = g.input("u8", (experts, n, width // 2), CODES)
            inputs += [weights, g.input(dtype, (experts, n), uniform(0.01, 0.02)), None]
    # The form that every release runs.
    swiglu = {"activation_type": "swiglu", "swiglu_fusion": 1}
    return g.node(MS + g.op, *inputs, k=2, normalize_routing_weights=normalize, **swiglu)
