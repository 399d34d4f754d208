"""GroupQueryAttention: attention over a key-value cache that each batch entry fills at its own pace."""

from gpuconform_ref.dtypes import F32, I32
from gpuconform_ref.errors import require
from gpuconform_ref.kernels.attention import Visibility, attend, merge_heads, split_heads
from gpuconform_ref.kernels.elementwise import cast, elementwise, full
from gpuconform_ref.kernels.kv_cache import Encoding, Progress, update_cache
from gpuconform_ref.kernels.normalize import normalize
from gpuconform_ref.ops.rotary import angles_at, rotate
from gpuconform_ref.registry import MICROSOFT, Results, op_in
from gpuconform_ref.tensor import Tensor, ints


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
    for name, pair in {
        "key and value": (key, value),
        "past_key and past_value": (past_key, past_value),
        "q_norm_weight and k_norm_weight": (q_norm_weight, k_norm_weight),
    }.items():
        require(all(pair) or not any(pair), f"{name} go together")
    require(causal == 1 or (causal, local_window_size) == (0, -1), "causal must be 1, or 0 without a window")
    require(local_window_size == -1 or local_window_size > 0, f"local_window_size is {local_window_size}")
    require(qk_output in (0, 1, 2), f"qk_output is {qk_output}")
    require(total_sequence_length.size == 1, "total_sequence_length is not a scalar")
    (length,) = ints(total_sequence_length)
    q, k, v = _heads(query, key, value, num_heads, kv_num_heads)
    entries = _entries(q, k, ints(seqlens_k), query_seqlens, length)

    if q_norm_weight:
        q, k = (
            normalize(x, 3, weight, epsilon=epsilon or qk_norm_epsilon, centred=False, dtype=F32).y
            for x, weight, epsilon in ((q, q_norm_weight, q_norm_epsilon), (k, k_norm_weight, k_norm_epsilon))
        )
    if do_rotary:
        first_prompt = q.shape[2] == length and not query_seqlens
        positions = position_ids or _positions(entries, q.shape[2])
        if first_prompt and position_ids:
            positions = position_ids.reshape(position_ids.size)[:1]
        angles = [angles_at(cache, positions, q.shape[2]) for cache in (cos_cache, sin_cache) if cache]
        require(len(angles) == 2, "do_rotary needs cos_cache and sin_cache")
        q, k = (rotate(x, angles[0], angles[1], rotary_interleaved, F32) if x.size else x for x in (q, k))

    window = local_window_size if sliding_window_cache else None
    k_format = Encoding.of(past_key or query, k_quant_type, k_scale, kv_cache_bit_width)
    v_format = Encoding.of(past_value or query, v_quant_type, v_scale, kv_cache_bit_width)
    keys, present_key = update_cache(past_key, k, entries, length, window, k_format)
    values, present_value = update_cache(past_value, v, entries, length, window, v_format)

    starts, totals = [entry.first_query for entry in entries], [entry.total for entry in entries]
    result = attend(
        q,
        keys,
        values,
        Visibility(starts, totals, max(local_window_size - 1, -1), 0 if causal else -1),
        scale=scale or None,
        softcap=softcap,
        biases=[attention_bias and attention_bias[..., :length]],
        sink=head_sink or (full([1], 0, F32) if smooth_softmax == 1 else None),
    )
    stage = result.masked() if qk_output == 1 else result.weights
    shown = elementwise("select(x, 0.0, is_inf(x))", query.dtype, x=stage) if qk_output else None
    return cast(merge_heads(result.output), query.dtype), present_key, present_value, shown


def _heads(query: Tensor, key: Tensor | None, value: Tensor | None, heads: int, groups: int) -> list[Tensor]:
    if key and value:
        return [split_heads(query, heads), split_heads(key, groups), split_heads(value, groups)]
    packed = split_heads(query, heads + 2 * groups)
    return [packed[:, :heads], packed[:, heads : heads + groups], packed[:, heads + groups :]]


def _entries(q: Tensor, k: Tensor, last_keys: list[int], valid: Tensor | None, length: int) -> list[Progress]:
    """Without new keys, the cache is another layer's, and already holds the queries' positions."""
    batch, _, queries, _ = q.shape
    require(k.shape[0] == batch and k.shape[2] in (0, queries), "the queries and keys differ in number")
    totals = [last + 1 for last in last_keys]
    counts = ints(valid) if valid else [min(queries, total) for total in totals]
    require(len(totals) == len(counts) == batch, f"the sequence lengths are not for a batch of {batch}")
    require(all(0 < total <= length for total in totals), f"seqlens_k is outside [0, {length})")
    pairs = list(zip(counts, totals, strict=True))
    require(all(0 <= count <= min(queries, total) for count, total in pairs), "query_seqlens is out of range")
    return [Progress(total - count, total - min(count, k.shape[2]), total) for count, total in pairs]


def _positions(entries: list[Progress], queries: int) -> Tensor:
    """Padding stays at the last position, which the rotary caches are sure to hold."""
    rows = [[min(entry.first_query + n, entry.total - 1) for n in range(queries)] for entry in entries]
    return Tensor.of(rows, I32).reshape(len(entries), queries)
