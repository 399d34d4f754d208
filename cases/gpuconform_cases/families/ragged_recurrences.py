"""The recurrent layers of a hybrid decoder over a ragged batch: a causal convolution and the delta rule."""

from typing import Any

import numpy as np

from gpuconform_cases import sweeps
from gpuconform_cases.case import Array
from gpuconform_cases.definitions import defines
from gpuconform_cases.families import ragged
from gpuconform_cases.families.arguments import filled
from gpuconform_cases.families.gate_math import sigmoid, softplus
from gpuconform_cases.families.linear_attention import causal_conv
from gpuconform_cases.family import family
from gpuconform_cases.graph import MS, Graph, Value
from gpuconform_cases.values import Shape, uniform


@family(
    "VarlenCausalConvWithState",
    bases=[{"dtype": "f16", "activation": "silu", "captured": 2}],
    dtype=sweeps.FLOATS,
    lengths=ragged.LENGTHS,
    channels=[3, 1, 4, 6, 68],
    taps=[4, 1, 2, 7],
    dilation=[None, 2],
    bias=[True, False],
    activation=[None, "silu", "swish"],
    captured=[None, 2, 8],
)
def ragged_conv(
    g: Graph,
    dtype: str,
    lengths: Shape,
    channels: int,
    taps: int,
    dilation: int | None,
    bias: bool,
    activation: str | None,
    captured: int | None,
) -> list[Value]:
    return g.nodes(
        MS + g.op,
        3 if captured else 2,
        g.input(dtype, (sum(lengths), channels)),
        g.input(dtype, (channels, 1, taps)),
        ragged.boundaries(g, lengths),
        g.input(dtype, [channels]) if bias else None,
        g.input(dtype, (len(lengths), channels, (taps - 1) * (dilation or 1))),
        g.input("i32", [len(lengths)], uniform(-1, captured + 1)) if captured else None,
        activation=activation,
        dilation=dilation,
        state_update_capacity=captured,
    )


@defines(MS + "VarlenCausalConvWithState")
def _ragged_conv(
    x: Array,
    weight: Array,
    bounds: Array,
    bias: Array | None,
    past: Array,
    captured: Array | None = None,
    *,
    state_update_capacity: int = 0,
    **attributes: Any,
) -> list[Array]:
    y, present = np.zeros_like(x), np.zeros_like(past)
    updates = np.zeros((len(past), state_update_capacity, x.shape[1]))
    for b, span in enumerate(ragged.spans(bounds)):
        rows, state = causal_conv(x[span].T[None], weight, bias, past[b, None], **attributes)[:2]
        y[span], present[b] = rows[0].T, state[0]
        if captured is not None:
            kept = x[span][: np.clip(captured[b], 0, state_update_capacity)]
            updates[b, : len(kept)] = kept
    return [y, present, updates]


_FUSED_GATES: dict[str, dict[str, Any]] = {
    "none": {},
    "softplus": {"gate_activation": "softplus", "beta_activation": "sigmoid"},
    "qwen": {"gate_activation": "qwen", "beta_activation": "sigmoid"},
    "sigmoid": {"gate_activation": "sigmoid"},
    "bounded": {"gate_activation": "sigmoid", "gate_lower_bound": -1.0},
}
_PROMPT: dict[str, Any] = {"lengths": (67, 67), "heads": (2, 4), "widths": (3, 5)}
"""Long enough for a runtime to work on chunks of tokens in parallel."""
_GATED_PROMPT = _PROMPT | {"gates": "qwen", "unit": 1, "hints": "chunk"}


