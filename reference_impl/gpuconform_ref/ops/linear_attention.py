"""Attention through a recurrent state, over a dense or a ragged batch."""

import math

from gpuconform_ref.dtypes import F32, DType
from gpuconform_ref.errors import InvalidModel, Unsupported, require
from gpuconform_ref.kernels.attention import token_heads
from gpuconform_ref.kernels.elementwise import cast, concatenate, copy, elementwise, full
from gpuconform_ref.kernels.normalize import normalize
from gpuconform_ref.kernels.ragged import Requests, check_capture, while_active
from gpuconform_ref.kernels.recurrence import recur
from gpuconform_ref.registry import MICROSOFT, Node, Results, Unused, op, op_in
from gpuconform_ref.tensor import Shape, Tensor

_SOFTPLUS_DECAY = "-exp(a_log) * softplus(g + bias)"
_BOUNDED_DECAY = "lowest * sigmoid(exp(a_log) * (g + bias))"
_DECAYS = {
    "softplus": _SOFTPLUS_DECAY,
    "qwen": _SOFTPLUS_DECAY,
    "sigmoid": _BOUNDED_DECAY,
    "kda": _BOUNDED_DECAY,
}
# The schema does not give what is added to a vector's squared length. This is the CPU provider's.
_UNIT_EPSILON = 1e-12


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
    _check_rule(update_rule, decay, beta)
    require(query.rank == 3, f"the query has rank {query.rank}, not 3")
    (batch, steps, _), heads = query.shape, v_num_heads or kv_num_heads
    qkv = token_heads(query, q_num_heads), token_heads(key, kv_num_heads), token_heads(value, heads)
    shape = (batch, heads, qkv[1].shape[2], qkv[2].shape[2])
    state_type = (past_state or query).dtype
    state = copy(newest_state(past_state, state_window, shape, F32), Tensor.empty(shape, F32))
    states = zero_states(steps if node.wants(2) else state_window, shape, state_type)
    kept = decay and elementwise("exp(g)", F32, g=token_heads(decay, heads))
    rate = beta and token_heads(beta, 1)[:, 0]
    requests, gain = Requests.even(batch, steps), scale or shape[2] ** -0.5
    out = recur(qkv, requests, kept, rate, state, gain, query.dtype, history=states)
    out = out.reshape(batch, steps, math.prod(out.shape[1:]))
    return out, states if state_window else cast(state, state_type), states.move_axis(0, 1)


@op_in(MICROSOFT)
def GatedDeltaNet(
    query: Tensor,
    key: Tensor | None = None,
    value: Tensor | None = None,
    cu_seqlens: Tensor | None = None,
    decay: Tensor | None = None,
    beta: Tensor | None = None,
    initial_state: Tensor | None = None,
    a_log: Tensor | None = None,
    dt_bias: Tensor | None = None,
    capture_count: Tensor | None = None,
    state_update_active: Tensor | None = None,
    *,
    beta_activation: str = "none",
    chunk_size: Unused[int] = 64,
    gate_activation: str = "none",
    gate_lower_bound: float = -5.0,
    qk_l2_norm: int = 0,
    scale: float = 0.0,
    state_update_capacity: int = 0,
    update_rule: str = "gated_delta",
) -> Results:
    _check_rule(update_rule, decay, beta)
    check_capture(state_update_capacity, capture_count)
    if beta_activation not in ("none", "sigmoid") or gate_activation not in ("none", *_DECAYS):
        raise Unsupported(f"activations {gate_activation!r} and {beta_activation!r} are not implemented")
    parts = (query, key, value) if key and value else _unpacked(query, initial_state)
    require(all(x.rank in (3, 4) for x in parts), "the queries, keys and values need rank 3 or 4")
    leading = parts[0].shape[:-2]
    q, k, v = (x.reshape(math.prod(leading), *x.shape[-2:]) for x in parts)
    (tokens, heads, columns), rows = v.shape, k.shape[2]
    if cu_seqlens:
        requests = Requests.between(cu_seqlens, tokens)
    else:
        require(
            initial_state or len(leading) == 2, "without cu_seqlens, initial_state must give the batch size"
        )
        requests = Requests(initial_state.shape[0] if initial_state else leading[0], tokens)
        require(
            not tokens % max(requests.count, 1), f"{tokens} tokens are not {requests.count} even requests"
        )

    if qk_l2_norm:
        q, k = _unit(q), _unit(k)
    if decay:
        decay = decay.reshape(tokens, heads, math.prod(decay.shape[len(leading) + 1 :]))
    kept = decay and _kept(decay, gate_activation, a_log, dt_bias, gate_lower_bound)
    if beta and beta_activation == "sigmoid":
        beta = elementwise("sigmoid(x)", F32, x=beta)
    past = newest_state(initial_state, 0, (requests.count, heads, columns, rows), F32).move_axis(2, 3)
    state = copy(past, Tensor.empty(past.shape, F32))
    updates = copy(v, Tensor.empty(v.shape, F32)) if capture_count else v
    rate, gain = beta and beta.reshape(tokens, heads), scale or rows**-0.5
    out = recur(
        (q, k, updates), requests, kept, rate, state, gain, query.dtype, keeps_updates=updates is not v
    )

    limit = while_active(capture_count, state_update_active)
    factors = (kept or full((tokens, heads), 1, F32), k, updates) if limit else ()
    runs = (requests.run(cast(x, F32), 0, state_update_capacity, limit=limit) for x in factors)
    capsule = [Tensor.empty((requests.count, 0), F32), *(x.reshape(x.shape[0], -1) for x in runs)]
    return out.reshape(*leading, *out.shape[1:]), state.move_axis(2, 3), concatenate(capsule, 1)


