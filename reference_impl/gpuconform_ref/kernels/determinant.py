"""Determinants, by Gaussian elimination with partial pivoting."""

from dataclasses import dataclass

from gpuconform_ref.dtypes import F32
from gpuconform_ref.kernels.elementwise import elementwise
from gpuconform_ref.runtime.launch import launch
from gpuconform_ref.runtime.spec import Kernel
from gpuconform_ref.tensor import Tensor


@dataclass(frozen=True)
class Determinant(Kernel):
    template = "determinant.wgsl"


def determinant(x: Tensor) -> Tensor:
    out = Tensor.empty(x.shape[:-2], x.dtype)
    work = elementwise("x", F32, x=x)
    launch(Determinant(), {}, {"work": work, "out": out}, {"side": x.shape[-1]}, threads=out.size)
    return out
