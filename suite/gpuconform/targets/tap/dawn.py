"""The tap for a runtime on Dawn, whose calls pass through a function table."""

from pathlib import Path

from gpuconform.core.trace import TapRequest, Trace
from gpuconform.targets.tap.devices import DeviceKeeper
from gpuconform.targets.tap.locating import TablePlace
from gpuconform.targets.tap.posing import Poser
from gpuconform.targets.tap.table import FunctionTable
from gpuconform.targets.tap.tracing import CallTracer


class DawnTap:
    def __init__(self, library: Path, place: TablePlace, *, traces: bool) -> None:
        """A process traces always or never.

        Dawn throws a C++ exception at a shader that does not compile, which kills Python if it passes through
        a wrapper. So the process that gives the verdicts leaves unwrapped all that can throw.
        """
        self.table = FunctionTable(library, place)
        self.devices = DeviceKeeper(self.table)
        self._poser = Poser(self.table)
        self.tracer = CallTracer(self.table, self._poser) if traces else None

    def begin(self, request: TapRequest) -> None:
        """Call it between two contexts."""
        self.devices.keeps, self._poser.request = request.keeps_device, request
        if self.tracer:
            self.tracer.begin(request)

    def take_trace(self) -> Trace:
        """Even if it does not trace, it tells of a new device."""
        if self.table.errors:
            raise RuntimeError("the tap failed") from self.table.errors.pop()
        opened = [each for each in self.devices.take_requests() if self.tracer or not each.was_kept]
        return (*opened, *(self.tracer.recorder.take() if self.tracer else ()))
