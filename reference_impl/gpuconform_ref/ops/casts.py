"""Changes of element type."""

from gpuconform_ref import dtypes
from gpuconform_ref.errors import require
from gpuconform_ref.kernels.elementwise import cast
from gpuconform_ref.registry import op
from gpuconform_ref.tensor import Tensor


# `saturate` and `round_mode` concern only the 8-bit floats, which are refused by their type.
@op
def Cast(x: Tensor, *, to: int, saturate: int = 1, round_mode: str = "up") -> Tensor:
    return cast(x, dtypes.from_onnx(to))


@op
def CastLike(x: Tensor, like: Tensor, *, saturate: int = 1, round_mode: str = "up") -> Tensor:
    return cast(x, like.dtype)


@op
def BitCast(x: Tensor, *, to: int) -> Tensor:
    dtype = dtypes.from_onnx(to)
    require(dtype.bits == x.dtype.bits, f"{x.dtype} and {dtype} differ in width")
    return x.reinterpret(dtype)
