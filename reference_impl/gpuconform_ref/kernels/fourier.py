"""The discrete Fourier transform: in passes if the length has only small factors, else summed directly."""

import math
from dataclasses import dataclass

from gpuconform_ref.dtypes import F32, DType
from gpuconform_ref.kernels.elementwise import elementwise
from gpuconform_ref.runtime.launch import launch
from gpuconform_ref.runtime.spec import Kernel
from gpuconform_ref.runtime.uniforms import Uniform
from gpuconform_ref.tensor import Tensor

_SHORTEST_FACTORED = 32
_RADICES = (8, 7, 5, 4, 3, 2)


@dataclass(frozen=True)
class Transform(Kernel):
    complex_input: bool
    inverse: bool
    real_output: bool


@dataclass(frozen=True)
class Fourier(Transform):
    """A thread for each bin, which sums every term."""

    template = "fourier.wgsl"


@dataclass(frozen=True)
class FourierPass(Transform):
    template = "fourier_pass.wgsl"
    radix: int

    def root(self, power: int) -> tuple[float, float]:
        """Of unity, and rounded so that its zeros are exact."""
        angle = math.tau * power / self.radix * (1 if self.inverse else -1)
        return round(math.cos(angle), 12), round(math.sin(angle), 12)


def fourier(x: Tensor, length: int, dtype: DType, *, inverse: bool, onesided: bool) -> Tensor:
    """Transform the last axis but one, cut or padded with zeros to `length`. The last holds the parts."""
    half, is_half = length // 2 + 1, inverse and onesided
    x = x[..., : half if is_half else length, :]
    signals = x.shape[:-2]
    result = Tensor.empty(
        (*signals, half if onesided and not inverse else length, 1 if is_half else 2), dtype
    )
    roots = elementwise("root_of_unity(i / 2u, n)[i % 2u]", Tensor.empty((length, 2), F32), n=length)
    done = 1
    for radix in (x.size and _radices(length)) or [length]:
        is_last = done * radix == length
        out = result if is_last else Tensor.empty((*signals, length, 2), F32)
        ends = x.shape[-1] == 2, inverse, out.shape[-1] == 1
        kernel, each = (
            (Fourier(*ends), out.shape[-2])
            if radix == length
            else (FourierPass(*ends, radix), length // radix)
        )
        uniforms: dict[str, Uniform] = {
            "length": length,
            "terms": x.shape[-2],
            "bins": out.shape[-2],
            "done": done,
            "is_half": is_half and done == 1,
            "divisor": float(length if is_last else 1),
        }
        launch(kernel, {"x": x, "roots": roots}, {"out": out}, uniforms, threads=math.prod(signals) * each)
        x, done = out, done * radix
    return result


def _radices(length: int) -> list[int]:
    """Their product is the length. There are none if it is short, or has a large prime factor."""
    radices, rest = [], length
    for radix in _RADICES:
        while rest % radix == 0:
            radices.append(radix)
            rest //= radix
    return radices if rest == 1 and length >= _SHORTEST_FACTORED else []
