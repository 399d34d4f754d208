"""Finds data races: two invocations access one location, one of them writes, and no barrier lies between.

A barrier orders the accesses of one workgroup, to one address space. Nothing orders those of two workgroups.
"""

import numpy as np

from gpuconform_wgsl.checks import Check, Log
from gpuconform_wgsl.machine import Access, Machine, Memory
from gpuconform_wgsl.reports import Kind
from gpuconform_wgsl.values import Array, DType, Mask, bits

_NOBODY = -1
_LAST = (1 << 31) - 1
"""A stamp has the number of an invocation in these bits, and above them how many barriers it has passed."""
_MOST_PENDING_READS = 128


class _History:
    """Who has accessed each cell. The lowest and the highest invocation suffice to find one that differs."""

    def __init__(self, cells: int, workgroup_size: int | None) -> None:
        """`workgroup_size` is given if several workgroups share the memory."""
        self._workgroup_size = workgroup_size
        self.is_empty = True
        # The rows are maxima: of stamps, of stamps with invocations counted down, and of both less barriers.
        self._highest = np.zeros((4 if workgroup_size else 2, cells), np.int64)

    def add(self, cells: Array, stamps: Array) -> None:
        self.is_empty = False
        keys = [stamps, stamps ^ _LAST]
        if self._workgroup_size:
            keys += [key & _LAST | _LAST + 1 for key in keys]
        for row, key in zip(self._highest, keys, strict=True):
            np.maximum.at(row, cells, key)

    def rivals(self, cells: Array, stamps: Array) -> Array | None:
        """For each access, another invocation whose access is not ordered with it. None if there is none."""
        if self.is_empty:
            return None
        seen, own = self._highest.take(cells, axis=1), stamps & _LAST
        others = seen & _LAST
        others[1::2] ^= _LAST
        clashes = (others != own) & (seen > _LAST)
        clashes[:2] &= seen[:2] | _LAST == stamps | _LAST
        if self._workgroup_size:
            clashes[2:] &= others[2:] // self._workgroup_size != own // self._workgroup_size
        return np.where(clashes, others, _NOBODY).max(axis=0) if clashes.any() else None

    def spans(self, cells: Array, stamps: Array) -> Mask:
        """True where several invocations accessed the cell, and this one lies among them."""
        high, low, own = self._highest[0, cells] & _LAST, ~self._highest[1, cells] & _LAST, stamps & _LAST
        among: Mask = (low < high) & (low <= own) & (own <= high)
        return among


class _Shadow:
    def __init__(self, cells: int, workgroup_size: int | None) -> None:
        self.reads, self.writes, self.component_writes = (_History(cells, workgroup_size) for _ in range(3))
        self.changed = np.zeros(cells, bool)
        """True where the latest write changed the value."""
        self.pending_reads: list[Access] = []
        """Reads of workgroup memory wait here, since a barrier usually makes them moot before any write."""


class Races(Check):
    def __init__(self, log: Log) -> None:
        super().__init__(log)
        self._shadows: dict[str, dict[tuple[Memory, DType], _Shadow]] = {"storage": {}}

    def start(self, machine: Machine) -> None:
        super().start(machine)
        first = _LAST + 1 + machine.lanes.first_invocation
        self._stamps = {"storage": first + machine.lanes.all, "workgroup": first + machine.lanes.all}
        self._shadows["workgroup"] = {}

    def barrier(self, function: str, space: str) -> None:
        is_for_all = self.machine.active is self.machine.lanes.everyone
        for shadow in self._shadows[space].values():
            if is_for_all and space == "workgroup":
                shadow.pending_reads.clear()
                shadow.reads.is_empty = shadow.writes.is_empty = shadow.component_writes.is_empty = True
            self._record_reads(shadow)
        self._stamps[space] += self.machine.active * (_LAST + 1)

    def load(self, access: Access) -> None:
        if access.is_atomic or not access.memory.is_writable:
            return
        shadow = self._shadow(access)
        shadow.pending_reads.append(access)
        if access.memory.space == "storage" or len(shadow.pending_reads) > _MOST_PENDING_READS:
            self._record_reads(shadow)
        if not shadow.writes.is_empty:
            cells, stamps = self._stamped(access)
            if (writers := shadow.writes.rivals(cells, stamps)) is not None:
                # If the reader has itself written the value that the others wrote, it cannot see another.
                matters = shadow.changed[cells] & ~shadow.writes.spans(cells, stamps)
                self._report(access, writers, matters, "is written by the first and read by the second")

    def store(self, access: Access, before: Array, values: Array) -> None:
        if access.is_atomic:
            return
        shadow, (cells, stamps) = self._shadow(access), self._stamped(access)
        changes = (bits(before) != bits(values)).ravel()
        self._record_reads(shadow)
        if (readers := shadow.reads.rivals(cells, stamps)) is not None:
            self._report(access, readers, changes, "is read by the first and written by the second")
        earlier = shadow.writes.rivals(cells, stamps)
        shadow.writes.add(cells, stamps)
        shadow.changed[cells] = changes
        if (writers := shadow.writes.rivals(cells, stamps)) is not None:
            differs = bits(access.memory.cells(access.dtype)[cells]) != bits(values).ravel()
            if earlier is not None:
                differs |= changes & (earlier != _NOBODY)
            self._report(access, writers, differs, "is written by both")
        elif access.vector is not None:
            self._store_component(shadow, access, access.vector, stamps)

    def _store_component(self, shadow: _Shadow, access: Access, vectors: Array, stamps: Array) -> None:
        """WGSL lets a write to one component access the whole vector, which can undo a write to another."""
        shadow.component_writes.add(vectors, stamps)
        if (writers := shadow.component_writes.rivals(vectors, stamps)) is not None:
            detail = "is in a vector of which both write a component"
            self._report_first(Kind.VECTOR_RACE, access, writers, writers != _NOBODY, detail)

    def _shadow(self, access: Access) -> _Shadow:
        memory, key = access.memory, (access.memory, access.dtype)
        shadows, lanes = self._shadows[memory.space], self.machine.lanes
        if key not in shadows:
            is_shared = memory.space == "storage" and lanes.grid != (1, 1, 1)
            shadows[key] = _Shadow(
                len(memory.cells(access.dtype)), lanes.workgroup_size if is_shared else None
            )
        return shadows[key]

    def _stamped(self, access: Access) -> tuple[Array, Array]:
        cells, lanes = access.flat()
        return cells, self._stamps[access.memory.space].take(lanes)

    def _record_reads(self, shadow: _Shadow) -> None:
        while shadow.pending_reads:
            shadow.reads.add(*self._stamped(shadow.pending_reads.pop()))

    def _report(self, access: Access, rivals: Array, matters: Mask, detail: str) -> None:
        races = rivals != _NOBODY
        if (races & matters).any():
            self._report_first(Kind.RACE, access, rivals, races & matters, detail)
        else:
            self._report_first(Kind.HARMLESS_RACE, access, rivals, races, detail)

    def _report_first(self, kind: Kind, access: Access, rivals: Array, races: Mask, detail: str) -> None:
        (cells, lanes), first, batch = access.flat(), races.argmax(), self.machine.lanes
        byte = cells[first] * access.dtype.itemsize
        if access.memory.space == "workgroup":
            byte %= len(access.memory.data) // len(batch.workgroups)
        rival = rivals[first] - batch.first_invocation
        self.report(kind, access.memory.name, f"byte {byte} {detail}", rival, lanes[first])
