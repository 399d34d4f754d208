"""The standard Attention, and com.microsoft's Attention and MultiHeadAttention."""

import itertools
from collections.abc import Sequence

from gpuconform_ref.dtypes import BOOL, F32, I32
from gpuconform_ref.errors import Unsupported, require
from gpuconform_ref.kernels.attention import Attended, Visibility, attend, merge_heads, split_heads
from gpuconform_ref.kernels.elementwise import cast, concatenate, copy, elementwise, full
from gpuconform_ref.kernels.gather import gather_elements
from gpuconform_ref.kernels.matmul import matmul
from gpuconform_ref.registry import MICROSOFT, Node, Results, Unused, op, op_in
from gpuconform_ref.tensor import Tensor, ints


@op
def Attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    attn_mask: Tensor | None = None,
    past_key: Tensor | None = None,
    past_value: Tensor | None = None,
    nonpad_kv_seqlen: Tensor | None = None,
    *,
    node: Node,
    is_causal: int = 0,
    kv_num_heads: int = 0,
    left_window_size: int = -1,
    q_num_heads: int = 0,
    qk_matmul_output_mode: int = 0,
    right_window_size: int = -1,
    scale: float | None = None,
    softcap: float = 0.0,
    softmax_precision: Unused[int | None] = None,
) -> Results:
    """The softmax is in f32, whatever `softmax_precision` asks for."""
    require(min(left_window_size, right_window_size) >= -1, "a window size is below -1")
    require(0 <= qk_matmul_output_mode <= 3, f"qk_matmul_output_mode is {qk_matmul_output_mode}")
    require(not (past_key and nonpad_kv_seqlen), "nonpad_kv_seqlen excludes a past")
    flat = q.rank == 3
    if flat:
        q, k, v = split_heads(q, q_num_heads), split_heads(k, kv_num_heads), split_heads(v, kv_num_heads)
    k, v, past = _appended(past_key, past_value, k, v)
    visibility = Visibility([past], left=left_window_size, right=0 if is_causal else right_window_size)
    if nonpad_kv_seqlen:
        counts = ints(nonpad_kv_seqlen)
        require(all(0 <= count <= k.shape[2] for count in counts), "nonpad_kv_seqlen is out of range")
        visibility = visibility._replace(starts=[count - q.shape[2] for count in counts], counts=counts)
    biases = [_additive(attn_mask, k.shape[2])] if attn_mask else []
    result = attend(
        q, k, v, visibility, scale=scale, softcap=softcap, biases=biases, scores_hidden_keys=node.wants(3)
    )
    output = merge_heads(result.output) if flat else result.output
    if not node.wants(3):
        return output, k, v
    stages = result.scaled, result.capped, result.masked(), result.weights
    return output, k, v, cast(stages[qk_matmul_output_mode], q.dtype)


@op_in(MICROSOFT)
def MultiHeadAttention(
    query: Tensor,
    key: Tensor | None = None,
    value: Tensor | None = None,
    bias: Tensor | None = None,
    key_padding_mask: Tensor | None = None,
    attention_bias: Tensor | None = None,
    past_key: Tensor | None = None,
    past_value: Tensor | None = None,
    past_sequence_length: Tensor | None = None,
    cache_indirection: Tensor | None = None,
    *,
    node: Node,
    num_heads: int,
    mask_filter_value: float = -10000.0,
    scale: float = 0.0,
    unidirectional: int = 0,
) -> Results:
    q, k, v = _unpacked(query, key, value, num_heads)
    if bias:
        biases = _projections(bias[None, None], [num_heads * x.shape[3] for x in (q, k, v)], num_heads)
        biased = [elementwise("x + b", F32, x=x, b=b) for x, b in zip((q, k, v), biases, strict=True)]
        # Keys and values that are already split into heads come from a cache, which had its bias.
        q, k, v = (biased[0], k, v) if key and key.rank == 4 else biased
    k, v, past = _appended(past_key, past_value, k, v, past_sequence_length)
    present = [
        cast(_in_buffer(x, buffer) if buffer and past_sequence_length else x, query.dtype)
        for x, buffer in ((k, past_key), (v, past_value))
    ]
    if cache_indirection:
        k, v = (_from_beams(x, cache_indirection, past) for x in (k, v))
    result = _attend_padded(
        (q, k, v), past, key_padding_mask, attention_bias, mask_filter_value, scale, unidirectional
    )
    logits = cast(result.masked(), query.dtype) if node.wants(3) else None
    return cast(merge_heads(result.output), query.dtype), *present, logits


