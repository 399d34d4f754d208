"""Binary and variadic arithmetic."""

from gpuconform_ref.kernels.elementwise import elementwise
from gpuconform_ref.registry import op
from gpuconform_ref.tensor import Tensor


@op
def Add(a: Tensor, b: Tensor) -> Tensor:
    return elementwise("add_T(a, b)", a=a, b=b)


@op
def Sub(a: Tensor, b: Tensor) -> Tensor:
    return elementwise("sub_T(a, b)", a=a, b=b)


@op
def Mul(a: Tensor, b: Tensor) -> Tensor:
    return elementwise("mul_T(a, b)", a=a, b=b)


@op
def Div(a: Tensor, b: Tensor) -> Tensor:
    return elementwise("div_T(a, b)", a=a, b=b)