def newest_state(past: Tensor | None, window: int, shape: Shape, dtype: DType) -> Tensor:
    """The last of a window of states, or zeros of `dtype` if there is no past."""
    if not past:
        return full(shape, 0, dtype)
    wanted = (window, *shape) if window else shape
    require(past.shape == wanted, f"the past state has shape {list(past.shape)}, not {list(wanted)}")
    return past[-1] if window else past


def zero_states(count: int, shape: Shape, dtype: DType) -> Tensor:
    return copy(full((count, *shape), 0, dtype))


def _check_rule(rule: str, decay: Tensor | None, beta: Tensor | None) -> None:
    if rule not in ("linear", "gated", "delta", "gated_delta"):
        raise Unsupported(f"update_rule {rule!r} is not implemented")
    fits = ("gated" in rule, "delta" in rule) == (bool(decay), bool(beta))
    require(fits, f"decay and beta do not fit the {rule} rule")


def _unpacked(qkv: Tensor, state: Tensor | None) -> tuple[Tensor, Tensor, Tensor]:
    if not state or state.rank != 4 or not qkv.rank:
        raise InvalidModel("packed queries, keys and values need an initial state to give their sizes")
    (*leading, total), (_, heads, columns, rows) = qkv.shape, state.shape
    split = total - heads * columns
    both = qkv[..., :split].reshape(*leading, 2, split // max(2 * rows, 1), rows)
    return both[..., 0, :, :], both[..., 1, :, :], qkv[..., split:].reshape(*leading, heads, columns)


def _unit(x: Tensor) -> Tensor:
    """Each vector scaled to a length of 1, which is a mean square of 1 / width."""
    width = max(x.shape[2], 1)
    shrink = full([], width**-0.5, F32)
    return normalize(x, 2, shrink, epsilon=_UNIT_EPSILON / width, centred=False, dtype=F32).y


def _kept(decay: Tensor, activation: str, a_log: Tensor | None, bias: Tensor | None, lowest: float) -> Tensor:
    """The share of the state that each step keeps."""
    if activation == "none":
        return elementwise("exp(g)", F32, g=decay)
    if not a_log or not bias:
        raise InvalidModel(f"gate_activation {activation!r} needs a_log and dt_bias")
    a_log, bias = (x.reshape(decay.shape[1], -1) for x in (a_log, bias))
    return elementwise(f"exp({_DECAYS[activation]})", F32, g=decay, a_log=a_log, bias=bias, lowest=lowest)
