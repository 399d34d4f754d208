"""LinearAttention and CausalConvWithState, standard and contrib."""

import numpy as np

from gpuconform_cases import sweeps
from gpuconform_cases.case import Array
from gpuconform_cases.definitions import defines
from gpuconform_cases.families.attention_math import merge_heads, split_heads
from gpuconform_cases.families.gate_math import sigmoid
from gpuconform_cases.family import family
from gpuconform_cases.graph import MS, Graph, Value
from gpuconform_cases.values import Shape, uniform

_FORMS = {"contrib": (MS, 21), "standard": ("", 27)}


@family(
    "LinearAttention",
    bases=[{"rule": "linear", "steps": 1}, {"past": False, "window": 2}],
    rule=[None, "linear", "gated", "delta"],
    steps=[3, 1, 17, 70],
    heads=[(2, 2), (1, 1), (4, 2), (3, 1), (2, 4)],
    widths=[(4, 4), (1, 1), (3, 5), (8, 6), (16, 32), (65, 8), (128, 20)],
    past=[True, False],
    gates=["heads", "keys", "shared_rate"],
    scale=[None, 0.3],
    chunk=[None, 2],
    window=[None, 1, 2, 5],
    dtype=sweeps.FLOATS,
    form=_FORMS,
)
def recurrence(
    g: Graph,
    rule: str | None,
    steps: int,
    heads: Shape,
    widths: Shape,
    past: bool,
    gates: str,
    scale: float | None,
    chunk: int | None,
    window: int | None,
    dtype: str,
    form: tuple[str, int],
) -> list[Value]:
    domain, g.opset = form
    g.assume(domain or (heads[0] >= heads[1] and not window))
    g.assume(gates == "heads" or rule is None)
    (readers, states), (keys, values) = heads, widths
    decay = (2, steps, states * (keys if gates == "keys" else 1))
    rate = (2, steps, 1 if gates == "shared_rate" else states)
    return g.nodes(
        domain + g.op,
        2,
        g.input(dtype, (2, steps, readers * keys), uniform(-1, 1)),
        # The delta rule diverges on keys much longer than 1.
        g.input(dtype, (2, steps, states * keys), uniform(-(keys**-0.5), keys**-0.5)),
        g.input(dtype, (2, steps, states * values)),
        g.input(dtype, (*([window] if window else []), 2, states, keys, values)) if past else None,
        g.input(dtype, decay, uniform(-1, 0)) if rule in (None, "gated") else None,
        g.input(dtype, rate, uniform(0, 1)) if rule in (None, "delta") else None,
        q_num_heads=readers,
        kv_num_heads=states,
        update_rule=rule,
        scale=scale,
        chunk_size=chunk,
        state_window=window,
    )


@family("LinearAttention", steps=[3, 1], opset=[27], values=["normal"], const=[False])
def wide_state(g: Graph, steps: int) -> Value:
    """The standard op lets an f16 layer keep its state in f32."""
    qkv = [g.input("f16", (1, steps, 8), uniform(-0.5, 0.5)) for _ in "qkv"]
    past = g.input("f32", (1, 2, 4, 4))
    return g.nodes(g.op, 2, *qkv, past, q_num_heads=2, kv_num_heads=2, update_rule="linear")[0]


@family(
    "CausalConvWithState",
    bases=[{"length": 1, "activation": "silu", "channels_last": 1}],
    length=[5, 1, 2, 4, 8, 300],
    channels=[3, 1, 4, 6, 68],
    taps=[4, 1, 2, 7],
    dilation=[None, 2, 3],
    given=["both", "bias", "past", "none"],
    activation=[None, "silu", "swish"],
    channels_last=[None, 1],
    window=[None, 1, 3, 8],
    dtype=sweeps.FLOATS,
    form=_FORMS,
    values=["normal", "integers", "large"],
)
def causal(
    g: Graph,
    length: int,
    channels: int,
    taps: int,
    dilation: int | None,
    given: str,
    activation: str | None,
    channels_last: int | None,
    window: int | None,
    dtype: str,
    form: tuple[str, int],
) -> list[Value]:
    def laid_out(extent: int) -> Shape:
        return (2, extent, channels) if channels_last else (2, channels, extent)

    domain, g.opset = form
    g.assume(domain or not (dilation or channels_last or window))
    state = (*([window] if window else []), *laid_out((taps - 1) * (dilation or 1)))
    return g.nodes(
        domain + g.op,
        2,
        g.input(dtype, laid_out(length)),
        g.input(dtype, (channels, 1, taps)),
        g.input(dtype, [channels]) if given in ("both", "bias") else None,
        g.input(dtype, state) if given in ("both", "past") else None,
        activation=activation,
        dilation=dilation,
        channels_last=channels_last,
        state_window=window,
    )


