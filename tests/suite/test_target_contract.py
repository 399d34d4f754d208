"""What every installed target has to do. A package that adds one gets these tests for it."""

import contextlib
import pickle
import shutil

import pytest

from gpuconform.analysis import known
from gpuconform.core.configuration import DEFAULT, Toggle
from gpuconform.core.errors import BadInput
from gpuconform.core.observation import Ending
from gpuconform.core.status import Mode, Status
from gpuconform.core.trial import Step, Trial
from gpuconform.execution.examiner import Examiner
from gpuconform.execution.executor import Executor
from gpuconform.execution.workers import Workers
from gpuconform.oracle.client import Oracle
from gpuconform.planning import modes
from gpuconform.targets import registry
from gpuconform_cases import catalogue

RELEASES = {"web": "@1.31.1", "jsep": "@1.31.1", "ort-wheel": "@1.27.0"}
ADD, INVALID = map(catalogue.find, ("Add/broadcast", "Expand/invalid"))


@pytest.fixture(scope="module", params=[target.kind for target in registry.every_kind()])
def started(request):
    if request.param in ("web", "jsep") and not shutil.which("chromium"):
        pytest.skip("it needs Chromium")
    target = registry.resolve(request.param + RELEASES.get(request.param, ""))
    with contextlib.closing(Workers(60)) as workers, contextlib.closing(Oracle(60)) as oracle:
        yield target, workers, Examiner(Executor(workers, target, Toggle()), oracle)


def test_it_describes_itself_and_its_known_faults_load(started):
    target, workers, _ = started
    found = workers.ask(target, "describe")
    assert all((found.version, found.adapter))
    assert target.spellings[0].partition("@")[0] == target.kind
    assert all(isinstance(known.read(path), known.KnownFile) for path in target.expectations())


def test_it_refuses_an_unknown_option_and_names_each_toggle_once(started):
    target, *_ = started
    with pytest.raises(BadInput):
        target.configured({"noSuchOption": "1"})
    names = [target.configured({}).name, *(toggle.name for toggle in target.toggles())]
    assert (names[0], len(set(names))) == (DEFAULT, len(names))


def test_a_program_runs_right_and_goes_on_after_a_refusal(started):
    *_, examiner = started
    steps = [Step.of(ADD), Step.of(INVALID), Step.of(ADD, 1)]
    program = examiner.program(steps)
    assert len(pickle.loads(pickle.dumps(program)).instructions) == len(program.instructions)
    results = examiner.results(Trial.of(*steps))
    assert [result.status for result in results[::2]] == [Status.PASS] * 2
    assert results[1].observation.ending is not Ending.RESULT


def test_each_program_compiles_its_own_shaders(started):
    target, _, examiner = started
    first, again = (examiner.executor.run([Step.of(ADD)])[0] for _ in range(2))
    assert (first.ending, again.ending) == (Ending.RESULT, Ending.RESULT)
    assert first.shaders == again.shaders
    assert any(shader.key and shader.source for shader in first.shaders) or not target.shows_keys


def test_it_replays_if_it_offers_capture(started):
    target, _, examiner = started
    steps = modes.under_capture(ADD) if Mode.CAPTURED in target.modes else [Step.of(ADD)] * 3
    assert [result.status for result in examiner.results(Trial.of(*steps))] == [Status.PASS] * 3
