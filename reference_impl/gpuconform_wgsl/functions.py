"""The built-in functions that compute a value from their arguments alone."""

from collections.abc import Callable
from typing import Any

import numpy as np

from gpuconform_wgsl.operators import total
from gpuconform_wgsl.values import (
    ABSTRACT_FLOAT,
    F16,
    F32,
    I32,
    U32,
    Array,
    Value,
    concrete,
    convert,
    each_member,
    reinterpret,
    stack,
    unify,
)

Function = Callable[..., Value]
_I8, _U8, _I16, _U16 = (np.dtype(name) for name in ("int8", "uint8", "int16", "uint16"))


def _same_type(function: Function) -> Function:
    return lambda *arguments: function(*unify(*arguments))


def _rounded_once(function: Function) -> Function:
    """Compute in double precision, and round to the type of the arguments."""

    def rounded(*arguments: Array) -> Value:
        alike = unify(*arguments)
        dtype = alike[0].dtype if alike[0].dtype.kind == "f" else ABSTRACT_FLOAT
        return function(*(argument.astype(np.float64) for argument in alike)).astype(dtype)

    return rounded


def _clamp(value: Array, low: Any, high: Any) -> Value:
    return np.fmin(np.fmax(value, low), high)


def _length(value: Array) -> Value:
    return np.sqrt(total(np.atleast_2d(value * value)))


def _smoothstep(low: Array, high: Array, value: Array) -> Value:
    ratio = _clamp((value - low) / (high - low), 0, 1)
    return ratio * ratio * (3 - 2 * ratio)


def _frexp(value: Array) -> Value:
    fraction, exponent = np.frexp(value)
    return {"fract": fraction, "exp": exponent}


def _bit_length(value: Array) -> Value:
    return np.frexp(value.astype(U32).astype(np.float64))[1]


def _on_bits(function: Function) -> Function:
    """For functions of a 32-bit integer whose result has the integer's type."""
    return lambda value: function(concrete(value)).astype(concrete(value).dtype)


def _bit_field(offset: Array, count: Array) -> tuple[Array, Array]:
    start = np.minimum(offset, 32).astype(np.int64)
    return start, np.minimum(count.astype(np.int64), 32 - start)


def _extract_bits(value: Array, offset: Array, count: Array) -> Value:
    """Moving the field to the top of 64 bits and back extends its sign, if the type has one."""
    value, (start, width) = concrete(value), _bit_field(offset, count)
    wide = value.dtype.kind + "8"
    at_top = value.astype(wide) << (64 - start - width).astype(wide)
    return np.where(width, at_top >> (64 - width).astype(wide), 0).astype(value.dtype)


def _insert_bits(value: Array, new: Array, offset: Array, count: Array) -> Value:
    (value, new), (start, width) = map(concrete, unify(value, new)), _bit_field(offset, count)
    field = ((1 << width) - 1) << start
    return (value & ~field | new.astype(np.int64) << start & field).astype(value.dtype)


def _pack(value: Array, part: np.dtype[Any]) -> Array:
    return reinterpret(value.astype(part), U32)


def _unpack(word: Array, part: np.dtype[Any]) -> Array:
    return reinterpret(convert(word, U32), part)


def _pack_normalized(part: np.dtype[Any]) -> Function:
    most, least = np.iinfo(part).max, -1 if part.kind == "i" else 0
    return lambda value: _pack(np.floor(0.5 + most * _clamp(value.astype(F32), least, 1)), part)


def _unpack_normalized(part: np.dtype[Any]) -> Function:
    return lambda word: np.maximum(_unpack(word, part).astype(F32) / np.iinfo(part).max, -1)


_INEXACT: dict[str, Function] = {
    "acos": np.arccos,
    "acosh": np.arccosh,
    "asin": np.arcsin,
    "asinh": np.arcsinh,
    "atan": np.arctan,
    "atan2": np.arctan2,
    "atanh": np.arctanh,
    "cos": np.cos,
    "cosh": np.cosh,
    "exp": np.exp,
    "exp2": np.exp2,
    "inverseSqrt": lambda x: 1 / np.sqrt(x),
    "log": np.log,
    "log2": np.log2,
    # WGSL's pow is exp2(y * log2(x)), so it has no value at a negative base.
    "pow": lambda x, y: np.where(x < 0, np.nan, np.power(x, y)),
    "sin": np.sin,
    "sinh": np.sinh,
    "sqrt": np.sqrt,
    "tan": np.tan,
    "tanh": np.tanh,
}
INEXACT = frozenset(_INEXACT)
"""A GPU may compute these less exactly than the simulator does."""

