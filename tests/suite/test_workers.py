"""Crashes, hangs and flakes, on a copy of the reference that is made to misbehave."""

import contextlib
import itertools
import os
import signal
import time
from pathlib import Path

import numpy as np
import pytest
from gpuconform.rig import Rig, Workers
from gpuconform.targets.base import Outcome, Toggle

from gpuconform import targets
from gpuconform.core.trial import Step
from gpuconform.system.worker import Worker
from gpuconform.targets.reference.runtime import ReferenceRuntime
from gpuconform.targets.reference.target import Reference
from gpuconform_cases import catalogue
from reference_helpers import parse_model
from suite_helpers import dataset, run_in_process, write_case


class UnrulyRuntime(ReferenceRuntime):
    runs = itertools.count()

    def run(self, work):
        if work.slot == "crashes":
            os.kill(os.getpid(), signal.SIGSEGV)
        if work.slot == "hangs":
            time.sleep(600)
        outcome = super().run(work)
        if work.slot == "flakes":
            outcome.outputs[0] = outcome.outputs[0] + next(self.runs) + 1
        return outcome


class Unruly(Reference):
    kind = "unruly"
    spellings = ("unruly",)
    runtime = "test_workers:UnrulyRuntime"


@pytest.fixture(autouse=True)
def importable_by_workers(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join(map(str, Path(__file__).parents[:2])))


@pytest.fixture
def results(tmp_path, monkeypatch):
    monkeypatch.setattr(targets, "TARGETS", (*targets.TARGETS, Unruly))
    for name, op in {"crashes": "Abs", "flakes": "Neg", "hangs": "Floor", "works": "Relu"}.items():
        model = parse_model(f"g(float[3] x) => (float[3] y) {{ y = {op}(x) }}")
        write_case(tmp_path / "cases" / name, model, [np.float32([1, -2, 3])])
    store = tmp_path / "store"
    run = run_in_process(
        store, targets=("unruly",), cases_folder=tmp_path / "cases", toggles=("default",), step_timeout=4
    )
    assert (run.finished, run.exit_status) == (True, 1)
    return dataset(store, "results")


def test_a_crash_or_a_hang_is_one_row_and_the_run_goes_on(results):
    # The trial that mixes ops runs without regard to cold results, so it meets each fault once more.
    results = results[~results.trial_id.str.startswith("mixed")]
    statuses = results.groupby("case_id").status.agg(list)
    assert statuses["crashes"] == ["crash"]
    assert statuses["hangs"] == ["timeout"]
    assert set(statuses["flakes"]) == {"flaky"}
    assert set(statuses["works"]) == {"pass"}
    assert "SIGSEGV" in results[results.status == "crash"].message.item()


class Chatty:
    def log_size_after_writing(self, size):
        os.write(2, b"x" * size)
        return os.fstat(2).st_size


def test_a_workers_log_does_not_grow_from_call_to_call():
    with contextlib.closing(Worker("test_workers:Chatty")) as worker:
        assert [worker.call("log_size_after_writing", 100, timeout=60) for _ in range(3)] == [100] * 3


class Historian:
    """Answers with its process and the steps since its last reset. An option says how a teardown ends."""

    steps = 0

    def reset(self, options):
        if self.steps and "dies" in options:
            os.kill(os.getpid(), signal.SIGSEGV)
        while self.steps and "awaits" in options and not Path(options["awaits"]).exists():
            time.sleep(0.01)
        self.steps = 0

    def run(self, work):
        self.steps += 1
        return Outcome([os.getpid(), self.steps])


class TakingTurns(Reference):
    runtime = "test_workers:Historian"
    workers_in_turn = 2

    def prepare(self):
        return ()


@contextlib.contextmanager
def trials_of_two_steps(**options):
    with contextlib.closing(Workers(60)) as workers:
        rig = Rig(workers, TakingTurns("turns"), Toggle(options=options))
        yield lambda: rig.run([Step.of(catalogue.find("Add/broadcast"))] * 2)[-1].outputs


def test_a_trial_runs_while_the_last_one_is_torn_down_and_still_starts_cold(tmp_path):
    with trials_of_two_steps(awaits=str(tmp_path / "signal")) as trial:
        first, second = trial(), trial()
        (tmp_path / "signal").touch()
        assert [trial(), trial()] == [first, second]
    assert first[0] != second[0]
    assert first[1] == second[1] == 2


def test_a_death_in_teardown_is_not_the_next_trials_fault():
    with trials_of_two_steps(dies="1") as trial:
        processes, steps = zip(*(trial() for _ in range(3)), strict=True)
    assert (len(set(processes)), steps) == (3, (2, 2, 2))
