"""Comparisons, logic and bit operations."""

from gpuconform_ref.dtypes import BOOL, DType
from gpuconform_ref.errors import require
from gpuconform_ref.kernels.checked import ANY, BOOLS, INTEGERS, NUMBERS, Kinds, common_type, map_over
from gpuconform_ref.kernels.elementwise import elementwise
from gpuconform_ref.registry import OpFunction, op, register
from gpuconform_ref.tensor import Tensor

_BINARY: dict[str, tuple[Kinds, str, DType | None]] = {
    "Equal": (ANY, "equal_T(a, b)", BOOL),
    "Less": (NUMBERS, "less_T(a, b)", BOOL),
    "LessOrEqual": (NUMBERS, "less_T(a, b) || equal_T(a, b)", BOOL),
    "Greater": (NUMBERS, "less_T(b, a)", BOOL),
    "GreaterOrEqual": (NUMBERS, "less_T(b, a) || equal_T(a, b)", BOOL),
    "And": (BOOLS, "a && b", None),
    "Or": (BOOLS, "a || b", None),
    "Xor": (BOOLS, "a != b", None),
    "BitwiseAnd": (INTEGERS, "a & b", None),
    "BitwiseOr": (INTEGERS, "a | b", None),
    "BitwiseXor": (INTEGERS, "a ^ b", None),
}


def _binary(kinds: Kinds, expression: str, result: DType | None) -> OpFunction:
    return lambda a, b: map_over(kinds, expression, result, a=a, b=b)


for _name, _definition in _BINARY.items():
    register(_name, _binary(*_definition))


@op
def Where(condition: Tensor, x: Tensor, y: Tensor) -> Tensor:
    common_type(BOOLS, condition)
    return elementwise("select(y, x, condition)", common_type(ANY, x, y), condition=condition, x=x, y=y)


@op
def BitShift(x: Tensor, y: Tensor, *, direction: str) -> Tensor:
    require(direction in ("LEFT", "RIGHT"), f"direction is {direction!r}, not LEFT or RIGHT")
    kind = x.dtype.kind
    right = "shift_right_i64" if kind.startswith("i") else "shift_right_u64"
    shift = "shift_left_u64" if direction == "LEFT" else right
    # In 64 bits, where a count that is negative or past the type's width shifts everything out.
    count = f"min_u64({kind}_to_u64(y), vec2(64u, 0u)).x"
    return map_over(INTEGERS, f"u64_to_{kind}({shift}({kind}_to_u64(x), {count}))", x=x, y=y)
