"""Runs one mutant against the suite's trials and against ONNX's node tests."""

import itertools
import time
from collections import Counter
from dataclasses import dataclass, field

from onnx.backend.test.runner import Runner

from gpuconform.app.mutants.search import TARGET, Search, Surveys
from gpuconform.app.mutants.survivors import is_harmless, reason_for
from gpuconform.core.configuration import DEFAULT, Toggle
from gpuconform.core.status import Status
from gpuconform.core.trial import Step
from gpuconform.core.verdict import Result
from gpuconform.execution.examiner import Examiner
from gpuconform.execution.executor import Executor
from gpuconform.execution.workers import Workers
from gpuconform.oracle.client import Oracle
from gpuconform.targets import registry
from gpuconform_cases.case import Case
from gpuconform_ref.faults.base import Fault

MOST_TRIALS = 60
# Enough to notice if the claim that a mutant is harmless has gone stale.
_TRIALS_IF_HARMLESS = 4
_STEP_SECONDS = 60
# The defaults of ONNX's runner.
_RTOL, _ATOL = 1e-3, 1e-7


@dataclass
class Fate:
    fault: Fault
    caught_by: str = ""
    """The mode, and any toggle, under which an output was wrong."""
    steps: str = ""
    case_id: str = ""
    caught_by_node_tests: bool = False
    tried: int = 0
    failures: Counter[Status] = field(default_factory=Counter)
    """Steps that failed without an output, which is no catch."""
    seconds: float = 0.0

    @property
    def is_scored(self) -> bool:
        return bool(self.caught_by) or not is_harmless(self.fault)

    @property
    def explanation(self) -> str:
        if self.caught_by:
            return ""
        seen = "".join(f", {count} × {status}" for status, count in self.failures.items())
        found = f"no wrong output in {self.tried} trials{seen}" if self.tried else "no trial can show it"
        return f"{reason_for(self.fault)} ({found})"


class Trier:
    """A worker and an oracle, for one thread."""

    def __init__(self, surveys: Surveys) -> None:
        self._surveys = surveys
        self._workers, self._oracle = Workers(_STEP_SECONDS), Oracle(_STEP_SECONDS)

    def close(self) -> None:
        self._workers.close()
        self._oracle.close()

    def fate_of(self, fault: Fault) -> Fate:
        started, fate, search = time.perf_counter(), Fate(fault), Search(self._surveys, fault)
        sound = self._examiner(search.toggle)
        mutant = self._examiner(search.toggle.plus(Toggle(options={"fault": fault.name})))
        most = _TRIALS_IF_HARMLESS if is_harmless(fault) else MOST_TRIALS
        for trial in itertools.islice(search.trials(), most):
            fate.tried += 1
            failed = [result for result in mutant.results(trial) if result.status.fails]
            fate.failures.update(
                result.observation.failure for result in failed if result.observation.failure
            )
            wrong = next(filter(_has_output, failed), None)
            if wrong and not any(result.status.fails for result in sound.results(trial)):
                under = "" if search.toggle.name == DEFAULT else f" under {search.toggle.name}"
                fate.caught_by, fate.case_id = f"{trial.mode}{under}", wrong.case.id
                fate.steps = " ; ".join(map(str, trial.steps))
                break
        fate.caught_by_node_tests = any(
            _is_wrong(mutant.executor, test) and _is_wrong(sound.executor, test) is False
            for test in itertools.islice(search.node_tests(), most)
        )
        self._oracle.forget()
        fate.seconds = time.perf_counter() - started
        return fate

    def _examiner(self, toggle: Toggle) -> Examiner:
        return Examiner(Executor(self._workers, registry.resolve(TARGET), toggle), self._oracle)


def _has_output(result: Result) -> bool:
    return result.observation.outputs is not None


def _is_wrong(executor: Executor, test: Case) -> bool | None:
    """As ONNX's own runner judges it. None if there is no output."""
    [seen] = executor.run([Step.of(test)])
    if seen.outputs is None:
        return None
    try:
        Runner.assert_similar_outputs(test.expected(0) or [], seen.outputs, _RTOL, _ATOL)
    except AssertionError:
        return True
    return False
