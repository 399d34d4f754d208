"""Attention and recurrent ops, where the default rule is not enough."""

import numpy as np

from gpuconform.numerics.allowances import (
    EPS32,
    OPEN,
    Allowance,
    Evaluation,
    farthest,
    is_float,
    level_nearby,
    rule,
    sensitivity,
    shifted,
)
from gpuconform_cases.case import Array

# The input that each op adds to its logits.
_LOGIT_BIASES = {
    "Attention": 3,
    "com.microsoft.Attention": 5,
    "com.microsoft.MultiHeadAttention": 5,
    "com.microsoft.GroupQueryAttention": 10,
}
# The sum with the bias is rounded once, and once more if it is scaled for exp2.
_BIAS_ROUNDINGS = 2


def _with_copies(run: Evaluation, *places: int) -> list[Allowance]:
    """The outputs at `places` only move data, and so are exact."""
    return [0.0 if place in places else allowance for place, allowance in enumerate(_with_a_bias(run))]


@rule("com.microsoft.Attention")
def _with_a_bias(run: Evaluation) -> list[Allowance]:
    """A large bias would swamp the result if it counted for as many roundings as the other inputs."""
    bias = _LOGIT_BIASES.get(run.node.name)
    if bias is None or not is_float(run.input(bias)):
        return sensitivity(run)
    x, rng = run.given(bias), np.random.default_rng(0)
    rounded = (shifted(x, rng.choice([-1.0, 1.0], x.shape) * np.spacing(x)) for _ in range(4))
    by_bias = farthest(run, ([*run.inputs[:bias], each, *run.inputs[bias + 1 :]] for each in rounded))
    return [
        allowance + _BIAS_ROUNDINGS * np.maximum(moved, level_nearby(moved))
        for allowance, moved in zip(sensitivity(run, steady=[bias]), by_bias, strict=True)
    ]


@rule("Attention")
def _attention(run: Evaluation) -> list[Allowance]:
    return _with_copies(run, 1, 2)


@rule("com.microsoft.MultiHeadAttention")
def _multi_head_attention(run: Evaluation) -> list[Allowance]:
    return _with_copies(run, 1, 2) if run.input(3) is None else _with_copies(run)


@rule("CausalConvWithState", "com.microsoft.CausalConvWithState")
def _causal_conv(run: Evaluation) -> list[Allowance]:
    return _with_copies(run, 1)


@rule("com.microsoft.GroupQueryAttention")
def _group_query_attention(run: Evaluation) -> list[Allowance]:
    """Outputs for padding are unspecified, and so is the cache past each batch entry's length."""
    computes_keys = run.attribute("do_rotary") or run.input(15) is not None
    allowances = _with_copies(run, 2) if computes_keys else _with_copies(run, 1, 2)
    if run.promised.rotates_heads:
        allowances[0] = _spread_over_heads(np.asarray(allowances[0]), run.attribute("num_heads"))
    totals = run.wide(5).reshape(-1) + 1
    queries = totals if run.input(16) is None else run.wide(16)
    for place, y in enumerate(run.outputs):
        if y is None:
            continue
        rows = _resident(run, totals, y.shape[-2]) if place in (1, 2) else queries
        if place == 1 and computes_keys and y.dtype.kind != "f":
            # A computed key may be quantised either way, in each of the values that a byte packs.
            allowances[place] = 1.0 if y.dtype == np.int8 else 17.0
        specified = np.arange(y.shape[-2])[:, None] < rows.reshape(-1, *[1] * (y.ndim - 1))
        allowances[place] = np.where(specified, allowances[place], OPEN)
    return allowances


def _spread_over_heads(allowance: Array, heads: int) -> Array:
    """After an orthogonal transform, each element of a head has the head's root-mean-square error."""
    by_head = allowance.reshape(*allowance.shape[:-1], heads, allowance.shape[-1] // heads)
    even = np.sqrt(np.square(by_head, dtype=np.float64).mean(-1, keepdims=True))
    return np.asarray(np.maximum(by_head, even)).reshape(allowance.shape)


def _resident(run: Evaluation, totals: Array, capacity: int) -> Array:
    """How many rows of the cache are in use. A windowed one drops all its slack whenever it overflows."""
    if not run.attribute("sliding_window_cache"):
        return totals
    slack = capacity - run.attribute("local_window_size") + 1
    return np.asarray(totals - slack * np.ceil(np.maximum(totals - capacity, 0) / slack))


@rule("RNN", "GRU", "LSTM")
def _recurrent(run: Evaluation) -> list[Allowance]:
    """A saturated gate does not move with its inputs, yet even the oracle's is off by a rounding of 1."""
    return [np.maximum(allowance, run.eps + 4 * EPS32) for allowance in sensitivity(run)]
