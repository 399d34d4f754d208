"""Checks of bounds, of lanes that are absent, and of memory that was never written. races.py has the last."""

from collections.abc import Mapping, Sequence

import numpy as np

from gpuconform_wgsl.buffers import Binding
from gpuconform_wgsl.machine import Access, Machine, Overrun, Watcher
from gpuconform_wgsl.reports import Invocation, Kind, Report, Site
from gpuconform_wgsl.values import Array, DType, Mask, spread


class Log:
    """Keeps the first report of each site."""

    def __init__(self, kernel: str, lines: Sequence[str]) -> None:
        self._kernel, self._lines = kernel, lines
        self.reports: dict[Site, Report] = {}

    def add(self, machine: Machine, kind: Kind, variable: str, detail: str, *lanes: int) -> Report:
        site, batch = Site(kind, variable, machine.line), machine.lanes
        if site not in self.reports:
            who = (Invocation(*divmod(batch.first_invocation + int(x), batch.workgroup_size)) for x in lanes)
            text = self._lines[machine.line - 1].strip()
            self.reports[site] = Report(*site, self._kernel, text, tuple(who), detail)
        return self.reports[site]


class Check(Watcher):
    def __init__(self, log: Log) -> None:
        self._log = log

    def report(self, kind: Kind, variable: str, detail: str, *lanes: int) -> Report:
        return self._log.add(self.machine, kind, variable, detail, *lanes)


class Bounds(Check):
    def out_of_bounds(self, kind: Kind, variable: str, overrun: Overrun) -> None:
        lane = int(overrun.lanes.argmax())
        index = spread(overrun.indices, len(overrun.lanes))[lane]
        self.report(kind, variable, f"index {index} of {overrun.bound}", lane)


class Convergence(Check):
    """Finds operations for which a lane that they need is not there."""

    def barrier(self, function: str, space: str) -> None:
        self._require_whole(self.machine.lanes.workgroup, Kind.DIVERGENT_BARRIER, function)

    def subgroup_matrix(self, function: str) -> None:
        self._require_whole(self.machine.lanes.subgroup, Kind.DIVERGENT_MATRIX, function)

    def absent_lane(self, function: str, readers: Mask, sources: Array) -> None:
        lane, size = int(readers.argmax()), self.machine.lanes.subgroup_size
        self.report(Kind.ABSENT_LANE, function, f"lane {sources[lane]} of a subgroup of {size}", lane)

    def _require_whole(self, group: Array, kind: Kind, function: str) -> None:
        active = self.machine.active
        if active is self.machine.lanes.everyone:
            return
        is_split = (active[1:] != active[:-1]) & (group[1:] == group[:-1])
        if is_split.any():
            lane = int(is_split.argmax())
            self.report(
                kind, function, "only the first gets here", *((lane, lane + 1)[:: 1 if active[lane] else -1])
            )


def _by_cell(flags: Mask, dtype: DType) -> Array:
    """Flags of bytes as one number for each scalar, which is 0 if none of its bytes is flagged."""
    return flags.view(f"u{dtype.itemsize}")


class Unwritten(Check):
    """Finds reads of bytes that are unwritten, or that an earlier dispatch computed from a stray value."""

    def __init__(self, log: Log, bindings: Mapping[str, Binding]) -> None:
        super().__init__(log)
        self.stored: dict[str, Mask] = {}
        """The bytes of each variable that this dispatch wrote."""
        self.read: dict[Report, dict[str, Mask]] = {}
        """For each report of an unsound read, the unsound bytes of the variables that it concerns."""
        self._unsound: dict[str, dict[Report | None, Mask]] = {}
        for name, binding in bindings.items():
            causes = [(None, ~binding.buffer.written[binding.span])]
            strays = [(report, where[binding.span]) for report, where in binding.buffer.strays.items()]
            self._unsound[name] = {cause: where for cause, where in [*causes, *strays] if where.any()}

    def load(self, access: Access) -> None:
        name = access.memory.name
        if not self._unsound.get(name):
            return
        for cause, where in list(self._unsound[name].items()):
            unsound = _by_cell(where, access.dtype).take(access.cells) != 0
            if name in self.stored:
                unsound &= _by_cell(self.stored[name], access.dtype).take(access.cells) == 0
            if unsound.any():
                first = np.unravel_index(unsound.argmax(), unsound.shape)
                detail = f"byte {access.cells[first] * access.dtype.itemsize} of {len(where)}"
                report = cause or self.report(Kind.UNWRITTEN_READ, name, detail, int(access.lanes[first[-1]]))
                self.read.setdefault(report, {})[name] = self._unsound[name].pop(cause)

    def store(self, access: Access, before: Array, values: Array) -> None:
        memory = access.memory
        if memory.space == "storage":
            if memory.name not in self.stored:
                self.stored[memory.name] = np.zeros(len(memory.data), bool)
            self.stored[memory.name].reshape(-1, access.dtype.itemsize)[access.cells] = True
