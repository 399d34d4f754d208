"""Turns a model's indices, which may be negative or out of range, into positions that kernels can trust."""

from dataclasses import dataclass

import numpy as np

from gpuconform_ref.dtypes import U32
from gpuconform_ref.errors import require
from gpuconform_ref.runtime.context import active, recording
from gpuconform_ref.runtime.launch import launch
from gpuconform_ref.runtime.spec import Kernel
from gpuconform_ref.runtime.walk import Walk, dense_strides, walk_of
from gpuconform_ref.tensor import Shape, Tensor

_CHECKED_ON_HOST = 1024


@dataclass(frozen=True)
class Locate(Kernel):
    template = "indices.wgsl"


def locate(indices: Tensor, extent: int) -> Tensor:
    """Positions along one axis."""
    return _locate(indices[..., None], (0,) * indices.rank, (extent,), (1,))


def locate_elements(indices: Tensor, shape: Shape, axis: int) -> Tensor:
    """Row-major positions in `shape`: each index's own coordinates, with its value in place of `axis`."""
    require(indices.rank == len(shape), f"the indices have rank {indices.rank}, not {len(shape)}")
    require(
        all(indices.shape[other] <= shape[other] for other in range(len(shape)) if other != axis),
        f"indices of shape {list(indices.shape)} reach beyond {list(shape)} off axis {axis}",
    )
    strides = dense_strides(shape)
    origin = (*strides[:axis], 0, *strides[axis + 1 :])
    return _locate(indices[..., None], origin, (shape[axis],), (strides[axis],))


def locate_slices(tuples: Tensor, shape: Shape, batch_rank: int = 0) -> tuple[Tensor, Shape]:
    """Which slice of `shape` each tuple along the last axis names, and the shape of one slice."""
    require(0 <= batch_rank < tuples.rank, f"indices of rank {tuples.rank} have no axis of tuples")
    require(tuples.shape[:batch_rank] == shape[:batch_rank], "the data and indices differ in batch shape")
    leading = batch_rank + tuples.shape[-1]
    require(leading <= len(shape), f"{tuples.shape[-1]} coordinates are too many for shape {list(shape)}")
    strides = dense_strides(shape[:leading])
    origin = (*strides[:batch_rank], *[0] * (tuples.rank - 1 - batch_rank))
    return _locate(tuples, origin, shape[batch_rank:leading], strides[batch_rank:]), shape[leading:]


def _locate(tuples: Tensor, origin: Shape, extents: Shape, strides: Shape) -> Tensor:
    """`origin` has a stride for each axis of `tuples` but the last, and says where a tuple counts from."""
    require(not tuples.dtype.is_float, "the indices are not integers")
    positions = Tensor.empty(tuples.shape[:-1], U32)
    known = tuples.storage.host is not None and tuples.walk.is_dense and tuples.size <= _CHECKED_ON_HOST
    invalid = None if known or not tuples.size else Tensor.of(0, U32)
    if known:
        values, bounds = tuples.host(), np.array(extents, np.int64)
        require(((-bounds <= values) & (values < bounds)).all(), _out_of_range(extents))
    uniforms = {
        "origin_walk": walk_of(positions.shape, origin),
        "indexed": Walk(0, tuple(zip(extents, strides, strict=True))),
    }
    outputs = {"positions": positions, "invalid": invalid}
    launch(Locate(), {"indices": tuples}, outputs, uniforms, threads=positions.size)
    if invalid is not None:
        require_clear(invalid, _out_of_range(extents))
    return positions


def require_clear(flag: Tensor, problem: str) -> None:
    """Refuse the model if a kernel has set `flag`. This waits for the device; a replay looks at its end."""
    if recorder := recording():
        recorder.flags.append(flag.storage)
    require(not active().commands.read([flag.span])[0][:4].any(), problem)


def _out_of_range(extents: Shape) -> str:
    return f"an index is out of range for extents {list(extents)}"
