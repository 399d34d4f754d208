"""The gather kernel."""

import math
from dataclasses import dataclass

from gpuconform_ref.dtypes import DType
from gpuconform_ref.kernels.indices import locate, locate_elements
from gpuconform_ref.runtime.launch import launch, vector_width
from gpuconform_ref.runtime.spec import Kernel
from gpuconform_ref.tensor import Tensor


@dataclass(frozen=True)
class Take(Kernel):
    template = "gather.wgsl"
    width: int


def gather(x: Tensor, indices: Tensor, axis: int = 0) -> Tensor:
    """Indices may count from the end. One that is out of range makes the model invalid."""
    return take(x, locate(indices, x.shape[x.axis(axis)]), axis)


def gather_elements(x: Tensor, indices: Tensor, axis: int = 0) -> Tensor:
    return take(x.reshape(x.size), locate_elements(indices, x.shape, x.axis(axis)))


def take(x: Tensor, positions: Tensor, axis: int = 0, dtype: DType | None = None) -> Tensor:
    """A gather without the check and its readback, for 32-bit positions known to be in [0, extent)."""
    axis = x.axis(axis)
    out = Tensor.empty((*x.shape[:axis], *positions.shape, *x.shape[axis + 1 :]), dtype or x.dtype)
    inner = math.prod(x.shape[axis + 1 :])
    width = vector_width(inner, out)
    launch(
        Take(width),
        {"x": x, "positions": positions},
        {"out": out},
        {"extent": x.shape[axis], "count": positions.size, "inner": inner // width},
        threads=out.size // width,
        vectors=("x", "out") if width == 4 else (),
    )
    return out
