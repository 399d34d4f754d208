"""Subgroup matrices, as in Dawn's `chromium_experimental_subgroup_matrix`.

Each function takes its template arguments first. The checks see a subgroup's accesses as its first lane's.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from gpuconform_wgsl.errors import Unsupported
from gpuconform_wgsl.machine import Access, Machine, Overrun
from gpuconform_wgsl.references import MemoryReference, Pointer
from gpuconform_wgsl.reports import Kind
from gpuconform_wgsl.synchronization import shared
from gpuconform_wgsl.types import Series
from gpuconform_wgsl.values import F32, Array, DType, Mask, SubgroupMatrix, Value, spread

ORDERS = ("row_major", "col_major")


def _announce(machine: Machine, function: str) -> None:
    for watcher in machine.watchers:
        watcher.subgroup_matrix(function)


def _locate(
    machine: Machine,
    array: MemoryReference,
    like: Array,
    template: Sequence[Any],
    placing: Sequence[Array],
    kind: Kind,
) -> tuple[Access, Mask]:
    """The access to a matrix shaped `like`, and which of its elements that takes in: those in bounds.

    `placing` is the offset and the stride, which count array elements. An older form of the extension has
    the order between the two, and not in the template.
    """
    assert isinstance(array.type, Series)
    element, lanes = array.type.element, machine.lanes
    if element.zero.dtype != like.dtype:
        raise Unsupported("a subgroup matrix in an array of another type")

    def of_subgroups(value: Array) -> Array:
        return spread(np.atleast_1d(value), lanes.count)[lanes.leaders, None, None]

    offset, *order, stride = placing
    line, along = np.indices(like.shape[1:])
    if "col_major" in template or any(order):
        line, along = along, line
    step, component = np.divmod(along, element.zero.size)
    index = of_subgroups(offset) + of_subgroups(stride) * line + step
    inside, is_active = index < array.length, of_subgroups(array.lanes_in_bounds(machine, kind))
    if not inside.all():
        last = index.max(axis=(1, 2))[lanes.subgroup]
        machine.overrun(kind, array.name, Overrun(last >= array.length, last, array.length))
    cells = (of_subgroups(np.asarray(array.offset)) + index * array.type.stride) // like.itemsize + component
    taken = inside & is_active
    return Access(array.memory, like.dtype, cells[taken], lanes.leaders[taken.nonzero()[0]]), taken


def _load(template: Sequence[Any], machine: Machine, pointer: Pointer, *placing: Array) -> SubgroupMatrix:
    _announce(machine, "subgroupMatrixLoad")
    array, like = shared(pointer), template[0].zero.elements
    access, taken = _locate(machine, array, like, template, placing, Kind.READ_OUT_OF_BOUNDS)
    elements = np.full(taken.shape, machine.stray_value(Kind.READ_OUT_OF_BOUNDS, array.name, like.dtype))
    if len(access.lanes):
        machine.read(access)
        elements[taken] = array.memory.cells(like.dtype)[access.cells]
    return SubgroupMatrix(elements)


def _store(
    template: Sequence[Any],
    machine: Machine,
    pointer: Pointer,
    offset: Array,
    matrix: SubgroupMatrix,
    *rest: Array,
) -> None:
    _announce(machine, "subgroupMatrixStore")
    placing = (offset, *rest)
    access, taken = _locate(
        machine, shared(pointer), matrix.elements, template, placing, Kind.WRITE_OUT_OF_BOUNDS
    )
    if len(access.lanes):
        machine.write(access, np.broadcast_to(matrix.elements, taken.shape)[taken])


def _multiply(
    template: Sequence[Any],
    machine: Machine,
    left: SubgroupMatrix,
    right: SubgroupMatrix,
    *start: SubgroupMatrix,
) -> SubgroupMatrix:
    """Floats are summed in f32 and rounded once. The extension leaves the precision to the GPU."""
    _announce(machine, "subgroupMatrixMultiply")
    dtype: DType = start[0].elements.dtype if start else template[0].dtype
    wide = F32 if dtype.kind == "f" else dtype
    product = left.elements.astype(wide) @ right.elements.astype(wide)
    return SubgroupMatrix((product + start[0].elements if start else product).astype(dtype))


FUNCTIONS: dict[str, Callable[..., Value]] = {
    "subgroupMatrixLoad": _load,
    "subgroupMatrixStore": _store,
    "subgroupMatrixMultiply": _multiply,
    "subgroupMatrixMultiplyAccumulate": _multiply,
}
