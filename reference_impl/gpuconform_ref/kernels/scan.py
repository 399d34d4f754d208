"""The scan kernel: running sums and products, and the compaction that rests on them."""

import math
from dataclasses import dataclass
from typing import Literal

from gpuconform_ref.dtypes import BOOL, U32
from gpuconform_ref.kernels.elementwise import cast
from gpuconform_ref.runtime.launch import launch
from gpuconform_ref.runtime.spec import Kernel
from gpuconform_ref.tensor import Tensor, ints

Combine = Literal["add", "mul"]

_CHUNK = 128


@dataclass(frozen=True)
class Scan(Kernel):
    template = "scan.wgsl"
    combine: Combine
    exclusive: bool


@dataclass(frozen=True)
class Compact(Kernel):
    template = "compact.wgsl"


def scan(combine: Combine, x: Tensor, axis: int, *, exclusive: bool = False) -> Tensor:
    axis = x.axis(axis)
    outer, length, inner = math.prod(x.shape[:axis]), x.shape[axis], math.prod(x.shape[axis + 1 :])
    chunks = -(-length // _CHUNK)
    uniforms = {"length": length, "inner": inner, "chunk": _CHUNK, "chunks": chunks}
    threads, carried = outer * chunks * inner, None
    if chunks > 1:
        totals = Tensor.empty((outer, chunks, inner), x.dtype.computed)
        launch(Scan(combine, False), {"x": x}, {"totals": totals}, uniforms, threads=threads)
        carried = scan(combine, totals, 1, exclusive=True)
    out = Tensor.empty(x.shape, x.dtype)
    launch(Scan(combine, exclusive), {"x": x, "carried": carried}, {"out": out}, uniforms, threads=threads)
    return out


def nonzero_positions(x: Tensor) -> Tensor:
    """The row-major u32 positions of the elements that are not zero. Their count is read back."""
    mask = cast(x, BOOL).reshape(x.size)
    counts = scan("add", cast(mask, U32), 0)
    out = Tensor.empty(ints(counts[-1:]) or [0], U32)
    launch(Compact(), {"mask": mask, "counts": counts}, {"out": out}, threads=x.size)
    return out
