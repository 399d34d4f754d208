"""Runs a graph without WebGPU: the target optimises it, and the CPU runs what is left."""

import functools
import tempfile
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gpuconform.core.configuration import Options
from gpuconform.core.observation import Ending, Observation
from gpuconform.oracle.evaluation import Evaluator
from gpuconform.system.worker import Worker, WorkerDied, WorkerHung
from gpuconform.targets.optimizer import Optimizer
from gpuconform.targets.target import Target
from gpuconform_cases.graphs.case import GraphCase

_SECONDS = 120


@dataclass(frozen=True)
class Screening:
    observation: Observation
    """`unsupported` where the optimised graph has an op that neither the CPU nor numpy can run."""
    optimized: bytes = b""


class Screen:
    def __init__(self, target: Target, optimizer: Optimizer, options: Options, evaluator: Evaluator) -> None:
        self._target, self._options, self._evaluator = target, options, evaluator
        self._optimizer = optimizer

    @functools.cached_property
    def _scratch(self) -> tempfile.TemporaryDirectory[str]:
        return tempfile.TemporaryDirectory(prefix="gpuconform-")

    @functools.cached_property
    def _worker(self) -> Worker:
        target = self._target
        return Worker(self._optimizer.service, Path(self._scratch.name), target.runtime, *target.prepare())

    def look(self, case: GraphCase, disabled: Collection[str]) -> Screening:
        optimized = self._ask("optimized", case, disabled)
        if isinstance(optimized, Observation):
            return Screening(optimized)
        after = self._evaluator.outputs(optimized, case.feeds(0))
        if after.outputs is None:
            ending = Ending.ERROR if after.refused else Ending.UNSUPPORTED
            return Screening(Observation(ending, after.problem), optimized)
        return Screening(Observation(Ending.RESULT, outputs=after.outputs), optimized)

    def fired(self, case: GraphCase, disabled: Collection[str] = ()) -> list[str]:
        """The rewrites that change the graph."""
        names = self._ask("fired", case, disabled)
        return [] if isinstance(names, Observation) else list(names)

    def _ask(self, question: str, case: GraphCase, disabled: Collection[str]) -> Any:
        options = {**self._options, **(self._optimizer.without(disabled) if disabled else {})}
        try:
            return self._worker.call(question, case.source(), options, timeout=_SECONDS)
        except WorkerDied as death:
            return Observation(Ending.TIMEOUT if isinstance(death, WorkerHung) else Ending.CRASH, str(death))

    def close(self) -> None:
        if "_worker" in vars(self):
            self._worker.close()
            self._scratch.cleanup()
