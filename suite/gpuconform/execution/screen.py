"""Judges a graph without WebGPU: the target optimises it, and the CPU runs it before and after."""

import functools
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx

from gpuconform.core.configuration import Options
from gpuconform.core.observation import Ending, Observation
from gpuconform.core.status import Status
from gpuconform.core.verdict import Verdict
from gpuconform.numerics.compare import compare
from gpuconform.oracle.evaluation import Evaluator
from gpuconform.system.worker import Worker, WorkerDied, WorkerHung
from gpuconform.targets.target import Target
from gpuconform_cases.case import Array
from gpuconform_cases.graphs.case import GraphCase
from gpuconform_cases.graphs.edits import Values

_SECONDS = 30
# Of an output's largest magnitude. It only picks suspects: the target's result is held to real bounds.
_TOLERANCE, _HALF_TOLERANCE = 1e-3, 2e-2


@dataclass(frozen=True)
class Screening:
    verdict: Verdict
    """`unjudged` where the optimised graph has an op that only WebGPU can run."""
    op_types: frozenset[str] = frozenset()
    """Of the optimised graph."""


class Screen:
    def __init__(self, target: Target, options: Options, evaluator: Evaluator) -> None:
        self._target, self._options, self._evaluator = target, options, evaluator

    @functools.cached_property
    def _scratch(self) -> tempfile.TemporaryDirectory[str]:
        return tempfile.TemporaryDirectory(prefix="gpuconform-")

    @functools.cached_property
    def _worker(self) -> Worker:
        target = self._target
        assert target.optimizer
        return Worker(target.optimizer.service, Path(self._scratch.name), target.runtime, *target.prepare())

    def look(self, case: GraphCase, values: Values, more: Options) -> Screening:
        optimized = self._optimized(case, {**self._options, **more})
        if isinstance(optimized, Observation):
            assert optimized.failure
            return Screening(Verdict(optimized.failure, optimized.message))
        op_types = frozenset(node.op_type for node in onnx.load_model_from_string(optimized).graph.node)
        after = self._evaluator.outputs(optimized, {name: values[name] for name in case.sketch.inputs})
        if after.outputs is None:
            status = Status.ERROR if after.refused else Status.UNJUDGED
            return Screening(Verdict(status, after.problem), op_types)
        expected = [values[name] for name in case.outputs]
        has_halves = any(tensor.dtype == np.float16 for tensor in values.values())
        bounds = [_bound(y, _HALF_TOLERANCE if has_halves else _TOLERANCE) for y in expected]
        return Screening(compare(after.outputs, expected, bounds), op_types)

    def _optimized(self, case: GraphCase, options: Options) -> bytes | Observation:
        try:
            answer: bytes | Observation = self._worker.call(
                "optimized", case.source(), options, timeout=_SECONDS
            )
        except WorkerDied as death:
            return Observation(Ending.TIMEOUT if isinstance(death, WorkerHung) else Ending.CRASH, str(death))
        return answer

    def close(self) -> None:
        if "_worker" in vars(self):
            self._worker.close()
            self._scratch.cleanup()


def _bound(output: Array, tolerance: float) -> float:
    return tolerance * max(1.0, float(np.abs(output).max())) if output.dtype.kind == "f" else 0.0
