"""Times one runtime, inside a worker process."""

import math
import time
from pathlib import Path

import numpy as np

from gpuconform.core.configuration import Options
from gpuconform.core.errors import BadInput
from gpuconform.core.program import Drop, Instruction, Load, Put, Read, Run
from gpuconform.targets.interpreter import Interpreter
from gpuconform.targets.runtime import Stopped
from gpuconform_cases.case import Array, Feeds

_WARM_UP_RUNS = 3
_BURST_SECONDS = 0.05
_PLAIN, _RESIDENT = "plain", "resident"


class Timer(Interpreter):
    def __init__(self, runtime: str, argument: object, options: Options, needs: str) -> None:
        super().__init__(runtime, argument, False)
        if needs and needs not in self.describe().capabilities:
            raise BadInput(f"the device lacks {needs}")
        self.runtime.reset(options)

    def load(self, model: Path, feeds: Feeds, output: str) -> tuple[Array, Array]:
        """Warm up. Returns the output of a run end to end, and that of a resident one."""
        self._plain, self._resident = (
            Run(way, {name: f"{way} {name}" for name in feeds}, {output: way}) for way in (_PLAIN, _RESIDENT)
        )
        self._do(Drop(_PLAIN), Drop(_RESIDENT))
        for run in (self._plain, self._resident):
            self._do(Load(run.model, model, resident=run is self._resident))
            self._do(*(Put(buffer, feeds[name]) for name, buffer in run.inputs.items()))
        [plain] = self._do(*[self._plain] * _WARM_UP_RUNS, Read((_PLAIN,)))
        self._do(Put(_RESIDENT, np.zeros_like(plain)), self._resident)
        self._burst = 1
        # A wait costs as much as several quick runs, so each estimate is better than the last.
        for _ in range(_WARM_UP_RUNS):
            self._burst = math.ceil(_BURST_SECONDS / self.resident())
        return plain, self._do(Read((_RESIDENT,)))[0]

    def resident(self) -> float:
        """Seconds for each of a burst of runs. The clock stops when the last has ended."""
        start = time.perf_counter()
        for _ in range(self._burst):
            self.runtime.run(self._resident)
        self.runtime.wait()
        return (time.perf_counter() - start) / self._burst

    def end_to_end(self) -> float:
        start = time.perf_counter()
        self.runtime.run(self._plain)
        return time.perf_counter() - start

    def _do(self, *instructions: Instruction) -> list[Array]:
        try:
            return [values for instruction in instructions for values in self.perform(instruction) or []]
        except Stopped as stopped:
            raise BadInput(stopped.observation.message) from None
