"""The pooling kernel: a thread for each window, which skips the taps that fall on padding."""

from dataclasses import dataclass
from typing import Literal

from gpuconform_ref.dtypes import I64
from gpuconform_ref.kernels.conv import Sliding
from gpuconform_ref.runtime.launch import launch
from gpuconform_ref.runtime.spec import Kernel
from gpuconform_ref.runtime.uniforms import Uniform
from gpuconform_ref.tensor import Tensor

How = Literal["max", "mean", "norm"]


@dataclass(frozen=True)
class Pool(Kernel):
    template = "pooling.wgsl"
    how: How
    rank: int


def pool(
    how: How, x: Tensor, window: Sliding, *, keep_indices: bool = False, **uniforms: Uniform
) -> tuple[Tensor, Tensor | None]:
    """`uniforms` are what `how` needs.

    mean: `counted_from` and `counted_to`, the coordinates between which a tap counts.
    norm: `p`. Indices of a max: `index_strides`, the weight of each coordinate.
    """
    out = Tensor.empty((*x.shape[:2], *window.positions), x.dtype)
    indices = Tensor.empty(out.shape, I64) if keep_indices else None
    outputs = {"out": out, "indices": indices}
    launch(Pool(how, len(window.image)), {"x": x}, outputs, window.uniforms() | uniforms, threads=out.size)
    return out, indices
