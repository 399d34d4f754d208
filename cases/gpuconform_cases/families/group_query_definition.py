"""What GroupQueryAttention means, in numpy."""

from typing import Any

import numpy as np

from gpuconform_cases.case import Array
from gpuconform_cases.definitions import defines
from gpuconform_cases.families.attention_math import mix, rotate, scores, softmax, split_heads
from gpuconform_cases.graph import MS


@defines(MS + "GroupQueryAttention")
def group_query(
    query: Array,
    key: Array | None,
    value: Array | None,
    past_key: Array | None,
    past_value: Array | None,
    seqlens_k: Array,
    total_sequence_length: Array,
    cos_cache: Array | None = None,
    sin_cache: Array | None = None,
    position_ids: Array | None = None,
    attention_bias: Array | None = None,
    head_sink: Array | None = None,
    k_scale: Array | None = None,
    v_scale: Array | None = None,
    q_norm_weight: Array | None = None,
    k_norm_weight: Array | None = None,
    query_seqlens: Array | None = None,
    *,
    num_heads: int,
    kv_num_heads: int,
    **options: Any,
) -> list[Array | None]:
    if options.get("kv_cache_bit_width") or options.get("sliding_window_cache"):
        raise NotImplementedError("only full-length caches of floats are defined")
    if key is None or value is None:
        q, k, v = np.split(
            split_heads(query, num_heads + 2 * kv_num_heads), [num_heads, -kv_num_heads], axis=1
        )
    else:
        q, k, v = (
            split_heads(query, num_heads),
            split_heads(key, kv_num_heads),
            split_heads(value, kv_num_heads),
        )
    totals, length, steps = seqlens_k + 1, total_sequence_length.item(), np.arange(q.shape[2])
    counts = np.minimum(totals, len(steps)) if query_seqlens is None else query_seqlens
    at = np.minimum((totals - counts)[:, None] + steps, totals[:, None] - 1)
    if q_norm_weight is not None and k_norm_weight is not None:
        shared = options.get("qk_norm_epsilon", 1e-6)
        q = _normalized(q, q_norm_weight, options.get("q_norm_epsilon", shared))
        k = _normalized(k, k_norm_weight, options.get("k_norm_epsilon", shared))
    if options.get("do_rotary"):
        if cos_cache is None or sin_cache is None:
            raise ValueError("do_rotary needs cos_cache and sin_cache")
        turns = at if position_ids is None else position_ids
        interleaved = options.get("rotary_interleaved", 0)
        q, k = (rotate(y, cos_cache[turns], sin_cache[turns], interleaved) if y.size else y for y in (q, k))
    keys = _appended(past_key, k, totals, counts, length)
    values = _appended(past_value, v, totals, counts, length)

    raw = scores(q, keys[:, :, :length], options.get("scale", 0))
    if cap := options.get("softcap"):
        raw = cap * np.tanh(raw / cap)
    behind, window = at[:, None, :, None] - np.arange(length), options.get("local_window_size", -1)
    seen = (np.arange(length) < totals[:, None, None, None]) & (
        (behind >= 0) | (not options.get("causal", 1))
    )
    seen &= (behind < window) | (window < 0)
    raw = raw + (0 if attention_bias is None else attention_bias)
    default_sink = 0 if options.get("smooth_softmax") == 1 else -np.inf
    sink = default_sink if head_sink is None else head_sink[:, None, None]
    weights = softmax(np.where(seen, raw, -np.inf), sink)
    shown = [None, np.where(seen, raw, 0), weights][options.get("qk_output", 0)]
    return [mix(weights, values[:, :, :length]), keys, values, shown]


def _normalized(heads: Array, weight: Array, epsilon: float) -> Array:
    return np.asarray(heads * weight / np.sqrt(np.mean(heads**2, -1, keepdims=True) + epsilon))


def _appended(past: Array | None, new: Array, totals: Array, counts: Array, length: int) -> Array:
    past = new[:, :, :0] if past is None else past
    present = np.zeros((*new.shape[:2], max(length, past.shape[2]), new.shape[3]))
    for row, (total, count) in enumerate(zip(totals, np.minimum(counts, new.shape[2]), strict=True)):
        present[row, :, :total] = np.concatenate([past[row, :, : total - count], new[row, :, :count]], 1)
    return present