@family(
    "GatedDeltaNet",
    bases=[{"dtypes": ("f16", "f32"), "layout": "batched", "lengths": (2, 2), "gates": "qwen", "unit": 1}],
    corners=[
        _PROMPT | {"rule": "linear", "layout": "batched"},
        _PROMPT | {"rule": "linear", "layout": "uniform", "state": "initial", "dtypes": "f16xf32"},
        _GATED_PROMPT | {"lengths": (70, 1)},
        _GATED_PROMPT | {"lengths": (70, 1), "state": "final", "widths": (128, 20)},
        _GATED_PROMPT | {"layout": "batched", "dtypes": "f16xf32", "widths": (16, 32)},
        _GATED_PROMPT | {"layout": "one_tensor", "state": "initial"},
    ],
    dtypes={"f32": ("f32", "f32"), "f16xf32": ("f16", "f32"), "f16": ("f16", "f16")},
    lengths=[*ragged.LENGTHS, (67, 67)],
    layout=["ragged", "uniform", "batched", "one_tensor"],
    heads=[(2, 2), (1, 1), (1, 3), (2, 4)],
    widths=[(4, 4), (1, 1), (3, 5), (16, 32), (65, 8), (128, 20)],
    rule=[None, "linear", "gated", "delta"],
    gates=_FUSED_GATES,
    decay_by_key=sweeps.FLAGS,
    unit=[None, 1],
    state=["both", "initial", "final"],
    capture={"none": None, "first": (1, None), "two": (2, 1), "idle": (2, 0)},
    hints={"none": {}, "scale": {"scale": 0.3}, "chunk": {"chunk_size": 16}},
)
def delta_rule(
    g: Graph,
    dtypes: tuple[str, str],
    lengths: Shape,
    layout: str,
    heads: Shape,
    widths: Shape,
    rule: str | None,
    gates: dict[str, Any],
    decay_by_key: bool,
    unit: int | None,
    state: str,
    capture: tuple[int, int | None] | None,
    hints: dict[str, float],
) -> list[Value]:
    """`capture` is the number of steps to record, and the switch that turns recording on."""
    (dtype, gate_type), (key_heads, value_heads), (keys, values) = dtypes, heads, widths
    batch, is_ragged = len(lengths), layout in ("ragged", "one_tensor")
    capacity, active = capture or (None, None)
    g.assume(is_ragged or len(set(lengths)) == 1)
    g.assume(state != "final" or layout == "ragged")
    g.assume(rule is None or not (gates or decay_by_key or capture))
    # Slots past a request's end are unspecified, unless recording is off.
    g.assume(active == 0 or (capacity or 0) <= min(lengths))
    tokens = (batch, lengths[0]) if layout == "batched" else (sum(lengths),)
    # The delta rule diverges on keys much longer than 1.
    short = uniform(-1, 1) if unit else uniform(-(keys**-0.5), keys**-0.5)
    qkv: list[Value | None]
    if layout == "one_tensor":
        qkv = [g.input(dtype, (*tokens, 2 * key_heads * keys + value_heads * values), short), None, None]
    else:
        qkv = [g.input(dtype, (*tokens, key_heads, keys), short) for _ in "qk"]
        qkv.append(g.input(dtype, (*tokens, value_heads, values)))
    decay = (*tokens, value_heads, *[keys] * decay_by_key)
    rate = uniform(-3, 3) if "beta_activation" in gates else uniform(0, 1)
    return g.nodes(
        MS + g.op,
        [True, state != "initial", bool(capture)],
        *qkv,
        ragged.boundaries(g, lengths) if is_ragged else None,
        g.input(gate_type, decay, uniform(-1, 2 if gates else 0)) if rule in (None, "gated") else None,
        g.input(gate_type, (*tokens, value_heads), rate) if rule in (None, "delta") else None,
        g.input("f32", (batch, value_heads, values, keys)) if state != "final" else None,
        *(g.input("f32", [value_heads], uniform(-1, 0.5)) if gates else None for _ in range(2)),
        g.input("i32", [batch], uniform(capacity, capacity + 2)) if capacity else None,
        None if active is None else ragged.counts(g, [active]),
        update_rule=rule,
        qk_l2_norm=unit,
        state_update_capacity=capacity,
        **gates,
        **hints,
    )


def _log_decay(raw: Array, a_log: Array | None, bias: Array | None, activation: str, floor: float) -> Array:
    """`raw` has axes for tokens, heads and key channels."""
    if a_log is None or bias is None:
        return raw
    rate, shifted = np.exp(a_log)[:, None], raw + bias.reshape(len(a_log), -1)
    return floor * sigmoid(rate * shifted) if activation in ("sigmoid", "kda") else -rate * softplus(shifted)


@defines(MS + "GatedDeltaNet")
def _delta_rule(
    query: Array,
    *given: Any,
    gate_activation: str = "none",
    gate_lower_bound: float = -5.0,
    beta_activation: str = "none",
    qk_l2_norm: int = 0,
    scale: float = 0.0,
    state_update_capacity: int = 0,
    **_: object,
) -> list[Array]:
    key, value, bounds, decay, beta, initial, a_log, dt_bias, _counts, active = filled(given, 10)
    if key is None:
        heads, values, keys = initial.shape[1:]
        shared = (query.shape[-1] - heads * values) // 2
        parts = zip(np.split(query, [shared, 2 * shared], -1), (keys, keys, values), strict=True)
        query, key, value = (part.reshape(*part.shape[:-1], -1, width) for part, width in parts)
    q, k, v = (x.reshape(-1, *x.shape[-2:]) for x in (query, key, value))
    (tokens, heads, values), keys = v.shape, k.shape[-1]
    if qk_l2_norm:
        q, k = (x / np.sqrt((x * x).sum(-1, keepdims=True) + 1e-12) for x in (q, k))
    if bounds is None:
        bounds = np.arange(len(initial) + 1) * tokens // len(initial)
    raw = np.zeros((tokens, heads, 1)) if decay is None else decay.reshape(tokens, heads, -1)
    kept = np.exp(_log_decay(raw, a_log, dt_bias, gate_activation, gate_lower_bound))
    if beta is not None:
        beta = (sigmoid(beta) if beta_activation == "sigmoid" else beta).reshape(tokens, heads, 1)
    states = np.zeros((len(bounds) - 1, heads, values, keys)) if initial is None else initial.copy()
    y, deltas, records = np.zeros_like(v), v.copy(), []
    for state, span in zip(states, ragged.spans(bounds), strict=True):
        for t in range(span.start, span.stop):
            reader, writer = (np.repeat(x[t], heads // k.shape[1], 0)[:, None] for x in (q, k))
            state *= kept[t, :, None]
            if beta is not None:
                deltas[t] = beta[t] * (v[t] - (state * writer).sum(-1))
            state += deltas[t, ..., None] * writer
            y[t] = (state * reader).sum(-1) * (scale or keys**-0.5)
        recorded = np.minimum(span.start + np.arange(state_update_capacity), span.stop - 1)
        records.append(np.concatenate([x[recorded].ravel() for x in (kept, k, deltas)]))
    updates = np.stack(records) * (active is None or bool(active.item()))
    return [y.reshape(value.shape), states.astype(np.float32), updates.astype(np.float32)]
