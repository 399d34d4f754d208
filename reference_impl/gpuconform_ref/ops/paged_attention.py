"""Attention over a ragged batch whose cache lies in pages: over all of it, or over selected positions."""

from gpuconform_ref.dtypes import I32
from gpuconform_ref.errors import InvalidModel, Unsupported, require
from gpuconform_ref.kernels.gather import take
from gpuconform_ref.kernels.kv_cache import Cache, writable
from gpuconform_ref.kernels.kv_progress import Progress, ragged_progress
from gpuconform_ref.kernels.ragged import Requests
from gpuconform_ref.kernels.token_attention import Keys, attend_tokens
from gpuconform_ref.ops.attention_inputs import (
    Heads,
    auxiliary_pair,
    reach_of,
    rotation_of,
    selection,
    selects_with_window,
)
from gpuconform_ref.registry import MICROSOFT, Results, Unused, op_in
from gpuconform_ref.tensor import Tensor


@op_in(MICROSOFT)
def PagedAttention(
    query: Tensor,
    key: Tensor | None,
    value: Tensor | None,
    key_cache: Tensor,
    value_cache: Tensor | None,
    cumulative_sequence_length: Tensor,
    past_seqlens: Tensor,
    block_table: Tensor,
    cos_cache: Tensor | None = None,
    sin_cache: Tensor | None = None,
    slot_mapping: Tensor | None = None,
    head_sink: Tensor | None = None,
    q_norm_weight: Tensor | None = None,
    k_norm_weight: Tensor | None = None,
    k_scale: Tensor | None = None,
    v_scale: Tensor | None = None,
    attention_metadata: Tensor | None = None,  # Only hints.
    *,
    num_heads: int,
    kv_num_heads: int,
    do_rotary: int = 0,
    is_causal: int = 1,
    k_cache_dtype: Unused[str] = "",  # These two matter only for a cache of bytes, which is refused.
    v_cache_dtype: Unused[str] = "",
    k_quant_type: Unused[str] = "NONE",
    v_quant_type: Unused[str] = "NONE",
    kv_cache_layout: Unused[str] = "SEPARATE",  # The other has no cache of values, which is refused.
    local_window_size: int = -1,
    qk_norm_epsilon: float = 1e-6,
    rotary_interleaved: int = 0,
    rotary_offset: int = 0,
    scale: float = 0.0,
    softcap: float = 0.0,
) -> Results:
    cache = _paged(key_cache, value_cache, block_table, k_scale or v_scale)
    progress = _progress(query, cache, cumulative_sequence_length, past_seqlens, is_causal, local_window_size)
    rotation = rotation_of(do_rotary, cos_cache, sin_cache, rotary_interleaved, rotary_offset)
    heads = Heads.of(query, key, value, num_heads, kv_num_heads)
    heads = heads.normed(q_norm_weight, k_norm_weight, qk_norm_epsilon, qk_norm_epsilon)
    heads = heads.rotated(rotation, progress.positions)
    cache.write(heads.k, heads.v, slot_mapping or progress.slots)
    return _attended(heads.q, progress, [Keys(cache)], cache, query, scale, softcap, head_sink)


@op_in(MICROSOFT)
def SparsePagedAttention(
    query: Tensor,
    key: Tensor | None,
    value: Tensor | None,
    key_cache: Tensor,
    value_cache: Tensor,
    cumulative_sequence_length: Tensor,
    past_seqlens: Tensor,
    block_table: Tensor,
    slot_mapping: Tensor | None,
    selected_indices: Tensor,
    selected_counts: Tensor,
    auxiliary_key: Tensor | None = None,
    auxiliary_value: Tensor | None = None,
    auxiliary_lengths: Tensor | None = None,
    cos_cache: Tensor | None = None,
    sin_cache: Tensor | None = None,
    head_sink: Tensor | None = None,
    q_norm_weight: Tensor | None = None,
    k_norm_weight: Tensor | None = None,
    k_scale: Tensor | None = None,
    v_scale: Tensor | None = None,
    attention_metadata: Tensor | None = None,  # Only hints.
    *,
    num_heads: int,
    kv_num_heads: int,
    attention_mode: str = "selected_only",
    auxiliary_cache_layout: Unused[str] = "contiguous",  # The schema has no other.
    auxiliary_kv_shared: int = 0,
    do_rotary: int = 0,
    is_causal: int = 1,
    k_quant_type: Unused[str] = "NONE",
    v_quant_type: Unused[str] = "NONE",
    local_window_size: int = -1,
    qk_norm_epsilon: float = 1e-6,
    rotary_interleaved: int = 0,
    rotary_offset: int = 0,
    scale: float = 0.0,
    selected_kv_source: str = "main",
    softcap: float = 0.0,
) -> Results:
    has_window = selects_with_window(attention_mode, selected_kv_source)
    if has_window and selected_kv_source == "main":
        raise Unsupported("the schema does not say whether a position both local and selected counts twice")
    cache = _paged(key_cache, value_cache, block_table, k_scale or v_scale)
    progress = _progress(query, cache, cumulative_sequence_length, past_seqlens, is_causal, local_window_size)
    rotation = rotation_of(do_rotary, cos_cache, sin_cache, rotary_interleaved, rotary_offset)
    heads = Heads.of(query, key, value, num_heads, kv_num_heads)
    heads = heads.normed(q_norm_weight, k_norm_weight, qk_norm_epsilon, qk_norm_epsilon)
    heads = heads.rotated(rotation, progress.positions)
    cache.write(heads.k, heads.v, slot_mapping or progress.slots)
    if selected_kv_source == "main":
        source, ends = cache, progress.places[:, 3:]
    else:
        source = Cache.of(*auxiliary_pair(auxiliary_key, auxiliary_value, auxiliary_kv_shared))
        if not auxiliary_lengths or auxiliary_lengths.shape != past_seqlens.shape:
            raise InvalidModel("an auxiliary source needs auxiliary_lengths, one for each request")
        ends = take(auxiliary_lengths, progress.places[:, :1])
    sources = [*[Keys(cache)] * has_window, Keys(source, selection(selected_indices, selected_counts, ends))]
    return _attended(heads.q, progress, sources, cache, query, scale, softcap, head_sink)


def _paged(keys: Tensor, values: Tensor | None, pages: Tensor, scale: Tensor | None) -> Cache:
    if not values or scale or not keys.dtype.is_float:
        raise Unsupported("latent and quantised caches are not implemented")
    require(pages.rank == 2 and pages.dtype is I32, "block_table is not a matrix of int32")
    return Cache.of(writable(keys), writable(values), pages)


def _progress(
    query: Tensor, cache: Cache, bounds: Tensor, pasts: Tensor, is_causal: int, window: int
) -> Progress:
    require(query.rank == 2, f"the query has rank {query.rank}, not 2")
    requests, page = Requests.between(bounds, query.shape[0]), cache.keys.shape[1]
    require(page and cache.pages and cache.pages.shape[0] == requests.count, "block_table does not fit")
    return ragged_progress(requests, pasts, cache.pages, page, is_causal, reach_of(window))


def _attended(
    q: Tensor,
    progress: Progress,
    sources: list[Keys],
    cache: Cache,
    query: Tensor,
    scale: float,
    softcap: float,
    sink: Tensor | None,
) -> Results:
    y = attend_tokens(
        q, progress.places, sources, query.dtype, scale=scale or None, softcap=softcap, sink=sink
    )
    return y.reshape(q.shape[0], q.shape[1] * q.shape[2]), cache.keys, cache.values