@op_in(MICROSOFT, "Attention")
def ProjectedAttention(
    x: Tensor,
    weights: Tensor,
    bias: Tensor | None = None,
    mask_index: Tensor | None = None,
    past: Tensor | None = None,
    attention_bias: Tensor | None = None,
    past_sequence_length: Tensor | None = None,
    *,
    node: Node,
    num_heads: int,
    do_rotary: int = 0,
    mask_filter_value: float = -10000.0,
    past_present_share_buffer: int = 0,
    qkv_hidden_sizes: Sequence[int] = (),
    rotary_embedding_dim: Unused[int] = 0,
    scale: float = 0.0,
    unidirectional: int = 0,
) -> Results:
    if do_rotary:
        raise Unsupported("do_rotary is not implemented: the schema does not give its frequencies")
    require(x.rank == 3 and weights.rank == 2, "the input must have rank 3, and the weights rank 2")
    require(not past or past.shape[:1] == (2,), "past does not hold keys and values")
    require(not past_present_share_buffer or past_sequence_length, "a shared buffer needs the past's length")
    projected = matmul(x, weights, F32)
    if bias:
        projected = elementwise("x + bias", x=projected, bias=bias)
    q, k, v = _projections(projected, qkv_hidden_sizes or [weights.shape[1] // 3] * 3, num_heads)
    used = past_sequence_length if past_present_share_buffer else None
    k, v, start = _appended(past and past[0], past and past[1], k, v, used)
    result = _attend_padded(
        (q, k, v), start, mask_index, attention_bias, mask_filter_value, scale, unidirectional
    )
    output = cast(merge_heads(result.output), x.dtype)
    if not node.wants(1):
        return output
    present = cast(concatenate([k[None], v[None]], 0), x.dtype)
    return output, _in_buffer(present, past) if past and used else present


def _appended(
    past_key: Tensor | None, past_value: Tensor | None, k: Tensor, v: Tensor, used: Tensor | None = None
) -> tuple[Tensor, Tensor, int]:
    """The keys and values after their past, and its length. `used` is how much of a buffer is the past."""
    if not past_key or not past_value:
        require(past_key is past_value, "past keys and past values go together")
        return k, v, 0
    require(past_key.rank == 4 and past_key.shape[:3] == past_value.shape[:3], "the pasts differ in shape")
    length = ints(used)[0] if used else past_key.shape[2]
    require(0 <= length <= past_key.shape[2], f"a past of {length} does not fit its buffer")
    k = concatenate([cast(past_key[:, :, :length], k.dtype), k], 2)
    v = concatenate([cast(past_value[:, :, :length], v.dtype), v], 2)
    return k, v, length


def _in_buffer(present: Tensor, buffer: Tensor) -> Tensor:
    out = copy(buffer)
    copy(present, out[..., : present.shape[-2], :])
    return out


def _from_beams(x: Tensor, beams: Tensor, past: int) -> Tensor:
    """`beams` is [batch, beam, position], and names the beam that holds each position of the past."""
    require(beams.rank == 3, f"cache_indirection has rank {beams.rank}, not 3")
    earlier = x[:, :, :past].reshape(*beams.shape[:2], x.shape[1], past, x.shape[3])
    chosen = gather_elements(earlier, beams[:, :, None, :past, None].expand(*earlier.shape), 1)
    return concatenate([chosen.reshape(x.shape[0], *chosen.shape[2:]), x[:, :, past:]], 2)


def _additive(mask: Tensor, keys: int) -> Tensor:
    """A mask as a bias. Keys beyond its end are hidden."""
    if mask.dtype is BOOL:
        mask = elementwise("select(-infinity(), 0.0, keep)", F32, keep=mask)
    elif mask.dtype.numpy.kind != "f":
        mask = cast(mask, F32)
    if not mask.rank or mask.shape[-1] >= keys:
        return mask
    return concatenate([mask, full((*mask.shape[:-1], keys - mask.shape[-1]), -float("inf"), mask.dtype)], -1)


def _unpacked(query: Tensor, key: Tensor | None, value: Tensor | None, heads: int) -> list[Tensor]:
    if key and value:
        return [
            split_heads(query, heads),
            *(x if x.rank == 4 else split_heads(x, heads) for x in (key, value)),
        ]
    packed, count = (key, 2) if key else (query, 3)
    fits = not value and packed.rank == 5 and packed.shape[2:4] == (heads, count)
    require(fits, f"shape {list(packed.shape)} does not pack {count} tensors of {heads} heads")
    parts = [packed[:, :, :, part].move_axis(2, 1) for part in range(count)]
    return [split_heads(query, heads), *parts] if key else parts


def _projections(x: Tensor, widths: Sequence[int], heads: int) -> list[Tensor]:
    require(len(widths) == 3 and sum(widths) == x.shape[-1], f"{x.shape[-1]} columns are not {list(widths)}")
    edges = itertools.accumulate(widths, initial=0)
    return [split_heads(x[..., start:end], heads) for start, end in itertools.pairwise(edges)]


def _attend_padded(
    qkv: tuple[Tensor, Tensor, Tensor],
    past: int,
    mask: Tensor | None,
    bias: Tensor | None,
    penalty: float,
    scale: float,
    causal: int,
) -> Attended:
    """The contrib ops do not hide padding: they add `penalty` to its logits."""
    q, k, v = qkv
    padding = mask and _padding(mask, q.shape[0], past, q.shape[2], k.shape[2], penalty)
    visibility = Visibility([past], right=0 if causal else -1)
    return attend(q, k, v, visibility, scale=scale or None, biases=[padding, bias])


def _padding(mask: Tensor, batch: int, past: int, queries: int, keys: int, penalty: float) -> Tensor:
    if mask.rank == 1:
        # Each entry's end, and then either its start, or offsets that only fused kernels have a use for.
        require(mask.size in (batch, 2 * batch, 3 * batch + 2), f"{mask.size} is not a size for a mask index")
        start = mask[batch:] if mask.size == 2 * batch else full([batch], 0, I32)
        return elementwise(
            "select(penalty, 0.0, i32(i % keys) >= start && i32(i % keys) < end)",
            Tensor.empty((batch, 1, 1, keys), F32),
            start=start[:, None, None, None],
            end=mask[:batch, None, None, None],
            keys=keys,
            penalty=penalty,
        )
    require(2 <= mask.rank <= 4, f"the mask has rank {mask.rank}")
    if mask.rank == 4:
        keep = mask[:, :, past : past + queries, :keys]
    else:
        keep = mask[:, None] if mask.rank == 3 else mask[:, None, None]
    return elementwise("select(penalty, 0.0, keep > 0)", F32, keep=keep, penalty=penalty)
