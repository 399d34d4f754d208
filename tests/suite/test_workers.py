"""Crashes, hangs and flakes, on a copy of the reference that is made to misbehave."""

import contextlib
import itertools
import os
import signal
import time
from importlib import metadata
from pathlib import Path

import numpy as np
import pytest

from gpuconform.app.summary import summary_of
from gpuconform.core.configuration import Toggle
from gpuconform.core.trial import Step
from gpuconform.execution.executor import Executor
from gpuconform.execution.workers import Workers
from gpuconform.pipeline.job import MOST_NEW_HANGS
from gpuconform.system.worker import Worker
from gpuconform.targets import registry
from gpuconform.targets.reference.runtime import ReferenceRuntime
from gpuconform.targets.reference.target import Reference
from gpuconform.targets.runtime import Placement, Runtime
from gpuconform.targets.target import Target
from gpuconform_cases import catalogue
from reference_helpers import parse_model
from suite_helpers import dataset, run_in_process, write_case


class UnrulyRuntime(ReferenceRuntime):
    runs = itertools.count(1)

    def run(self, run):
        if run.model.startswith("crashes"):
            os.kill(os.getpid(), signal.SIGSEGV)
        if run.model.startswith("hangs"):
            time.sleep(600)
        super().run(run)
        [output] = run.outputs.values()
        if run.model.startswith("flakes"):
            # By a few units in the last place, which is within its bound.
            units = next(self.runs) // np.int32([1, 3, 9]) % 3
            self.buffers[output] = (self.read(output).view(np.int32) + units).view(np.float32)
        if run.model.startswith("varies"):
            self.buffers[output] = self.read(output) + next(self.runs)


class Unruly(Reference):
    kind = "unruly"
    spellings = ("unruly",)
    runtime = "test_workers:UnrulyRuntime"
    modes = Target.modes


@pytest.fixture(autouse=True)
def importable_by_workers(monkeypatch):
    monkeypatch.setenv(
        "PYTHONPATH", os.pathsep.join(map(str, Path(__file__).parents[:2])), prepend=os.pathsep
    )


@pytest.fixture
def unruly(monkeypatch):
    added = metadata.EntryPoint("unruly", "test_workers:Unruly", registry.ENTRY_POINT)
    installed = metadata.EntryPoints([*metadata.entry_points(group=registry.ENTRY_POINT), added])
    monkeypatch.syspath_prepend(Path(__file__).parent)
    monkeypatch.setattr(registry, "_entry_points", lambda: installed)


def run_on(folder, ops, **settings):
    for name, op in ops.items():
        model = parse_model(f"g(float[3] x) => (float[3] y) {{ y = {op}(x) }}")
        write_case(folder / "cases" / name, model, [np.float32([1, -2, 3])])
    return run_in_process(
        folder / "store", cases_folder=folder / "cases", toggles=("default",), step_timeout=4, **settings
    )


@pytest.fixture
def results(tmp_path, unruly):
    ops = {"crashes": "Abs", "flakes": "Exp", "varies": "Neg", "hangs": "Floor", "works": "Relu"}
    run = run_on(tmp_path, ops, targets=("unruly",))
    assert (run.finished, run.exit_status) == (True, 1)
    return dataset(tmp_path / "store", "results")


@pytest.mark.nightly
@pytest.mark.parametrize(
    ("targets", "baseline", "status"),
    [
        (["unruly"], None, 1),
        (["reference", "unruly"], "reference", 1),
        (["unruly", "reference"], "unruly", 2),
    ],
)
def test_a_run_gives_up_after_many_hangs_and_is_not_green(tmp_path, unruly, targets, baseline, status):
    ops = {f"hangs{n}": "Floor" for n in range(MOST_NEW_HANGS + 2)} | {"works": "Relu"}
    run = run_on(tmp_path, ops, targets=tuple(targets), baseline=baseline)
    summary, results = summary_of(run, detailed=False), dataset(tmp_path / "store", "results")
    assert (run.finished, summary.exit_status) == (False, status)
    assert results[results.target == "unruly"].status.tolist() == ["timeout"] * MOST_NEW_HANGS
    assert any("new hangs" in line for line in summary.lines)


@pytest.mark.nightly
def test_a_crash_or_a_hang_is_one_row_and_the_run_goes_on(results):
    # The trial that mixes ops runs without regard to cold results, so it meets each fault once more.
    results = results[~results.mixed]
    statuses = results.groupby("case_id").status.agg(list)
    assert statuses["crashes"] == ["crash"]
    assert statuses["hangs"] == ["timeout"]
    assert set(statuses["flakes"]) == {"pass", "flaky"}
    assert set(statuses["varies"]) == {"mismatch"}
    assert set(statuses["works"]) == {"pass"}
    assert "SIGSEGV" in results[results.status == "crash"].message.item()


class Chatty:
    def log_size_after_writing(self, size):
        os.write(2, b"x" * size)
        return os.fstat(2).st_size


def test_a_workers_log_does_not_grow_from_call_to_call():
    with contextlib.closing(Worker("test_workers:Chatty")) as worker:
        assert [worker.call("log_size_after_writing", 100, timeout=60) for _ in range(3)] == [100] * 3


class Historian(Runtime):
    """Answers with its process and the steps since its last reset. An option says how a teardown ends."""

    def describe(self):
        raise NotImplementedError

    def reset(self, options):
        self.steps, self.options = 0, options

    def load(self, load):
        return Placement()

    def run(self, run):
        self.steps += 1

    def read(self, buffer):
        return [os.getpid(), self.steps]

    def drop(self, model):
        if "dies" in self.options:
            os.kill(os.getpid(), signal.SIGSEGV)


class OfHistorian(Reference):
    runtime = "test_workers:Historian"

    def prepare(self):
        return ()


@contextlib.contextmanager
def trials_of_two_steps(**options):
    with contextlib.closing(Workers(60)) as workers:
        executor = Executor(workers, OfHistorian("turns"), Toggle(options=options))
        yield lambda: executor.run([Step.of(catalogue.find("Add/broadcast"))] * 2)


def test_a_death_in_teardown_is_the_last_steps_crash_and_not_the_next_trials():
    with trials_of_two_steps(dies="1") as trial:
        firsts, lasts = zip(*(trial() for _ in range(3)), strict=True)
    processes, steps = zip(*(first.outputs[0] for first in firsts), strict=True)
    assert (len(set(processes)), steps) == (3, (1, 1, 1))
    assert {last.failure for last in lasts} == {"crash"}
