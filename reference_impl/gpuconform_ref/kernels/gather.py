"""The gather kernel."""

import math
from dataclasses import dataclass

from gpuconform_ref.dtypes import U32, DType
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
    source, target = x, out
    fills_words = x.dtype.bits < 32 and not inner * x.dtype.bits % 32
    if fills_words and out.size and x.dtype is out.dtype and x.walk.is_dense:
        # Whole words need neither unpacking nor an atomic store.
        source, target = (y.reshape(-1, inner).reinterpret(U32) for y in (x, out))
        inner = source.shape[1]
    width = vector_width(inner, target)
    launch(
        Take(width),
        {"x": source, "positions": positions},
        {"out": target},
        {"extent": x.shape[axis], "count": positions.size, "inner": inner // width},
        threads=target.size // width,
        vectors=("x", "out") if width == 4 else (),
    )
    return out
