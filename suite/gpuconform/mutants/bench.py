"""Runs one mutant against the suite's trials and against ONNX's node tests."""

import itertools
import time
from collections import Counter
from dataclasses import dataclass, field

from onnx.backend.test.runner import Runner

from gpuconform import targets
from gpuconform.judge import Judge, Result
from gpuconform.mutants.search import TARGET, Atlas, Search
from gpuconform.mutants.survivors import is_harmless, reason_for
from gpuconform.oracle.client import Oracle
from gpuconform.rig import Rig, Workers
from gpuconform.status import Status
from gpuconform.targets.base import DEFAULT, Toggle
from gpuconform.trial import Step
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


class Bench:
    """A worker and an oracle, for one thread."""

    def __init__(self, atlas: Atlas) -> None:
        self._atlas = atlas
        self._workers, self._oracle = Workers(_STEP_SECONDS), Oracle(_STEP_SECONDS)

    def close(self) -> None:
        self._workers.close()
        self._oracle.close()

    def fate_of(self, fault: Fault) -> Fate:
        started, fate, search = time.perf_counter(), Fate(fault), Search(self._atlas, fault)
        sound = self._judge(search.toggle)
        mutant = self._judge(search.toggle.plus(Toggle(options={"fault": fault.name})))
        most = _TRIALS_IF_HARMLESS if is_harmless(fault) else MOST_TRIALS
        for trial in itertools.islice(search.trials(), most):
            fate.tried += 1
            failed = [result for result in mutant.run(trial) if result.status.fails]
            fate.failures.update(result.outcome.failure for result in failed if result.outcome.failure)
            wrong = next(filter(_has_output, failed), None)
            if wrong and not any(result.status.fails for result in sound.run(trial)):
                under = "" if search.toggle.name == DEFAULT else f" under {search.toggle.name}"
                fate.caught_by, fate.case_id = f"{trial.mode}{under}", wrong.case.id
                fate.steps = " ; ".join(map(str, trial.steps))
                break
        fate.caught_by_node_tests = any(
            _is_wrong(mutant.rig, test) and _is_wrong(sound.rig, test) is False
            for test in itertools.islice(search.node_tests(), most)
        )
        self._oracle.forget()
        fate.seconds = time.perf_counter() - started
        return fate

    def _judge(self, toggle: Toggle) -> Judge:
        return Judge(Rig(self._workers, targets.resolve(TARGET), toggle), self._oracle)


def _has_output(result: Result) -> bool:
    return result.outcome.outputs is not None


def _is_wrong(rig: Rig, test: Case) -> bool | None:
    """As ONNX's own runner judges it. None if there is no output."""
    [outcome] = rig.run([Step.of(test)])
    if outcome.outputs is None:
        return None
    try:
        Runner.assert_similar_outputs(test.expected(0) or [], outcome.outputs, _RTOL, _ATOL)
    except AssertionError:
        return True
    return False
