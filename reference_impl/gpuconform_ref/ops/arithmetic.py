"""Binary and variadic arithmetic."""

from collections.abc import Sequence

from gpuconform_ref.dtypes import BOOL
from gpuconform_ref.errors import require
from gpuconform_ref.kernels.checked import FLOATS, NUMBERS, Kinds, common_type, map_over
from gpuconform_ref.kernels.elementwise import elementwise
from gpuconform_ref.registry import op
from gpuconform_ref.tensor import Tensor


@op
def Add(a: Tensor, b: Tensor) -> Tensor:
    return map_over(NUMBERS, "add_T(a, b)", a=a, b=b)


@op
def Sub(a: Tensor, b: Tensor) -> Tensor:
    return map_over(NUMBERS, "sub_T(a, b)", a=a, b=b)


@op
def Mul(a: Tensor, b: Tensor) -> Tensor:
    return map_over(NUMBERS, "mul_T(a, b)", a=a, b=b)


@op
def Div(a: Tensor, b: Tensor) -> Tensor:
    return map_over(NUMBERS, "div_T(a, b)", a=a, b=b)


@op
def Mod(a: Tensor, b: Tensor, *, fmod: int = 0) -> Tensor:
    require(fmod in (0, 1), f"fmod is {fmod}, not 0 or 1")
    return map_over(NUMBERS, "fmod_T(a, b)" if fmod else "mod_T(a, b)", a=a, b=b)


@op
def Pow(x: Tensor, y: Tensor) -> Tensor:
    require(BOOL not in (x.dtype, y.dtype), "an input cannot be bool")
    base, exponent = x.dtype.kind, y.dtype.kind
    power = f"safe_pow({base}_to_f32(x), {exponent}_to_f32(y))"
    if x.dtype.is_float:
        return elementwise(power, x=x, y=y)
    # An integer to a whole power stays in integers, which hold more digits than f32.
    whole = f"pow_i64({base}_to_i64(x), {exponent}_to_i64(y))"
    if y.dtype.is_float:
        whole = f"select(f32_to_i64({power}), {whole}, y == trunc(y))"
    return elementwise(f"i64_to_{base}({whole})", x=x, y=y)


@op
def Max(*inputs: Tensor) -> Tensor:
    return _fold(NUMBERS, "max_T(a, b)", inputs)


@op
def Min(*inputs: Tensor) -> Tensor:
    return _fold(NUMBERS, "min_T(a, b)", inputs)


@op
def Sum(*inputs: Tensor) -> Tensor:
    return _fold(FLOATS, "a + b", inputs)


@op
def Mean(*inputs: Tensor) -> Tensor:
    return _fold(FLOATS, "a + b", inputs, last="div_f32(a + b, count)", count=float(len(inputs)))


def _fold(kinds: Kinds, step: str, inputs: Sequence[Tensor], last: str = "", **scalars: float) -> Tensor:
    """Two at a time, so that the device's bindings do not limit arity. Only the last step narrows."""
    require(inputs, "there are no inputs")
    dtype = common_type(kinds, *inputs)
    total, *others = inputs
    for x in others[:-1]:
        total = elementwise(step, dtype.computed, a=total, b=x)
    return elementwise(last or step, dtype, a=total, b=others[-1], **scalars) if others else total
