"""Rotary position embeddings."""

from collections.abc import Sequence

from gpuconform_ref.dtypes import F32, U32
from gpuconform_ref.errors import Unsupported, require
from gpuconform_ref.kernels.attention import split_heads
from gpuconform_ref.kernels.elementwise import elementwise
from gpuconform_ref.kernels.gather import gather_elements, take
from gpuconform_ref.kernels.rotation import Rotation
from gpuconform_ref.registry import MICROSOFT, Unused, op, op_in
from gpuconform_ref.tensor import Tensor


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
    return _rotated(x, cos, sin, position_ids, interleaved, num_heads, rotary_embedding_dim, checked=True)


def _rotated(
    x: Tensor,
    cos: Tensor,
    sin: Tensor,
    position_ids: Tensor | None,
    interleaved: int,
    num_heads: int,
    rotary_embedding_dim: int,
    *,
    checked: bool,
) -> Tensor:
    # The heads stay where the input has them, so that the result needs no further copy.
    heads, axis = (x, 1) if x.rank == 4 else (split_heads(x, num_heads).move_axis(1, 2), 2)
    width = rotary_embedding_dim or heads.shape[3]
    require(2 * cos.shape[-1] == width, f"the caches have {cos.shape[-1]} columns to rotate {width} values")
    require(cos.rank == (2 if position_ids else 3), f"the caches have rank {cos.rank}")
    batch, steps = heads.shape[0], heads.shape[3 - axis]
    if not position_ids:
        cos, sin = (table.expand(batch, steps, width // 2) for table in (cos, sin))
        origin = [steps, 1]
    elif position_ids.size == 1:
        # A single id is the first of consecutive positions.
        position_ids, origin = position_ids.reshape(1, 1), [0, 1]
    else:
        position_ids, origin = position_ids.expand(batch, steps), [0, 0]
    origin.insert(axis, 0)
    positions = position_ids and position_ids[..., None].move_axis(2, axis)
    rotation = Rotation(cos, sin, interleaved)
    return rotation(heads, positions, x.dtype, tuple(origin), checked=checked).reshape(*x.shape)


@op_in(MICROSOFT, "RotaryEmbedding")
def ContribRotaryEmbedding(
    x: Tensor,
    position_ids: Tensor | None,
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
    # As on onnxruntime's GPU providers, a token whose position is beyond the caches stays unrotated.
    return _rotated(x, cos, sin, position_ids, interleaved, heads, rotary_embedding_dim, checked=False)


@op_in(MICROSOFT)
def MRotaryEmbedding(
    x: Tensor,
    position_ids: Tensor,
    cos: Tensor,
    sin: Tensor,
    *,
    mrope_section: Sequence[int],
    interleaved: int = 0,
    is_packed_batching: Unused[int] = 0,
    mrope_layout: int = 0,
    num_heads: int = 0,
    rotary_embedding_dim: int = 0,
    scale: float = 1.0,
) -> Tensor:
    """A token has three positions, and each pair of channels follows one of them."""
    require(position_ids.rank == 3 and position_ids.shape[0] == 3, "position_ids is not three matrices")
    pairs = cos.shape[-1]
    fits = len(mrope_section) == 3 and min(mrope_section) >= 0 and sum(mrope_section) == pairs
    require(fits and mrope_layout in (0, 1), f"sections {list(mrope_section)} do not divide {pairs} pairs")
    if mrope_layout:
        followed = [pair % 3 if pair // 3 < mrope_section[pair % 3] else 0 for pair in range(pairs)]
    else:
        followed = [axis for axis, count in enumerate(mrope_section) for _ in range(count)]
    positions = take(position_ids.move_axis(0, 2), Tensor.of(followed, U32), 2)
    cos, sin = (gather_elements(table[None], positions.reshape(1, -1, pairs), 1) for table in (cos, sin))
    if scale != 1:
        cos, sin = (elementwise("x * gain", F32, x=table, gain=scale) for table in (cos, sin))
    return ContribRotaryEmbedding(
        x,
        None,
        cos.reshape(*positions.shape),
        sin.reshape(*positions.shape),
        interleaved=interleaved,
        num_heads=num_heads,
        rotary_embedding_dim=rotary_embedding_dim,
    )
