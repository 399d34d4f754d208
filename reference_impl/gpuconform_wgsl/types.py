"""WGSL's types, with their layout in memory and their constructors."""

import functools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from gpuconform_wgsl.errors import Unsupported
from gpuconform_wgsl.values import (
    BOOL,
    Array,
    DType,
    SubgroupMatrix,
    Value,
    convert,
    each_member,
    spread,
    stack,
)


def round_up(value: int, step: int) -> int:
    return -(-value // step) * step


@dataclass(frozen=True, eq=False)
class Type:
    size: int
    align: int

    @functools.cached_property
    def layout(self) -> Value:
        """A value of this type's form, which holds each scalar's offset in bytes."""
        raise Unsupported("a subgroup matrix cannot be put in an array or in memory")

    @functools.cached_property
    def zero(self) -> Value:
        raise Unsupported("a subgroup matrix cannot be put in an array or in memory")

    def construct(self, *arguments: Value) -> Value:
        raise NotImplementedError

    def accept(self, value: Value) -> Value:
        """The value as it is assigned, passed or returned: an abstract number takes this type."""
        return value.astype(self.zero.dtype, copy=False) if isinstance(value, np.ndarray) else value


@dataclass(frozen=True, eq=False)
class Scalar(Type):
    dtype: DType

    @functools.cached_property
    def layout(self) -> Array:
        return np.zeros(1, np.intp)

    @functools.cached_property
    def zero(self) -> Array:
        return np.zeros(1, self.dtype)

    def construct(self, *arguments: Array) -> Array:
        return convert(arguments[0], self.dtype)


@dataclass(frozen=True, eq=False)
class Series(Type):
    """An array, and the base of vectors and matrices. A count of 0 is that of a runtime-sized array."""

    element: Type
    count: int

    @functools.cached_property
    def stride(self) -> int:
        return round_up(self.element.size, self.element.align)

    @functools.cached_property
    def layout(self) -> Value:
        starts = np.arange(self.count) * self.stride
        return each_member(lambda offsets: np.add.outer(starts, offsets), self.element.layout)

    @functools.cached_property
    def zero(self) -> Value:
        if isinstance(self.element, SubgroupMatrixType):
            return super().zero
        return each_member(lambda zero: np.zeros((self.count, *zero.shape), zero.dtype), self.element.zero)

    def construct(self, *arguments: Value) -> Value:
        return each_member(stack, *map(self.element.accept, arguments))


class Vector(Series):
    def construct(self, *arguments: Array) -> Array:
        parts: list[Array] = [self.element.construct(argument) for argument in arguments]
        if len(parts) == 1:
            return parts[0] if parts[0].ndim == 2 else parts[0][None].repeat(self.count, axis=0)
        return stack(*(component for part in parts for component in (part if part.ndim == 2 else [part])))


class Matrix(Series):
    def construct(self, *arguments: Array) -> Array:
        whole = convert(arguments[0] if len(arguments) == 1 else stack(*arguments), self.zero.dtype)
        return whole.reshape(*self.zero.shape[:-1], -1)


@dataclass(frozen=True, eq=False)
class Struct(Type):
    members: dict[str, Type]
    offsets: dict[str, int]

    @functools.cached_property
    def layout(self) -> Value:
        return {
            name: each_member(functools.partial(np.add, self.offsets[name]), member.layout)
            for name, member in self.members.items()
        }

    @functools.cached_property
    def zero(self) -> Value:
        return {name: member.zero for name, member in self.members.items()}

    def construct(self, *arguments: Value) -> Value:
        return {name: part.accept(x) for (name, part), x in zip(self.members.items(), arguments, strict=True)}


@dataclass(frozen=True, eq=False)
class SubgroupMatrixType(Type):
    dtype: DType
    columns: int
    rows: int

    @functools.cached_property
    def zero(self) -> SubgroupMatrix:
        return self.construct(np.zeros(1))

    def construct(self, *arguments: Array) -> SubgroupMatrix:
        if arguments[0].size > 1:
            raise Unsupported("a subgroup matrix is filled with a value that varies")
        elements = spread(arguments[0].astype(self.dtype), self.rows * self.columns)
        return SubgroupMatrix(elements.reshape(1, self.rows, self.columns))


POINTER = Type(0, 0)


@functools.cache
def scalar(dtype: DType) -> Scalar:
    size = 4 if dtype == BOOL else dtype.itemsize
    return Scalar(size, size, dtype)


@functools.cache
def vector(element: Type, count: int) -> Vector:
    return Vector(count * element.size, round_up(count, 2) * element.size, element, count)


@functools.cache
def matrix(element: Type, columns: int, rows: int) -> Matrix:
    column = vector(element, rows)
    return Matrix(columns * column.align, column.align, column, columns)


def array(element: Type, count: int) -> Series:
    return Series(count * round_up(element.size, element.align), element.align, element, count)


def struct(members: Iterable[tuple[str, Type, int, int]]) -> Struct:
    """Lay out members, each given with its size and its alignment."""
    types, offsets, end, widest = {}, {}, 0, 1
    for name, member, size, align in members:
        types[name], offsets[name] = member, round_up(end, align)
        end, widest = offsets[name] + size, max(widest, align)
    return Struct(round_up(end, widest), widest, types, offsets)


def shaped(element: Type, extents: Sequence[int]) -> Series:
    """A vector, or a matrix if there are two extents."""
    return vector(element, *extents) if len(extents) == 1 else matrix(element, *extents)
