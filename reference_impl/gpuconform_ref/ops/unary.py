"""Functions of one number."""

from gpuconform_ref.dtypes import BOOL, F32
from gpuconform_ref.kernels.checked import BOOLS, FLOATS, INTEGERS, NUMBERS, Kinds, map_over
from gpuconform_ref.kernels.elementwise import cast
from gpuconform_ref.registry import OpFunction, op, register
from gpuconform_ref.tensor import Tensor

_PLAIN: dict[str, tuple[Kinds, str]] = {
    "Abs": (NUMBERS, "abs_T(x)"),
    "Acos": (FLOATS, "safe_acos(x)"),
    "Acosh": (FLOATS, "safe_acosh(x)"),
    "Asin": (FLOATS, "safe_asin(x)"),
    "Asinh": (FLOATS, "safe_asinh(x)"),
    "Atan": (FLOATS, "safe_atan(x)"),
    "Atanh": (FLOATS, "safe_atanh(x)"),
    "BitwiseNot": (INTEGERS, "~x"),
    "Ceil": (FLOATS, "ceil(x)"),
    "Cos": (FLOATS, "safe_cos(x)"),
    "Cosh": (FLOATS, "safe_cosh(x)"),
    "Exp": (FLOATS, "safe_exp(x)"),
    "Expm1": (FLOATS, "expm1(x)"),
    "Floor": (FLOATS, "floor(x)"),
    "Log": (FLOATS, "safe_log(x)"),
    "Log1p": (FLOATS, "log1p(x)"),
    "Not": (BOOLS, "!x"),
    "Reciprocal": (FLOATS, "div_f32(1.0, x)"),
    "Round": (FLOATS, "round_even(x)"),
    "Sin": (FLOATS, "safe_sin(x)"),
    "Sinh": (FLOATS, "safe_sinh(x)"),
    "Sqrt": (FLOATS, "safe_sqrt(x)"),
    "Tan": (FLOATS, "safe_tan(x)"),
}


def _unary(kinds: Kinds, expression: str) -> OpFunction:
    return lambda x: map_over(kinds, expression, x=x)


for _name, _definition in _PLAIN.items():
    register(_name, _unary(*_definition))


@op
def Neg(x: Tensor) -> Tensor:
    return map_over(NUMBERS, "-x" if x.dtype.is_float else "sub_T(x_t(), x)", x=x)


@op
def Sign(x: Tensor) -> Tensor:
    if x.dtype.is_float:
        return map_over(FLOATS, "select(sign(x), x, is_nan(x))", x=x)
    return map_over(INTEGERS, f"i32_to_{x.dtype.kind}(i32(less_T(x_t(), x)) - i32(less_T(x, x_t())))", x=x)


@op
def Erf(x: Tensor) -> Tensor:
    # Before opset 13 it takes integers too.
    if x.dtype.kind in INTEGERS:
        return cast(Erf(cast(x, F32)), x.dtype)
    return map_over(FLOATS, "erf(x)", x=x)


@op
def IsNaN(x: Tensor) -> Tensor:
    return map_over(FLOATS, "is_nan(x)", BOOL, x=x)


@op
def IsInf(x: Tensor, *, detect_negative: int = 1, detect_positive: int = 1) -> Tensor:
    detected = "is_inf(x) && select(positive, negative, has_sign_bit(x)) != 0u"
    return map_over(FLOATS, detected, BOOL, x=x, negative=detect_negative, positive=detect_positive)
