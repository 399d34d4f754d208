"""Changes of element type."""

import ml_dtypes

from gpuconform_ref import dtypes
from gpuconform_ref.dtypes import DType
from gpuconform_ref.errors import require
from gpuconform_ref.kernels.elementwise import cast, elementwise
from gpuconform_ref.registry import Unused, op
from gpuconform_ref.tensor import Tensor


# `saturate` and `round_mode` concern only casts to the 8-bit floats, which are refused.
@op
def Cast(x: Tensor, *, to: int, saturate: Unused[int] = 1, round_mode: Unused[str] = "up") -> Tensor:
    return _convert(x, dtypes.from_onnx(to))


@op
def CastLike(x: Tensor, like: Tensor, *, saturate: Unused[int] = 1, round_mode: Unused[str] = "up") -> Tensor:
    return _convert(x, like.dtype)


@op
def BitCast(x: Tensor, *, to: int) -> Tensor:
    dtype = dtypes.from_onnx(to)
    require(dtype.bits == x.dtype.bits, f"{x.dtype} and {dtype} differ in width")
    return x.reinterpret(dtype)


def _convert(x: Tensor, dtype: DType) -> Tensor:
    if not x.dtype.is_float or dtype.is_float or dtype.bits >= 8:
        return cast(x, dtype)
    # ONNX leaves a float beyond an integer's range undefined, but its tests of the narrowest types expect 0.
    limits = ml_dtypes.iinfo(dtype.numpy)
    fitted = f"{dtype.kind}(select(0.0, x, below < x && x < above))"
    return elementwise(fitted, dtype, x=x, below=limits.min - 1.0, above=limits.max + 1.0)
