"""Barriers and atomics. Lanes run in step, so a barrier has nothing to wait for: it only tells the checks."""

import functools
from collections.abc import Callable, Iterator

import numpy as np

from gpuconform_wgsl.machine import Access, Machine
from gpuconform_wgsl.references import MemoryReference, Pointer
from gpuconform_wgsl.reports import Kind
from gpuconform_wgsl.values import U32, Array, Value, spread

_UPDATES: dict[str, Callable[..., Array]] = {
    "atomicAdd": np.add,
    "atomicSub": np.subtract,
    "atomicMax": np.maximum,
    "atomicMin": np.minimum,
    "atomicAnd": np.bitwise_and,
    "atomicOr": np.bitwise_or,
    "atomicXor": np.bitwise_xor,
    "atomicExchange": lambda _, new: new,
}


def shared(pointer: Pointer) -> MemoryReference:
    assert isinstance(pointer.reference, MemoryReference)
    return pointer.reference


def _barrier(function: str, space: str, machine: Machine) -> None:
    for watcher in machine.watchers:
        watcher.barrier(function, space)


def _workgroup_uniform_load(machine: Machine, pointer: Pointer) -> Value:
    _barrier("workgroupUniformLoad", "workgroup", machine)
    value = pointer.reference.load(machine)
    _barrier("workgroupUniformLoad", "workgroup", machine)
    return value


def _accesses(machine: Machine, pointer: Pointer, kind: Kind) -> Access:
    reference = shared(pointer)
    lanes = reference.lanes_in_bounds(machine, kind).nonzero()[0]
    cells = spread((reference.offset + reference.type.layout) // 4, machine.lanes.count)[lanes]
    return Access(reference.memory, reference.type.zero.dtype, cells, lanes, is_atomic=True)


def _turns(access: Access) -> Iterator[Access]:
    """Split the access so that no cell comes twice in a part. Lower lanes go first."""
    order = np.argsort(access.cells, kind="stable")
    ordered = access.cells[order]
    turn = np.arange(len(order)) - np.searchsorted(ordered, ordered)
    by_turn = order[np.argsort(turn, kind="stable")]
    for part in np.split(by_turn, np.cumsum(np.bincount(turn)))[:-1]:
        yield access._replace(cells=access.cells[part], lanes=access.lanes[part])


def _operand(machine: Machine, access: Access, value: Array) -> Array:
    return spread(value.astype(access.dtype, copy=False), machine.lanes.count)


def _update(update: Callable[..., Array], machine: Machine, pointer: Pointer, *operands: Array) -> Array:
    access = _accesses(machine, pointer, Kind.WRITE_OUT_OF_BOUNDS)
    columns = [_operand(machine, access, operand) for operand in operands]
    old = np.zeros(machine.lanes.count, access.dtype)
    for turn in _turns(access):
        machine.read(turn)
        old[turn.lanes] = found = access.memory.cells(access.dtype)[turn.cells]
        machine.write(turn, update(found, *(column[turn.lanes] for column in columns)))
    return old


def _compare_exchange(machine: Machine, pointer: Pointer, expected: Array, new: Array) -> Value:
    def exchange(found: Array, wanted: Array, replacement: Array) -> Array:
        return np.where(found == wanted, replacement, found)

    old = _update(exchange, machine, pointer, expected, new)
    return {"old_value": old, "exchanged": old == expected}


def _atomic_load(machine: Machine, pointer: Pointer) -> Array:
    access = _accesses(machine, pointer, Kind.READ_OUT_OF_BOUNDS)
    values = np.zeros(machine.lanes.count, access.dtype)
    if len(access.lanes):
        machine.read(access)
        values[access.lanes] = access.memory.cells(access.dtype)[access.cells]
    return pointer.reference.with_strays(machine, values)


def _atomic_store(machine: Machine, pointer: Pointer, value: Array) -> None:
    access = _accesses(machine, pointer, Kind.WRITE_OUT_OF_BOUNDS)
    if len(access.lanes):
        machine.write(access, _operand(machine, access, value)[access.lanes])


FUNCTIONS: dict[str, Callable[..., Value]] = {
    **{name: functools.partial(_update, update) for name, update in _UPDATES.items()},
    "atomicCompareExchangeWeak": _compare_exchange,
    "atomicLoad": _atomic_load,
    "atomicStore": _atomic_store,
    "arrayLength": lambda _, pointer: np.array([shared(pointer).length], U32),
    "storageBarrier": functools.partial(_barrier, "storageBarrier", "storage"),
    "workgroupBarrier": functools.partial(_barrier, "workgroupBarrier", "workgroup"),
    "workgroupUniformLoad": _workgroup_uniform_load,
}
