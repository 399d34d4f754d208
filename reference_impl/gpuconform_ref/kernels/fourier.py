"""The discrete Fourier transform, summed directly: any length, in quadratic time."""

from dataclasses import dataclass

from gpuconform_ref.dtypes import F32, DType
from gpuconform_ref.kernels.elementwise import elementwise
from gpuconform_ref.runtime.launch import launch
from gpuconform_ref.runtime.spec import Kernel
from gpuconform_ref.tensor import Tensor


@dataclass(frozen=True)
class Fourier(Kernel):
    template = "fourier.wgsl"
    complex_input: bool
    inverse: bool
    real_output: bool
    """The input is half of a conjugate-symmetric spectrum."""


def fourier(x: Tensor, length: int, dtype: DType, *, inverse: bool, onesided: bool) -> Tensor:
    """Transform the last axis but one, cut or padded with zeros to `length`. The last holds the parts."""
    half, real_output = length // 2 + 1, inverse and onesided
    x = x[..., : half if real_output else length, :]
    bins = half if onesided and not inverse else length
    out = Tensor.empty((*x.shape[:-2], bins, 1 if real_output else 2), dtype)
    roots = elementwise("root_of_unity(i / 2u, n)[i % 2u]", Tensor.empty((length, 2), F32), n=length)
    launch(
        Fourier(x.shape[-1] == 2, inverse, real_output),
        {"x": x, "roots": roots},
        {"out": out},
        {"length": length, "terms": x.shape[-2], "bins": bins},
        threads=out.size // out.shape[-1],
    )
    return out
