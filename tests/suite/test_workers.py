"""Crashes, hangs and flakes, on a copy of the reference that is made to misbehave."""

import contextlib
import itertools
import os
import signal
import time
from pathlib import Path

import numpy as np
import pytest

from gpuconform import targets
from gpuconform.targets.reference import Reference
from gpuconform.targets.reference_runtime import ReferenceRuntime
from gpuconform.worker import Worker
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


@pytest.fixture
def results(tmp_path, monkeypatch):
    monkeypatch.setattr(targets, "TARGETS", (*targets.TARGETS, Unruly))
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join(map(str, Path(__file__).parents[:2])))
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


def test_a_workers_log_does_not_grow_from_call_to_call(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join(map(str, Path(__file__).parents[:2])))
    with contextlib.closing(Worker("test_workers:Chatty")) as worker:
        assert [worker.call("log_size_after_writing", 100, timeout=60) for _ in range(3)] == [100] * 3
