"""Attention over a contiguous key-value cache that each batch entry fills at its own pace."""

from gpuconform_ref.dtypes import BF16, I32
from gpuconform_ref.errors import Unsupported, require
from gpuconform_ref.kernels.attention import attend, merge_heads
from gpuconform_ref.kernels.elementwise import cast, elementwise, full
from gpuconform_ref.kernels.kv_cache import Cache, Encoding, update_cache, writable
from gpuconform_ref.kernels.kv_progress import Step, dense_progress
from gpuconform_ref.kernels.token_attention import Keys, attend_tokens
from gpuconform_ref.ops.attention_inputs import (
    Heads,
    auxiliary_pair,
    reach_of,
    require_together,
    rotation_of,
    selection,
    selects_with_window,
    sink_of,
)
from gpuconform_ref.registry import MICROSOFT, Results, op_in
from gpuconform_ref.tensor import Tensor, ints

# With more queries, a tiled product gains more by sharing their keys than it loses on further dispatches.
_MOST_QUERIES_IN_DECODING = 2


@op_in(MICROSOFT)
def GroupQueryAttention(
    query: Tensor,
    key: Tensor | None,
    value: Tensor | None,
    past_key: Tensor | None,
    past_value: Tensor | None,
    seqlens_k: Tensor,
    total_sequence_length: Tensor,
    cos_cache: Tensor | None = None,
    sin_cache: Tensor | None = None,
    position_ids: Tensor | None = None,
    attention_bias: Tensor | None = None,
    head_sink: Tensor | None = None,
    k_scale: Tensor | None = None,
    v_scale: Tensor | None = None,
    q_norm_weight: Tensor | None = None,
    k_norm_weight: Tensor | None = None,
    query_seqlens: Tensor | None = None,
    *,
    num_heads: int,
    kv_num_heads: int,
    causal: int = 1,
    do_rotary: int = 0,
    k_norm_epsilon: float | None = None,
    k_quant_type: str = "NONE",
    kv_cache_bit_width: int = 0,
    local_window_size: int = -1,
    q_norm_epsilon: float | None = None,
    qk_norm_epsilon: float = 1e-6,
    qk_output: int = 0,
    rotary_interleaved: int = 0,
    scale: float = 0.0,
    sliding_window_cache: int = 0,
    smooth_softmax: int = -1,
    softcap: float = 0.0,
    v_quant_type: str = "NONE",
) -> Results:
    require(causal == 1 or (causal, local_window_size) == (0, -1), "causal must be 1, or 0 without a window")
    require(qk_output in (0, 1, 2), f"qk_output is {qk_output}")
    heads = Heads.of(query, key, value, num_heads, kv_num_heads)
    k_format = Encoding.of(past_key or query, k_quant_type, k_scale, kv_cache_bit_width)
    v_format = Encoding.of(past_value or query, v_quant_type, v_scale, kv_cache_bit_width)
    is_plain = not (attention_bias or qk_output or sliding_window_cache or k_format.scale or v_format.scale)
    is_decoding = is_plain and query.shape[1] <= _MOST_QUERIES_IN_DECODING and heads.k.shape == heads.v.shape
    step = _step(query, key, past_key, past_value, total_sequence_length, is_decoding)
    step = step._replace(is_causal=causal, reach=reach_of(local_window_size))
    if sliding_window_cache:
        require(0 < step.reach <= step.capacity, "a windowed cache must hold its window")
        step = step._replace(window=step.reach)
    progress, marks = dense_progress(seqlens_k, total_sequence_length, query_seqlens, step)

    tokens = step.requests, step.queries
    positions, origin = progress.positions.reshape(*tokens), (0, 0)
    if do_rotary and position_ids:
        is_first_prompt = not query_seqlens and ints(total_sequence_length) == [step.queries]
        if is_first_prompt or position_ids.size == 1:
            position_ids, origin = position_ids.reshape(position_ids.size)[:1], (0, 1)
        positions = position_ids.expand(*tokens)
    epsilons = q_norm_epsilon or qk_norm_epsilon, k_norm_epsilon or qk_norm_epsilon
    heads = heads.normed(q_norm_weight, k_norm_weight, *epsilons)
    heads = heads.rotated(rotation_of(do_rotary, cos_cache, sin_cache, rotary_interleaved), positions, origin)

    sink = sink_of(head_sink, smooth_softmax)
    if is_decoding:
        cache = _appended(past_key, past_value, heads, step, progress.slots, marks, query)
        y = attend_tokens(
            heads.q,
            progress.places,
            [Keys(cache)],
            query.dtype,
            scale=scale or None,
            softcap=softcap,
            sink=sink,
        )
        return _merged(y, step), *_presents(cache)

    (keys, present_key), (values, present_value) = (
        update_cache(
            past, _by_head(new, step, step.new_keys), marks, step.length, bool(step.window), encoding
        )
        for past, new, encoding in ((past_key, heads.k, k_format), (past_value, heads.v, v_format))
    )
    result = attend(
        _by_head(heads.q, step, step.queries),
        keys,
        values,
        progress.places.reshape(step.requests, 1, step.queries, 4)[..., 2:],
        scale=scale or None,
        softcap=softcap,
        biases=[attention_bias and attention_bias[..., : step.length]],
        sink=sink,
    )
    stage = result.masked() if qk_output == 1 else result.weights
    shown = elementwise("select(x, 0.0, is_inf(x))", query.dtype, x=stage) if qk_output else None
    return cast(merge_heads(result.output), query.dtype), present_key, present_value, shown


