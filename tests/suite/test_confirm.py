"""A failure that was seen is never dropped, whatever a second run gives."""

import contextlib
import itertools
from collections import Counter

import pytest

from gpuconform.core import signatures
from gpuconform.core.configuration import Toggle
from gpuconform.core.observation import Ending, Observation
from gpuconform.core.status import Status
from gpuconform.core.trial import Step, Trial
from gpuconform.execution.examiner import Examiner
from gpuconform.execution.executor import Executor
from gpuconform.oracle.client import Oracle
from gpuconform.targets import registry
from gpuconform_cases import catalogue
from suite_helpers import dataset, gpuconform

ABS, NEG = (Step.of(catalogue.find(case_id)) for case_id in ("Abs/plain", "Neg/plain"))
FAILURES = {
    Status.ERROR: lambda right: Observation(Ending.ERROR, "thrown"),
    Status.CRASH: lambda right: Observation(Ending.CRASH, "killed by SIGSEGV"),
    Status.MISMATCH: lambda right: Observation(outputs=[y + 1 for y in right]),
}


@pytest.fixture(scope="module")
def oracle():
    with contextlib.closing(Oracle(60)) as oracle:
        yield oracle


@pytest.fixture
def scripted(monkeypatch, oracle):
    """An examiner of a target on which Neg fails in some of its runs, counted from 0."""

    def examiner_with(status, fails_in):
        runs = itertools.count()

        def observed(step):
            right = examiner.truth(step).outputs
            return (
                FAILURES[status](right)
                if step == NEG and fails_in(next(runs))
                else Observation(outputs=right)
            )

        monkeypatch.setattr(Executor, "run", lambda self, steps, outputs_of=None: list(map(observed, steps)))
        examiner = Examiner(Executor(None, registry.resolve("ort"), Toggle()), oracle)
        return examiner

    return examiner_with


@pytest.mark.parametrize("status", FAILURES)
def test_a_cold_failure_that_does_not_come_back_is_flaky_and_names_what_ran_before(scripted, status):
    examiner = scripted(status, lambda run: run == 0)
    _, [result] = (examiner.results(Trial.of(step)) for step in (ABS, NEG))
    assert (result.status, result.verdict.seen_as) == (Status.FLAKY, status)
    assert "after Abs/plain" in result.verdict.message


@pytest.mark.parametrize("status", FAILURES)
def test_a_failure_that_comes_back_keeps_its_status(scripted, status):
    assert scripted(status, lambda run: True).alone(NEG).status is status


@pytest.mark.parametrize("status", FAILURES)
def test_a_failure_after_other_work_that_does_not_come_back_is_flaky(scripted, status):
    _, result = scripted(status, lambda run: run == 1).results(Trial.of(ABS, NEG))
    assert result.status is Status.FLAKY
    assert result.verdict.seen_as is (status if status is Status.CRASH else Status.STATE_DEPENDENT)


def test_several_jobs_do_each_piece_of_work_once(tmp_path):
    done = gpuconform("run", "--op", "Abs", "--op", "Neg", "--toggle", "default", "-j", "2", cwd=tmp_path)
    results = dataset(tmp_path / "conformance-store", "results")
    times_run = Counter(zip(results.trial_id, results.step, results.case_id, strict=True))
    assert (done.returncode, set(results.op), set(times_run.values())) == (0, {"Abs", "Neg"}, {1})


@pytest.mark.parametrize("statuses", [*itertools.permutations(FAILURES, 2)])
def test_two_cold_runs_that_fail_in_two_ways_are_both_kept(monkeypatch, oracle, statuses):
    examiner = Examiner(Executor(None, registry.resolve("ort"), Toggle()), oracle)
    runs = (FAILURES[status](examiner.truth(NEG).outputs) for status in statuses)
    passed = Observation(outputs=examiner.truth(NEG).outputs)
    monkeypatch.setattr(Executor, "run", lambda self, steps: [passed if self.toggle.options else next(runs)])
    first = examiner.alone(NEG)
    assert (first.status, first.again.status) == (statuses)


def test_a_device_error_in_place_of_a_refusal_is_no_pass(monkeypatch, oracle):
    invalid = Step.of(next(c for f in catalogue.families_of("Split") for c in f.cases if c.must_reject))

    def run(self, steps, outputs_of=None):
        return [
            Observation(Ending.REFUSAL if place == 0 else Ending.ERROR, "no") for place, _ in enumerate(steps)
        ]

    monkeypatch.setattr(Executor, "run", run)
    examiner = Examiner(Executor(None, registry.resolve("ort"), Toggle()), oracle)
    assert [r.status for r in examiner.results(Trial.of(invalid, invalid))] == ["pass", "state_dependent"]


@pytest.mark.parametrize(
    ("later", "detail"),
    [("no room for 7 buffers", "its cause"), ("the device is lost", "the device is lost")],
)
def test_an_error_that_turns_into_another_after_other_work_is_that_other(monkeypatch, oracle, later, detail):
    def run(self, steps, outputs_of=None):
        cold = "its cause" if self.toggle.options else "no room for 9 buffers"
        return [Observation(Ending.ERROR, later if place else cold) for place, _ in enumerate(steps)]

    monkeypatch.setattr(Executor, "run", run)
    examiner = Examiner(Executor(None, registry.resolve("ort"), Toggle()), oracle)
    details = [signatures.of(result).detail for result in examiner.results(Trial.of(NEG, NEG))]
    assert details == [("its cause",), (detail,)]
