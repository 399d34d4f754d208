"""Ops that rebuild a recurrent layer's state from the steps that a speculative decoder keeps.

Their tensors are whole allocations, and a list of integers says where the parts lie in them.
"""

import math

from gpuconform_ref.dtypes import F32, U16, U32
from gpuconform_ref.errors import require
from gpuconform_ref.kernels.checked import FLOATS, common_type
from gpuconform_ref.kernels.elementwise import copy, elementwise
from gpuconform_ref.kernels.gather import take
from gpuconform_ref.kernels.kv_cache import writable
from gpuconform_ref.registry import MICROSOFT, op_in
from gpuconform_ref.tensor import Tensor, ints


@op_in(MICROSOFT)
def ConvStateReplay(source: Tensor, capture: Tensor, destination: Tensor, metadata: Tensor) -> Tensor:
    dtype = common_type(FLOATS, source, capture, destination)
    *offsets, batch, channels, held, capacity, kept = _fields(metadata, 8)
    size = dtype.bits // 8
    require(channels and kept <= capacity, "there are no channels, or kept_count exceeds the capacity")
    require(not any(offset % size for offset in offsets), "an offset is not a whole number of elements")
    # Integers keep the bits of every NaN.
    old, out, steps = (x.reinterpret(U32 if size == 4 else U16) for x in (source, destination, capture))
    out = writable(out)
    state = _part(out, offsets[1] // size, batch, channels, held)
    still_held = _part(old, offsets[0] // size, batch, channels, held)[..., kept:]
    added = _part(steps, offsets[2] // size, batch, capacity, channels)[:, max(kept - held, 0) : kept]
    copy(still_held, state[..., : still_held.shape[2]])
    copy(added.move_axis(1, 2), state[..., still_held.shape[2] :])
    return out.reinterpret(dtype)


@op_in(MICROSOFT)
def GatedDeltaNetStateReplay(
    source: Tensor, capsule: Tensor, destination: Tensor, metadata: Tensor
) -> Tensor:
    require(common_type(FLOATS, source, capsule, destination) is F32, "the tensors are not f32")
    source_at, destination_at, decay_at, key_at, delta_at, *extents = _fields(metadata, 11)
    heads, columns, rows, key_heads, capacity, kept = extents
    require(min(extents) > 0 and kept <= capacity, "an extent is zero, or kept_count exceeds the capacity")
    shares = rows if key_at - decay_at == capacity * heads * rows else 1
    decays = _part(capsule, decay_at, capacity, heads, 1, shares)
    keys = _part(capsule, key_at, capacity, key_heads, 1, rows)[:kept]
    keys = take(keys, Tensor.of([head * key_heads // heads for head in range(heads)], U32), 1)
    deltas = _part(capsule, delta_at, capacity, heads, columns, 1)
    state, out = _part(source, source_at, heads, columns, rows), writable(destination)
    for step in range(kept):
        into = _part(out, destination_at, *state.shape) if step == kept - 1 else None
        factors = {"decay": decays[step], "key": keys[step], "delta": deltas[step]}
        state = elementwise("state * decay + key * delta", into, state=state, **factors)
    return out


def _fields(metadata: Tensor, count: int) -> list[int]:
    fields = ints(metadata)
    require(len(fields) == count and min(fields) >= 0, f"the metadata is not {count} counts")
    return fields


def _part(backing: Tensor, first: int, *shape: int) -> Tensor:
    end = first + math.prod(shape)
    fits = backing.rank == 1 and end <= backing.size
    require(fits, f"elements {first} to {end} are not in a tensor of shape {list(backing.shape)}")
    return backing[first:end].reshape(*shape)