@op_in(MICROSOFT)
def DynamicSparseAttention(
    query: Tensor,
    key: Tensor | None,
    value: Tensor | None,
    past_key: Tensor | None,
    past_value: Tensor | None,
    auxiliary_key: Tensor | None,
    auxiliary_value: Tensor | None,
    selected_indices: Tensor,
    selected_counts: Tensor,
    seqlens_k: Tensor,
    total_sequence_length: Tensor,
    cos_cache: Tensor | None = None,
    sin_cache: Tensor | None = None,
    position_ids: Tensor | None = None,
    q_norm_weight: Tensor | None = None,
    k_norm_weight: Tensor | None = None,
    head_sink: Tensor | None = None,
    *,
    num_heads: int,
    kv_num_heads: int,
    attention_mode: str = "selected_only",
    auxiliary_kv_shared: int = 0,
    do_rotary: int = 0,
    is_causal: int = 1,
    local_window_size: int = -1,
    output_bf16: int = 0,
    qk_norm_epsilon: float = 1e-6,
    rotary_interleaved: int = 0,
    rotary_offset: int = 0,
    scale: float = 0.0,
    selected_kv_source: str = "main",
    smooth_softmax: int = 0,
) -> Results:
    if past_key and not past_key.dtype.is_float:
        raise Unsupported(f"a cache of {past_key.dtype} is not implemented")
    has_window = selects_with_window(attention_mode, selected_kv_source)
    fits = (
        (selected_kv_source == "auxiliary" and local_window_size > 0)
        if has_window
        else selected_kv_source == "main"
    )
    require(fits and is_causal == 1, f"{attention_mode} does not go with this source, window or is_causal")
    heads = Heads.of(query, key, value, num_heads, kv_num_heads)
    step = _step(query, key, past_key, past_value, total_sequence_length, is_decoding=True)
    step = step._replace(reach=reach_of(local_window_size))
    progress, marks = dense_progress(seqlens_k, total_sequence_length, None, step)

    rotation = rotation_of(do_rotary, cos_cache, sin_cache, rotary_interleaved, rotary_offset)
    positions = (position_ids or progress.positions).reshape(step.requests, step.queries)
    heads = heads.normed(q_norm_weight, k_norm_weight, qk_norm_epsilon, qk_norm_epsilon)
    heads = heads.rotated(rotation, positions)
    cache = _appended(past_key, past_value, heads, step, progress.slots, marks, query)
    if has_window:
        auxiliary = Cache.of(
            *auxiliary_pair(auxiliary_key, auxiliary_value, auxiliary_kv_shared), head_axis=1
        )
        selected = selection(selected_indices, selected_counts, full([], auxiliary.positions, I32))
        sources = [Keys(cache), Keys(auxiliary, selected)]
    else:
        sources = [Keys(cache, selection(selected_indices, selected_counts, progress.places[:, 3:]))]
    dtype, sink = BF16 if output_bf16 else query.dtype, sink_of(head_sink, smooth_softmax)
    y = attend_tokens(heads.q, progress.places, sources, dtype, scale=scale or None, sink=sink)
    return _merged(y, step), *_presents(cache)


def _step(
    query: Tensor,
    key: Tensor | None,
    past_key: Tensor | None,
    past_value: Tensor | None,
    total_length: Tensor,
    is_decoding: bool,
) -> Step:
    require_together("past_key and past_value", past_key, past_value)
    require(all(x.rank == 3 for x in (query, key) if x), "the queries and keys need rank 3")
    require(all(x.rank == 4 for x in (past_key, past_value) if x), "the caches need rank 4")
    require(total_length.size == 1, "total_sequence_length is not a scalar")
    (batch, queries, _), capacity = query.shape, past_key.shape[2] if past_key else 0
    require(
        not key or key.shape[:2] in ((batch, 0), (batch, queries)), "the queries and keys differ in number"
    )
    # Within a cache's capacity the length sets no shape, so one plan serves every step of a decoder.
    length = capacity if is_decoding and total_length.peek().item() <= capacity else ints(total_length)[0]
    return Step(batch, queries, (key or query).shape[1], capacity, length, is_causal=1, reach=0)


def _appended(
    past_key: Tensor | None,
    past_value: Tensor | None,
    heads: Heads,
    step: Step,
    slots: Tensor,
    marks: Tensor,
    query: Tensor,
) -> Cache:
    """The float caches after the step. Where they have room, the other rows stay as they were."""
    if past_key and past_value and step.new_keys and step.length <= step.capacity:
        cache = Cache.of(writable(past_key), writable(past_value), head_axis=1)
        require(cache.keys.shape[0] == step.requests, f"the caches are not for a batch of {step.requests}")
        cache.write(heads.k, heads.v, slots)
        return cache
    keys, values = (
        update_cache(
            past,
            _by_head(new, step, step.new_keys),
            marks,
            step.length,
            False,
            Encoding((past or query).dtype),
        )[1]
        for past, new in ((past_key, heads.k), (past_value, heads.v))
    )
    return Cache.of(keys, values, head_axis=1)


def _by_head(x: Tensor, step: Step, count: int) -> Tensor:
    """From [tokens, heads, width] to [batch, heads, count, width]."""
    return x.reshape(step.requests, count, *x.shape[1:]).move_axis(2, 1)


def _merged(y: Tensor, step: Step) -> Tensor:
    return y.reshape(step.requests, step.queries, y.shape[1] * y.shape[2])


def _presents(cache: Cache) -> tuple[Tensor, Tensor]:
    return cache.keys.move_axis(2, 1), cache.values.move_axis(2, 1)
