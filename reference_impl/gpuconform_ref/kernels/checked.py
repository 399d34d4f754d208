"""The map kernel behind a check of types, so that an invalid model never reaches the shader compiler."""

from gpuconform_ref.dtypes import DType
from gpuconform_ref.errors import require
from gpuconform_ref.kernels.elementwise import elementwise
from gpuconform_ref.runtime.uniforms import Uniform
from gpuconform_ref.tensor import Tensor

Kinds = tuple[str, ...]

FLOATS: Kinds = ("f32",)
INTEGERS: Kinds = ("i32", "u32", "i64", "u64")
NUMBERS: Kinds = (*FLOATS, *INTEGERS)
BOOLS: Kinds = ("bool",)
ANY: Kinds = (*NUMBERS, *BOOLS)


def common_type(kinds: Kinds, *tensors: Tensor) -> DType:
    dtype = tensors[0].dtype
    require(
        all(x.dtype is dtype for x in tensors), f"the inputs differ in type: {[x.dtype for x in tensors]}"
    )
    require(dtype.kind in kinds, f"an input cannot be {dtype}")
    return dtype


def map_over(
    kinds: Kinds, expression: str, into: DType | Tensor | None = None, /, **operands: Tensor | Uniform
) -> Tensor:
    """`elementwise` on tensors that share one type, of one of `kinds`."""
    common_type(kinds, *(value for value in operands.values() if isinstance(value, Tensor)))
    return elementwise(expression, into, **operands)
