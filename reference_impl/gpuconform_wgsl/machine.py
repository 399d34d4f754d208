"""The state of the running lanes, and the events by which checks follow it."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from gpuconform_wgsl.lanes import Lanes
from gpuconform_wgsl.reports import Kind, Site
from gpuconform_wgsl.values import Array, DType, Mask, SubgroupMatrix, Value, each_member, poison, spread


@dataclass(eq=False)
class Memory:
    """The bytes of a variable that invocations share."""

    name: str
    space: str
    data: Array
    is_writable: bool
    _views: dict[DType, Array] = field(default_factory=dict)

    def cells(self, dtype: DType) -> Array:
        """The bytes as scalars of this type."""
        if dtype not in self._views:
            self._views[dtype] = self.data.view(dtype)
        return self._views[dtype]


class Access(NamedTuple):
    memory: Memory
    dtype: DType
    cells: Array
    """Indices into `memory.cells(dtype)`. The last axis matches `lanes`, or has length 1."""
    lanes: Array
    is_atomic: bool = False
    vector: Array | None = None
    """If one component is accessed, the first cell of its vector."""

    def flat(self) -> tuple[Array, Array]:
        """Each cell that is accessed, and the lane that accesses it."""
        cells = spread(self.cells, len(self.lanes)).ravel()
        return cells, self.lanes if self.cells.ndim == 1 else np.tile(
            self.lanes, len(cells) // len(self.lanes)
        )


class Overrun(NamedTuple):
    """An index that is out of bounds in some lanes."""

    lanes: Mask
    indices: Array
    bound: int


class Watcher:
    """Sees what the lanes do, and changes none of it. Each check overrides the events that it needs."""

    def start(self, machine: "Machine") -> None:
        """A batch of workgroups begins."""
        self.machine = machine

    def load(self, access: Access) -> None:
        pass

    def store(self, access: Access, before: Array, values: Array) -> None:
        """The values have just been written over `before`."""

    def out_of_bounds(self, kind: Kind, variable: str, overrun: Overrun) -> None:
        pass

    def barrier(self, function: str, space: str) -> None:
        pass

    def absent_lane(self, function: str, readers: Mask, sources: Array) -> None:
        pass

    def subgroup_matrix(self, function: str) -> None:
        pass


class Machine:
    def __init__(self, lanes: Lanes, watchers: Sequence[Watcher], poisoned: Collection[Site]) -> None:
        self.lanes, self.watchers, self._poisoned = lanes, watchers, poisoned
        self.line = 0
        self.active = lanes.everyone
        """The lanes that run the current statement. Masks never change in place, so `is` compares them."""
        for watcher in watchers:
            watcher.start(self)

    def stray_value(self, kind: Kind, variable: str, dtype: DType) -> Array:
        """What a read gives where WGSL leaves that open: zero, unless this run tests where the value goes."""
        return poison(dtype) if (kind, variable, self.line) in self._poisoned else np.zeros(1, dtype)

    def blend(self, new: Value, old: Value) -> Value:
        """The new value in the active lanes, and the old one in the others."""
        if isinstance(new, dict):
            return each_member(self.blend, new, old)
        if isinstance(new, SubgroupMatrix):
            is_active = self.active[self.lanes.leaders, None, None]
            return SubgroupMatrix(np.where(is_active, new.elements, old.elements))
        return np.where(self.active, new, old)

    def read(self, access: Access) -> None:
        for watcher in self.watchers:
            watcher.load(access)

    def write(self, access: Access, values: Array) -> None:
        cells = access.memory.cells(access.dtype)
        before = cells[access.cells]
        cells[access.cells] = values
        for watcher in self.watchers:
            watcher.store(access, before, values)

    def overrun(self, kind: Kind, variable: str, overrun: Overrun) -> None:
        if (lanes := overrun.lanes & self.active).any():
            for watcher in self.watchers:
                watcher.out_of_bounds(kind, variable, overrun._replace(lanes=lanes))
