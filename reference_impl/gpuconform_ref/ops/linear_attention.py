"""The stateful layers of linear-attention models. Each has a standard and a com.microsoft form."""

import math

from gpuconform_ref.dtypes import F32, DType
from gpuconform_ref.errors import Unsupported, require
from gpuconform_ref.kernels.attention import merge_heads, split_heads
from gpuconform_ref.kernels.elementwise import cast, concatenate, copy, elementwise, full
from gpuconform_ref.kernels.recurrence import recur
from gpuconform_ref.registry import MICROSOFT, Node, Results, Unused, op, op_in
from gpuconform_ref.tensor import Tensor

# onnxruntime's optimiser writes these out, with their defaults.
_CUDA_ONLY_DEFAULTS = {
    "input_channel_offset": 0,
    "input_channels": 0,
    "state_channels_last": -1,
    "state_length": 0,
    "state_update_capacity": 0,
}


@op
@op_in(MICROSOFT)
def LinearAttention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    past_state: Tensor | None = None,
    decay: Tensor | None = None,
    beta: Tensor | None = None,
    *,
    node: Node,
    q_num_heads: int,
    kv_num_heads: int,
    chunk_size: Unused[int] = 64,
    scale: float = 0.0,
    state_window: int = 0,
    update_rule: str = "gated_delta",
    v_num_heads: int = 0,
) -> Results:
    """`chunk_size` is only a hint."""
    if update_rule not in ("linear", "gated", "delta", "gated_delta"):
        raise Unsupported(f"update_rule {update_rule!r} is not implemented")
    fits = ("gated" in update_rule, "delta" in update_rule) == (bool(decay), bool(beta))
    require(fits, f"decay and beta do not fit the {update_rule} rule")
    heads = v_num_heads or kv_num_heads
    v = split_heads(value, heads)
    q = _repeated(split_heads(query, q_num_heads), max(q_num_heads, heads))
    k = _repeated(split_heads(key, kv_num_heads), heads)
    batch, _, steps, width = k.shape
    require(q.shape[1] % heads == 0 and q.shape[2] == v.shape[2] == steps, "the inputs differ in shape")
    decay = decay and split_heads(decay, heads)
    beta = beta and split_heads(beta, beta.shape[-1])

    shape = (batch, heads, width, v.shape[3])
    require(q.shape[::3] == (batch, width), "the queries and keys differ in shape")
    state = copy(_newest(past_state, state_window, shape), Tensor.empty(shape, F32))
    state_type = (past_state or query).dtype
    states = _stacked([], steps if node.wants(2) else state_window, shape, state_type)
    kept = decay and elementwise("exp(g)", F32, g=decay)
    out = recur(q, k, v, kept, beta, state, states, scale or width**-0.5)
    return merge_heads(out), states if state_window else cast(state, state_type), states.move_axis(0, 1)


@op
@op_in(MICROSOFT)
def CausalConvWithState(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    past_state: Tensor | None = None,
    *,
    activation: str = "none",
    channels_last: int = 0,
    dilation: int = 1,
    ndim: int = 1,
    state_window: int = 0,
    **others: int,
) -> Results:
    if changed := [name for name, value in others.items() if value != _CUDA_ONLY_DEFAULTS.get(name)]:
        raise Unsupported(f"attribute {changed[0]} is not implemented")
    if activation not in ("none", "silu", "swish") or ndim != 1:
        raise Unsupported(f"activation {activation!r} over {ndim} axes is not implemented")
    require(x.rank == 3 or (channels_last and x.rank > 3), f"the input has rank {x.rank}")
    signal = x.reshape(*x.shape[:2], math.prod(x.shape[2:])).move_axis(2, 1) if channels_last else x
    batch, channels, length = signal.shape
    require(weight.rank == 3 and weight.shape[:2] == (channels, 1), f"the weight is {list(weight.shape)}")
    require(min(weight.shape[2], dilation) >= 1, "the kernel's size and the dilation must be at least 1")
    reach = (weight.shape[2] - 1) * dilation
    shape = (batch, reach, *x.shape[2:]) if channels_last else (batch, channels, reach)
    past = cast(_newest(past_state, state_window, shape), x.dtype)
    axis = 1 if channels_last else 2
    padded = concatenate([past, x], axis)
    samples = padded.reshape(batch, reach + length, channels).move_axis(2, 1) if channels_last else padded

    y = bias[:, None] if bias else full([], 0, F32)
    for tap in range(weight.shape[2]):
        shifted = samples[:, :, tap * dilation : tap * dilation + length]
        y = elementwise("y + w * x", F32, y=y, w=weight[:, :, tap], x=shifted)
    y = cast(y, x.dtype) if activation == "none" else elementwise("y * sigmoid(y)", x.dtype, y=y)
    y = y.move_axis(1, 2).reshape(*x.shape) if channels_last else y
    if not state_window:
        return y, padded.slice(axis, length, None)
    ends = range(max(length - state_window, 0) + 1, length + 1)
    return y, _stacked([padded.slice(axis, end, end + reach) for end in ends], state_window, shape, x.dtype)


def _repeated(x: Tensor, heads: int) -> Tensor:
    batch, given, steps, width = x.shape
    require(heads % given == 0, f"{given} heads cannot be shared among {heads}")
    return (
        x[:, :, None].expand(batch, given, heads // given, steps, width).reshape(batch, heads, steps, width)
    )


def _newest(past: Tensor | None, window: int, shape: tuple[int, ...]) -> Tensor:
    if not past:
        return full(shape, 0, F32)
    wanted = (window, *shape) if window else shape
    require(past.shape == wanted, f"the past state has shape {list(past.shape)}, not {list(wanted)}")
    return past[-1] if window else past


def _stacked(states: list[Tensor], slots: int, shape: tuple[int, ...], dtype: DType) -> Tensor:
    """The states fill the last slots, and the rest are zero."""
    out = copy(full((slots, *shape), 0, dtype))
    for slot, state in enumerate(states, slots - len(states)):
        copy(state, out[slot])
    return out
