"""What GroupQueryAttention means, in numpy."""

from typing import Any

import numpy as np

from gpuconform_cases.case import Array
from gpuconform_cases.definitions import defines
from gpuconform_cases.families.attention_math import mix, rotate, scores, softmax, split_heads
from gpuconform_cases.graph import MS


@defines(MS + "GroupQueryAttention")
def _group_query(
    *given: Array | None, num_heads: int, kv_num_heads: int, **options: Any
) -> list[Array | None]:
    """`x` holds the inputs that are given, by their position in the schema."""
    x = {place: value for place, value in enumerate(given) if value is not None}
    if options.get("kv_cache_bit_width") or options.get("sliding_window_cache"):
        raise NotImplementedError("only full-length caches of floats are defined")
    if 1 in x:
        q, k, v = (
            split_heads(x[0], num_heads),
            split_heads(x[1], kv_num_heads),
            split_heads(x[2], kv_num_heads),
        )
    else:
        q, k, v = np.split(
            split_heads(x[0], num_heads + 2 * kv_num_heads), [num_heads, -kv_num_heads], axis=1
        )
    totals, length, steps = x[5] + 1, x[6].item(), np.arange(q.shape[2])
    counts = x.get(16, np.minimum(totals, len(steps)))
    at = np.minimum((totals - counts)[:, None] + steps, totals[:, None] - 1)
    if 14 in x:
        shared = options.get("qk_norm_epsilon", 1e-6)
        q = q * x[14] / np.sqrt(np.mean(q**2, -1, keepdims=True) + options.get("q_norm_epsilon", shared))
        k = k * x[15] / np.sqrt(np.mean(k**2, -1, keepdims=True) + options.get("k_norm_epsilon", shared))
    if options.get("do_rotary"):
        turns, interleaved = x.get(9, at), options.get("rotary_interleaved", 0)
        q, k = (rotate(y, x[7][turns], x[8][turns], interleaved) if y.size else y for y in (q, k))
    keys, values = (_appended(x.get(place), new, totals, counts, length) for place, new in ((3, k), (4, v)))

    raw = scores(q, keys[:, :, :length], options.get("scale", 0))
    if cap := options.get("softcap"):
        raw = cap * np.tanh(raw / cap)
    behind, window = at[:, None, :, None] - np.arange(length), options.get("local_window_size", -1)
    seen = (np.arange(length) < totals[:, None, None, None]) & (
        (behind >= 0) | (not options.get("causal", 1))
    )
    seen &= (behind < window) | (window < 0)
    raw = raw + x.get(10, 0)
    sink = x[11][:, None, None] if 11 in x else 0 if options.get("smooth_softmax") else -np.inf
    weights = softmax(np.where(seen, raw, -np.inf), sink)
    shown = [None, np.where(seen, raw, 0), weights][options.get("qk_output", 0)]
    return [mix(weights, values[:, :, :length]), keys, values, shown]


def _appended(past: Array | None, new: Array, totals: Array, counts: Array, length: int) -> Array:
    past = new[:, :, :0] if past is None else past
    present = np.zeros((*new.shape[:2], max(length, past.shape[2]), new.shape[3]))
    for row, (total, count) in enumerate(zip(totals, np.minimum(counts, new.shape[2]), strict=True)):
        present[row, :, :total] = np.concatenate([past[row, :, : total - count], new[row, :, :count]], 1)
    return present
