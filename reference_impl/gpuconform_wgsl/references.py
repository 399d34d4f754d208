"""References: the places that expressions such as `tile[row][column].x` name.

An index out of bounds is replaced by 0 and remembered. Its lanes then read a stray value and write nothing.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gpuconform_wgsl.errors import InvalidShader
from gpuconform_wgsl.machine import Access, Machine, Memory, Overrun
from gpuconform_wgsl.reports import Kind
from gpuconform_wgsl.types import Series, Struct, Type, Vector
from gpuconform_wgsl.values import Array, Mask, Value, each_member, spread

Position = int | Array
"""An index or an offset, which is a plain int if all lanes agree on it."""


def _checked(index: Array, bound: int) -> tuple[Position, tuple[Overrun, ...]]:
    if len(index) == 1 and 0 <= (position := int(index[0])) < bound:
        return position, ()
    positions = index.astype(np.intp)
    outside = positions.view(np.uintp) >= bound
    if not np.count_nonzero(outside):
        return positions, ()
    positions[outside] = 0
    return positions, (Overrun(outside, index, bound),)


class Reference:
    __slots__ = ()
    name: str
    overruns: tuple[Overrun, ...]

    def element(self, index: Array) -> "Reference":
        raise NotImplementedError

    def member(self, name: str) -> "Reference | None":
        """None if this is no structure."""
        raise NotImplementedError

    def load(self, machine: Machine) -> Value:
        raise NotImplementedError

    def store(self, machine: Machine, value: Value) -> None:
        raise NotImplementedError

    def lanes_in_bounds(self, machine: Machine, kind: Kind) -> Mask:
        """The active lanes whose indices are all in bounds. The checks hear of the others."""
        inside = machine.active
        for overrun in self.overruns:
            machine.overrun(kind, self.name, overrun)
            inside = inside & ~overrun.lanes
        return inside

    def with_strays(self, machine: Machine, value: Array) -> Array:
        for overrun in self.overruns:
            stray = machine.stray_value(Kind.READ_OUT_OF_BOUNDS, self.name, value.dtype)
            value = np.where(overrun.lanes, stray, value)
        return value


class Pointer(NamedTuple):
    reference: Reference


@dataclass(slots=True)
class Register:
    """Holds a variable of which each invocation has its own, or one member of such a structure."""

    value: Value
    owners: Mask
    """The lanes that declared it. While just those run, a store needs no mask."""
    is_shared: bool = True
    """True if the array may be some other value too, so that it must be copied before a part is written."""


@dataclass(slots=True)
class LocalReference(Reference):
    name: str
    registers: Value
    """A register, or a structure of them."""
    path: tuple[Position, ...] = ()
    overruns: tuple[Overrun, ...] = ()

    @classmethod
    def holding(cls, name: str, value: Value, owners: Mask) -> "LocalReference":
        return cls(name, each_member(lambda part: Register(part, owners), value))

    def element(self, index: Array) -> Reference:
        register = self.registers
        while isinstance(register, dict):
            register = next(iter(register.values()))
        position, overruns = _checked(index, register.value.shape[len(self.path)])
        return LocalReference(self.name, self.registers, (*self.path, position), self.overruns + overruns)

    def member(self, name: str) -> Reference | None:
        if not isinstance(self.registers, dict):
            return None
        return LocalReference(self.name, self.registers[name], self.path, self.overruns)

    def load(self, machine: Machine) -> Value:
        if isinstance(self.registers, dict):
            return {name: part.load(machine) for name in self.registers if (part := self.member(name))}
        whole = self.registers.value
        if not self.path:
            self.registers.is_shared = True
            return whole
        if self._is_uniform():
            return whole[self.path].copy()
        self.lanes_in_bounds(machine, Kind.READ_OUT_OF_BOUNDS)
        lanes = machine.lanes.all if whole.shape[-1] > 1 else 0
        return self.with_strays(machine, np.moveaxis(whole[*self.path, ..., lanes], 0, -1))

    def store(self, machine: Machine, value: Value) -> None:
        register = self.registers
        if isinstance(register, dict):
            for name in register:
                if part := self.member(name):
                    part.store(machine, value[name])
            return
        if isinstance(value, np.ndarray):
            value = value.astype(register.value.dtype, copy=False)
        if self.path:
            self._store_part(machine, register, value)
        else:
            register.value = (
                value if machine.active is register.owners else machine.blend(value, register.value)
            )
            register.is_shared = True

    def _store_part(self, machine: Machine, register: Register, value: Array) -> None:
        is_uniform, is_unmasked = self._is_uniform(), machine.active is register.owners
        lanes = value.shape[-1] if is_uniform and is_unmasked else machine.lanes.count
        if register.is_shared or lanes > register.value.shape[-1]:
            register.value = spread(register.value, max(lanes, register.value.shape[-1])).copy()
            register.is_shared = False
        if is_uniform:
            np.copyto(register.value[self.path], value, where=is_unmasked or machine.active)
            return
        writers = self.lanes_in_bounds(machine, Kind.WRITE_OUT_OF_BOUNDS).nonzero()[0]
        path = [step if isinstance(step, int) else spread(step, lanes)[writers] for step in self.path]
        register.value[*path, ..., writers] = np.moveaxis(spread(value, lanes)[..., writers], -1, 0)

    def _is_uniform(self) -> bool:
        return all(type(step) is int for step in self.path)


@dataclass(slots=True)
class MemoryReference(Reference):
    name: str
    memory: Memory
    type: Type
    offset: Position = 0
    overruns: tuple[Overrun, ...] = ()
    vector_offset: Position | None = None

    @property
    def length(self) -> int:
        """A runtime-sized array takes the rest of its binding."""
        assert isinstance(self.type, Series)
        if length := self.type.count or (len(self.memory.data) - int(self.offset)) // self.type.stride:
            return length
        raise InvalidShader(f"the buffer of `{self.name}` is too small for one element")

    def element(self, index: Array) -> "MemoryReference":
        series = self.type
        if not isinstance(series, Series):
            raise TypeError(f"that part of `{self.name}` has no elements")
        position, overruns = _checked(index, self.length)
        offset, vector = self.offset + position * series.stride, isinstance(series, Vector)
        return MemoryReference(
            self.name,
            self.memory,
            series.element,
            offset,
            self.overruns + overruns,
            self.offset if vector else None,
        )

    def member(self, name: str) -> Reference | None:
        if not isinstance(self.type, Struct):
            return None
        offset = self.offset + self.type.offsets[name]
        return MemoryReference(self.name, self.memory, self.type.members[name], offset, self.overruns)

    def load(self, machine: Machine) -> Value:
        inside = self.lanes_in_bounds(machine, Kind.READ_OUT_OF_BOUNDS)

        def load_scalars(zero: Array, layout: Array) -> Array:
            cells = (self.offset + layout) // zero.itemsize
            if inside is machine.lanes.everyone:
                machine.read(Access(self.memory, zero.dtype, cells, machine.lanes.all))
            elif len(lanes := inside.nonzero()[0]):
                machine.read(Access(self.memory, zero.dtype, _of_lanes(cells, lanes), lanes))
            return self.with_strays(machine, self.memory.cells(zero.dtype).take(cells))

        return each_member(load_scalars, self.type.zero, self.type.layout)

    def store(self, machine: Machine, value: Value) -> None:
        lanes = self.lanes_in_bounds(machine, Kind.WRITE_OUT_OF_BOUNDS).nonzero()[0]

        def store_scalars(zero: Array, layout: Array, scalars: Array) -> None:
            def of_writers(array: Array) -> Array:
                return spread(_of_lanes(array, lanes), len(lanes))

            cells, vector = of_writers((self.offset + layout) // zero.itemsize), None
            if self.vector_offset is not None:
                vector = of_writers((self.vector_offset + layout) // zero.itemsize)
            access = Access(self.memory, zero.dtype, cells, lanes, vector=vector)
            machine.write(access, of_writers(scalars.astype(zero.dtype, copy=False)))

        if len(lanes):
            each_member(store_scalars, self.type.zero, self.type.layout, value)


def _of_lanes(array: Array, lanes: Array) -> Array:
    return array if array.shape[-1] in (1, len(lanes)) else array.take(lanes, axis=-1)