_OF_FLOATS: dict[str, Function] = _INEXACT | {
    "ceil": np.ceil,
    "cross": lambda a, b: np.cross(a, b, axis=0),
    "degrees": np.degrees,
    "determinant": lambda m: np.linalg.det(m.T),
    "distance": lambda a, b: _length(a - b),
    "floor": np.floor,
    "fma": lambda a, b, c: a * b + c,
    "fract": lambda x: x - np.floor(x),
    "length": _length,
    "mix": lambda a, b, t: a * (1 - t) + b * t,
    "normalize": lambda v: v / _length(v),
    "radians": np.radians,
    "round": np.rint,
    "saturate": lambda x: _clamp(x, 0, 1),
    "smoothstep": _smoothstep,
    "step": np.less_equal,
    "trunc": np.trunc,
}
_OF_NUMBERS: dict[str, Function] = {
    "abs": np.abs,
    "clamp": _clamp,
    "dot": lambda a, b: total(a * b),
    "max": np.fmax,
    "min": np.fmin,
    "sign": np.sign,
}
_OF_BITS: dict[str, Function] = {
    "countLeadingZeros": lambda x: 32 - _bit_length(x),
    "countOneBits": lambda x: np.bitwise_count(x.astype(U32)),
    "countTrailingZeros": lambda x: _bit_length((x & -x) - 1),
    "firstLeadingBit": lambda x: _bit_length(np.where(x < 0, ~x, x)) - 1,
    "firstTrailingBit": lambda x: _bit_length(x & -x) - 1,
    "reverseBits": lambda x: sum((x.astype(U32) >> bit & 1) << (31 - bit) for bit in range(32)),
}

FUNCTIONS: dict[str, Function] = {
    **{name: _rounded_once(function) for name, function in _OF_FLOATS.items()},
    **{name: _same_type(function) for name, function in _OF_NUMBERS.items()},
    **{name: _on_bits(function) for name, function in _OF_BITS.items()},
    "all": lambda x: np.atleast_2d(x).all(axis=0),
    "any": lambda x: np.atleast_2d(x).any(axis=0),
    "select": lambda if_false, if_true, condition: np.where(condition, *unify(if_true, if_false)),
    "transpose": lambda m: m.swapaxes(0, 1),
    "array": lambda *elements: each_member(stack, *elements),
    "extractBits": _extract_bits,
    "insertBits": _insert_bits,
    "frexp": _frexp,
    "ldexp": lambda x, exponent: np.ldexp(x, exponent.astype(I32)),
    "modf": lambda x: {"fract": x - np.trunc(x), "whole": np.trunc(x)},
    "quantizeToF16": lambda x: x.astype(F16).astype(F32),
    "dot4I8Packed": lambda a, b: total(_unpack(a, _I8).astype(I32) * _unpack(b, _I8)),
    "dot4U8Packed": lambda a, b: total(_unpack(a, _U8).astype(U32) * _unpack(b, _U8)),
    "pack4xI8": lambda v: _pack(v, _I8),
    "pack4xU8": lambda v: _pack(v, _U8),
    "pack4xI8Clamp": lambda v: _pack(_clamp(v, -128, 127), _I8),
    "pack4xU8Clamp": lambda v: _pack(np.minimum(v, 255), _U8),
    "pack2x16float": lambda v: _pack(v, F16),
    "pack4x8snorm": _pack_normalized(_I8),
    "pack4x8unorm": _pack_normalized(_U8),
    "pack2x16snorm": _pack_normalized(_I16),
    "pack2x16unorm": _pack_normalized(_U16),
    "unpack4xI8": lambda word: _unpack(word, _I8).astype(I32),
    "unpack4xU8": lambda word: _unpack(word, _U8).astype(U32),
    "unpack2x16float": lambda word: _unpack(word, F16).astype(F32),
    "unpack4x8snorm": _unpack_normalized(_I8),
    "unpack4x8unorm": _unpack_normalized(_U8),
    "unpack2x16snorm": _unpack_normalized(_I16),
    "unpack2x16unorm": _unpack_normalized(_U16),
}
