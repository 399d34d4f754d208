"""Times one runtime, inside a worker process."""

import math
from collections.abc import Callable, Sequence
from enum import StrEnum
from pathlib import Path

import numpy as np

from gpuconform.bench.draft import Workload
from gpuconform.core.configuration import Options
from gpuconform.core.errors import BadInput, one_line
from gpuconform.core.program import Drop, Instruction, Load, Put, Read, Run
from gpuconform.targets.interpreter import Interpreter
from gpuconform.targets.runtime import Stopped
from gpuconform_cases.case import Array, Feeds

# The reference records its second run, and replays from the third on.
_WARM_UP_RUNS = 3
_BURST_SECONDS = 0.05

Clock = Callable[[], float]


class Way(StrEnum):
    RESIDENT = "resident"
    END_TO_END = "end to end"


def _run_of(workload: Workload, way: Way) -> Run:
    shared = workload.in_place if way is Way.RESIDENT else {}
    outputs = {y.name: f"{way} {shared.get(y.name, y.name)}" for y in workload.model.graph.output}
    return Run(way, {x: f"{way} {x}" for x in workload.feeds}, outputs)


class Timer(Interpreter):
    def __init__(self, runtime: str, argument: object, options: Options, needs: str, captured: bool) -> None:
        super().__init__(runtime, argument, False)
        if needs and needs not in self.describe().capabilities:
            raise BadInput(f"the device lacks {needs}")
        self.runtime.reset(options)
        self._captured = captured

    def load(self, model: Path, workload: Workload, ways: Sequence[Way]) -> list[list[Array]]:
        """Warm up. Returns the outputs of each way of running."""
        feeds, under_test = workload.feeds, workload.under_test
        self._runs = {way: _run_of(workload, way) for way in Way}
        self._burst = 0
        self._do(*map(Drop, Way))
        self.runtime.buffers.clear()
        plain = self._warm_up(Load(Way.END_TO_END, model, under_test), feeds)
        results = {Way.END_TO_END: plain}
        if Way.RESIDENT in ways:
            self._do(*map(Put, self._runs[Way.RESIDENT].outputs.values(), map(np.zeros_like, plain)))
            results[Way.RESIDENT] = self._warm_up(
                Load(Way.RESIDENT, model, under_test, True, self._captured), feeds
            )
        return [results[way] for way in ways]

    def _warm_up(self, load: Load, feeds: Feeds) -> list[Array]:
        run = self._runs[Way(load.model)]
        puts = (Put(buffer, feeds[name]) for name, buffer in run.inputs.items())
        return self._do(load, *puts, *[run] * _WARM_UP_RUNS, Read(tuple(run.outputs.values())))

    def seconds(self, way: Way, clock: Clock) -> float:
        """For one run."""
        if way is Way.END_TO_END:
            start = clock()
            self.runtime.run(self._runs[way])
            return clock() - start
        if not self._burst:
            self._burst = 1
            # A wait costs as much as several quick runs, so each estimate is better than the last.
            for _ in range(_WARM_UP_RUNS):
                self._burst = math.ceil(_BURST_SECONDS / self._each_of_a_burst(clock))
        return self._each_of_a_burst(clock)

    def _each_of_a_burst(self, clock: Clock) -> float:
        """The clock stops when the last run has ended."""
        start, run = clock(), self._runs[Way.RESIDENT]
        for _ in range(self._burst):
            self.runtime.run(run)
        self.runtime.wait()
        return (clock() - start) / self._burst

    def _do(self, *instructions: Instruction) -> list[Array]:
        try:
            return [values for instruction in instructions for values in self.perform(instruction) or []]
        except Stopped as stopped:
            raise BadInput(stopped.observation.message) from None
        except Exception as error:
            raise BadInput(one_line(self.runtime.failure(error).message, 300)) from None
