"""WGSL's operators. Each rounds its result to its own type, so f16 arithmetic is true f16."""

import functools
from collections.abc import Callable, Iterable

import numpy as np

from gpuconform_wgsl.values import ABSTRACT_INT, Array, unify


def total(terms: Iterable[Array]) -> Array:
    """Sum over the first axis, in order, rounding each partial sum."""
    return functools.reduce(np.add, terms)


def _multiply(left: Array, right: Array) -> Array:
    match left.ndim, right.ndim:
        case 3, 2:
            return total(left * right[:, None])
        case 2, 3:
            return total((left * right).swapaxes(0, 1))
        case 3, 3:
            return np.stack([_multiply(left, column) for column in right])
    product: Array = left * right
    return product


def _divide(left: Array, right: Array) -> Array:
    """Integers round toward zero, and a division by zero gives the dividend."""
    quotient: Array
    if left.dtype.kind == "f":
        quotient = left / right
    elif left.dtype.kind == "u":
        quotient = left // np.maximum(right, 1)
    else:
        divisor = right + (right == 0)
        quotient = (left - np.fmod(left, divisor)) // divisor
    return quotient


def _remainder(left: Array, right: Array) -> Array:
    """For floats WGSL defines it by this formula, which is inexact where the quotient is large."""
    remainder: Array = (
        left - right * np.trunc(left / right) if left.dtype.kind == "f" else np.fmod(left, right)
    )
    return remainder


UNARY: dict[str, Callable[[Array], Array]] = {"-": np.negative, "!": np.logical_not, "~": np.invert}
_SHIFTS: dict[str, Callable[[Array, Array], Array]] = {"<<": np.left_shift, ">>": np.right_shift}
_BINARY: dict[str, Callable[[Array, Array], Array]] = {
    "+": np.add,
    "-": np.subtract,
    "*": _multiply,
    "/": _divide,
    "%": _remainder,
    "&": np.bitwise_and,
    "|": np.bitwise_or,
    "^": np.bitwise_xor,
    "==": np.equal,
    "!=": np.not_equal,
    "<": np.less,
    "<=": np.less_equal,
    ">": np.greater,
    ">=": np.greater_equal,
}


def binary(operator: str, left: Array, right: Array) -> Array:
    if operator in _SHIFTS:
        distance = right if left.dtype == right.dtype == ABSTRACT_INT else right & 31
        return _SHIFTS[operator](left, distance.astype(left.dtype, copy=False))
    if left.dtype != right.dtype:
        left, right = unify(left, right)
    return _BINARY[operator](left, right)