@family(
    "CausalConvWithState",
    option={
        "none": {},
        "state_first": {"state_channels_last": 0},
        "long_state": {"state_length": 5},
        "some_channels": {"input_channels": 3, "input_channel_offset": 2},
        "updates": {"state_update_capacity": 2},
        "one_axis": {"ndim": 1},
    },
    values=["normal"],
    const=[False],
)
def extended(g: Graph, option: dict[str, int]) -> list[Value]:
    """Options that the schema asks only of CUDA. Another provider may decline them, but not ignore them."""
    channels, kept = option.get("input_channels", 6), option.get("state_length", 3)
    state = (2, kept, channels) if option.get("state_channels_last", 1) else (2, channels, kept)
    x, weight, past = (g.input("f32", shape) for shape in ((2, 4, 6), (channels, 1, 4), state))
    outputs = 3 if "state_update_capacity" in option else 2
    return g.nodes(MS + g.op, outputs, x, weight, None, past, channels_last=1, **option)


def _handed_on(states: list[Array], window: int) -> Array:
    return np.stack(([np.zeros_like(states[0])] * window + states)[-window:]) if window else states[-1]


@defines(MS + "LinearAttention")
def _linear_attention(
    query: Array,
    key: Array,
    value: Array,
    past: Array | None = None,
    decay: Array | None = None,
    beta: Array | None = None,
    *,
    q_num_heads: int,
    kv_num_heads: int,
    scale: float = 0.0,
    state_window: int = 0,
    **_: object,
) -> list[Array]:
    readers = max(q_num_heads, kv_num_heads)
    q = np.repeat(split_heads(query, q_num_heads), readers // q_num_heads, axis=1)
    k, v = split_heads(key, kv_num_heads), split_heads(value, kv_num_heads)
    state = np.zeros((*k.shape[:2], k.shape[3], v.shape[3])) if past is None else past
    state = state[-1] if state.ndim == 5 else state
    states, rows = [], []
    for t in range(k.shape[2]):
        if decay is not None:
            state = state * np.exp(decay[:, t]).reshape(*k.shape[:2], -1, 1)
        update = v[:, :, t, None]
        if beta is not None:
            update = beta[:, t, :, None, None] * (update - k[:, :, t, None] @ state)
        state = state + k[:, :, t, :, None] * update
        states.append(state)
        rows.append(q[:, :, t, None] @ np.repeat(state, readers // kv_num_heads, axis=1))
    y = merge_heads(np.concatenate(rows, 2)) * (scale or k.shape[3] ** -0.5)
    return [y, _handed_on(states, state_window)]


@defines(MS + "CausalConvWithState")
def causal_conv(
    x: Array,
    weight: Array,
    bias: Array | None = None,
    past: Array | None = None,
    *,
    activation: str = "none",
    channels_last: int = 0,
    dilation: int = 1,
    state_window: int = 0,
    state_channels_last: int = -1,
    state_length: int = 0,
    input_channel_offset: int = 0,
    state_update_capacity: int = 0,
    **_: int,
) -> list[Array]:
    def turned(array: Array, last: int) -> Array:
        return array.swapaxes(-1, -2) if last else array

    x, reach = turned(x, channels_last), (weight.shape[2] - 1) * dilation
    x, kept = x[:, input_channel_offset : input_channel_offset + len(weight)], state_length or reach
    state_last = channels_last if state_channels_last < 0 else state_channels_last
    history = (
        np.zeros((*x.shape[:2], kept))
        if past is None
        else turned(past[-1] if state_window else past, state_last)
    )
    windows = np.lib.stride_tricks.sliding_window_view(np.concatenate([history, x], 2), kept + 1, axis=2)
    y = (windows[..., kept - reach :: dilation] * weight).sum(-1) + (0 if bias is None else bias[:, None])
    y = y if activation == "none" else y * sigmoid(y)
    present = _handed_on(list(np.moveaxis(windows[..., 1:], 2, 0)), state_window)
    updates = np.pad(x, [(0, 0), (0, 0), (0, state_update_capacity)])[..., :state_update_capacity]
    return [turned(y, channels_last), turned(present, state_last), updates.swapaxes(1, 2)]
