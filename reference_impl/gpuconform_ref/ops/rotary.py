"""Rotary position embeddings."""

from gpuconform_ref.dtypes import DType
from gpuconform_ref.errors import Unsupported, require
from gpuconform_ref.kernels.attention import merge_heads, split_heads
from gpuconform_ref.kernels.elementwise import copy, elementwise
from gpuconform_ref.kernels.gather import gather
from gpuconform_ref.registry import MICROSOFT, Unused, op, op_in
from gpuconform_ref.tensor import Tensor, ints


def rotate(x: Tensor, cos: Tensor, sin: Tensor, interleaved: int, dtype: DType) -> Tensor:
    """`x` is [batch, heads, positions, width], and the angles are [batch, positions, pairs]."""
    require(cos.rank == 3 and cos.shape == sin.shape, "the shapes of the cosines and sines do not fit")
    pairs = cos.shape[2]
    require(2 * pairs <= x.shape[3], f"{pairs} pairs do not fit a head of width {x.shape[3]}")
    # An axis of two holds each pair. Reversed, it gives every value its partner.
    axis, split = (4, (pairs, 2)) if interleaved else (3, (2, pairs))
    out = Tensor.empty(x.shape, dtype)
    paired, into = (whole[..., : 2 * pairs].reshape(*x.shape[:3], *split) for whole in (x, out))
    c, s = (angles[:, None, :, :, None].move_axis(4, axis) for angles in (cos, sin))
    rotated = "a * c + b * select(s, -s, i / apart % 2u == 0u)"
    elementwise(
        rotated,
        into,
        a=paired,
        b=paired.slice(axis, None, None, -1),
        c=c,
        s=s,
        apart=1 if interleaved else pairs,
    )
    copy(x[..., 2 * pairs :], out[..., 2 * pairs :])
    return out


def angles_at(cache: Tensor, position_ids: Tensor, count: int) -> Tensor:
    """Rows of a cache. A single id is the first of `count` consecutive positions."""
    require(cache.rank == 2, f"a cache has rank {cache.rank}, not 2")
    positions = ints(position_ids)
    require(min(positions, default=0) >= 0, "a position is negative")
    if len(positions) != 1:
        return gather(cache, position_ids)
    require(positions[0] + count <= cache.shape[0], f"the cache has only {cache.shape[0]} positions")
    return cache[None, positions[0] : positions[0] + count]


@op
def RotaryEmbedding(
    x: Tensor,
    cos: Tensor,
    sin: Tensor,
    position_ids: Tensor | None = None,
    *,
    interleaved: int = 0,
    num_heads: int = 0,
    rotary_embedding_dim: int = 0,
) -> Tensor:
    heads = x if x.rank == 4 else split_heads(x, num_heads)
    width = rotary_embedding_dim or heads.shape[3]
    require(2 * cos.shape[-1] == width, f"the caches have {cos.shape[-1]} columns to rotate {width} values")
    if position_ids:
        cos, sin = (angles_at(cache, position_ids, heads.shape[2]) for cache in (cos, sin))
    out = rotate(heads, cos, sin, interleaved, x.dtype)
    return out if x.rank == 4 else merge_heads(out)


@op_in(MICROSOFT, "RotaryEmbedding")
def ContribRotaryEmbedding(
    x: Tensor,
    position_ids: Tensor,
    cos: Tensor,
    sin: Tensor,
    *,
    interleaved: int = 0,
    is_packed_batching: Unused[int] = 0,
    num_heads: int = 0,
    rotary_embedding_dim: int = 0,
    scale: float = 1.0,
) -> Tensor:
    if scale != 1:
        raise Unsupported("a scale other than 1 is not implemented: the schema does not say what it scales")
    # Packed batching only allows more tokens than the caches have rows, which needs nothing here.
    heads = num_heads or x.shape[-1] // max(2 * cos.shape[-1], 1)
    return RotaryEmbedding(
        x,
        cos,
        sin,
        position_ids,
        interleaved=interleaved,
        num_heads=heads,
        rotary_embedding_dim=rotary_embedding_dim,
    )
