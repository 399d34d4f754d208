"""Values as numpy arrays, whose last axis has one lane for each invocation.

A scalar has the shape (lanes,), a vec4 (4, lanes), a mat2x3 (2, 3, lanes), and an array one more axis in
front. A value that is the same in every invocation has a single lane, which numpy broadcasts.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Mask = NDArray[np.bool_]
DType = np.dtype[Any]
Value = Any
"""An array, a pointer, a `SubgroupMatrix`, or a structure: a dict of its members' values.

An array of structures is held as a structure of arrays.
"""

BOOL, I32, U32, F16, F32 = (np.dtype(name) for name in ("bool", "int32", "uint32", "float16", "float32"))
ABSTRACT_INT, ABSTRACT_FLOAT = np.dtype("int64"), np.dtype("float64")
SCALARS: dict[str, DType] = {"bool": BOOL, "i32": I32, "u32": U32, "f16": F16, "f32": F32}
SUFFIXES: dict[str, DType] = {"i": I32, "u": U32, "h": F16, "f": F32}
_CONCRETE: dict[DType, DType] = {ABSTRACT_INT: I32, ABSTRACT_FLOAT: F32}


class SubgroupMatrix(NamedTuple):
    elements: Array
    """Has the shape (subgroups, rows, columns), as the invocations of a subgroup share one matrix."""


def each_member(function: Callable[..., Value], value: Value, *others: Value) -> Value:
    """Apply the function to the values, or member by member if they are structures."""
    if isinstance(value, dict):
        return {name: each_member(function, part, *(x[name] for x in others)) for name, part in value.items()}
    return function(value, *others)


def convert(value: Array, dtype: DType) -> Array:
    """A float becomes an integer by rounding toward zero, and saturates."""
    if value.dtype == dtype:
        return value
    if value.dtype.kind == "f" and dtype.kind in "iu":
        limits = np.iinfo(dtype)
        value = np.clip(np.nan_to_num(value.astype(np.float64)), limits.min, limits.max)
    return value.astype(dtype)


def concrete(value: Value) -> Value:
    """An abstract number that nothing else gives a type is an i32 or an f32."""
    if isinstance(value, np.ndarray) and value.dtype in _CONCRETE:
        return value.astype(_CONCRETE[value.dtype])
    return value


def common_dtype(*values: Array) -> DType:
    """Abstract numbers take the type of a concrete one beside them."""
    dtype: DType = ABSTRACT_INT
    for value in values:
        if value.dtype not in _CONCRETE:
            return value.dtype
        if value.dtype == ABSTRACT_FLOAT:
            dtype = ABSTRACT_FLOAT
    return dtype


def unify(*values: Array) -> list[Array]:
    dtype = common_dtype(*values)
    return [value.astype(dtype, copy=False) for value in values]


def spread(value: Array, lanes: int) -> Array:
    """Give a value that is the same in every invocation a lane for each."""
    return value if value.shape[-1] == lanes else value.repeat(lanes, axis=-1)


def stack(*parts: Array) -> Array:
    """Make the parts the elements of a vector, a matrix or an array."""
    lanes = max(part.shape[-1] for part in parts)
    stacked = np.empty((len(parts), *parts[0].shape[:-1], lanes), common_dtype(*parts))
    for number, part in enumerate(parts):
        stacked[number] = part
    return stacked


def bits(value: Array) -> Array:
    return value.view(f"u{value.itemsize}")


def reinterpret(value: Array, dtype: DType) -> Array:
    """The same bytes as a scalar or a vector of another type."""
    if value.itemsize == dtype.itemsize:
        return value.view(dtype)
    components = np.ascontiguousarray(np.atleast_2d(value).T).view(dtype).T
    return components[0] if len(components) == 1 else components


def poison(dtype: DType) -> Array:
    """A value that shows in whatever is computed from it.

    Infinity shows better than NaN, which `max` and comparisons drop. The integer is large in any packing.
    """
    return np.array([np.inf if dtype.kind == "f" else 0x7F7F7F7F]).astype(dtype)
