"""Comparisons, logic and bit operations."""

from gpuconform_ref.dtypes import BOOL
from gpuconform_ref.errors import require
from gpuconform_ref.kernels.checked import ANY, BOOLS, INTEGERS, NUMBERS, common_type, map_over
from gpuconform_ref.kernels.elementwise import elementwise
from gpuconform_ref.registry import op
from gpuconform_ref.tensor import Tensor


@op
def Equal(a: Tensor, b: Tensor) -> Tensor:
    return map_over(ANY, "equal_T(a, b)", BOOL, a=a, b=b)


@op
def Less(a: Tensor, b: Tensor) -> Tensor:
    return map_over(NUMBERS, "less_T(a, b)", BOOL, a=a, b=b)


@op
def LessOrEqual(a: Tensor, b: Tensor) -> Tensor:
    return map_over(NUMBERS, "less_T(a, b) || equal_T(a, b)", BOOL, a=a, b=b)


@op
def Greater(a: Tensor, b: Tensor) -> Tensor:
    return Less(b, a)


@op
def GreaterOrEqual(a: Tensor, b: Tensor) -> Tensor:
    return LessOrEqual(b, a)


@op
def And(a: Tensor, b: Tensor) -> Tensor:
    return map_over(BOOLS, "a && b", a=a, b=b)


@op
def Or(a: Tensor, b: Tensor) -> Tensor:
    return map_over(BOOLS, "a || b", a=a, b=b)


@op
def Xor(a: Tensor, b: Tensor) -> Tensor:
    return map_over(BOOLS, "a != b", a=a, b=b)


@op
def Where(condition: Tensor, x: Tensor, y: Tensor) -> Tensor:
    common_type(BOOLS, condition)
    return elementwise("select(y, x, condition)", common_type(ANY, x, y), condition=condition, x=x, y=y)


@op
def BitwiseAnd(a: Tensor, b: Tensor) -> Tensor:
    return map_over(INTEGERS, "a & b", a=a, b=b)


@op
def BitwiseOr(a: Tensor, b: Tensor) -> Tensor:
    return map_over(INTEGERS, "a | b", a=a, b=b)


@op
def BitwiseXor(a: Tensor, b: Tensor) -> Tensor:
    return map_over(INTEGERS, "a ^ b", a=a, b=b)


@op
def BitShift(x: Tensor, y: Tensor, *, direction: str) -> Tensor:
    require(direction in ("LEFT", "RIGHT"), f"direction is {direction!r}, not LEFT or RIGHT")
    kind = x.dtype.kind
    right = "shift_right_i64" if kind.startswith("i") else "shift_right_u64"
    shift = "shift_left_u64" if direction == "LEFT" else right
    # In 64 bits, where a count that is negative or past the type's width shifts everything out.
    count = f"min_u64({kind}_to_u64(y), vec2(64u, 0u)).x"
    return map_over(INTEGERS, f"u64_to_{kind}({shift}({kind}_to_u64(x), {count}))", x=x, y=y)
