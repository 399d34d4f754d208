"""New failures, put beside each fault that the shipped expectations list."""

import dataclasses
import functools
import re

import pytest

from gpuconform.analysis import known, signatures
from gpuconform.analysis.assessor import Assessor
from gpuconform.analysis.expectations import Expectations
from gpuconform.core.configuration import Description
from gpuconform.core.finding import COLLISION, Signature, Symptom
from gpuconform.core.observation import Ending, Observation
from gpuconform.core.status import Status
from gpuconform.core.trace import Shader
from gpuconform.core.trial import Step, Trial
from gpuconform.core.verdict import Flaw, Result, Verdict
from gpuconform.pipeline.job import witness_of
from gpuconform.targets import registry
from gpuconform_cases import catalogue
from suite_helpers import dataset, run_in_process

RELEASES = ["ort@0.5.0", "ort@0.4.0", "web@1.31.1", "jsep@1.31.1"]


@functools.cache
def shipped(name):
    target = registry.resolve(name)
    files = list(map(known.read, target.expectations()))
    found = Description(target.release, "llvmpipe", "Mesa", 8)
    failures = [
        f for file in files if file.covers(name, found) for f in file.failure if f.covers(name, found)
    ]
    of_catalogue = [failure for failure in failures if failure.op in catalogue.ops()]
    return Expectations(files, [], name, found), of_catalogue


def injected(case, kernels):
    """A mismatch, an error, a crash and a collision, in the kernels that the listed fault is in."""
    shaders = tuple(Shader(kernel, "key", "old line") for kernel in kernels or ["Kernel"])
    wrong = Verdict(Status.MISMATCH, flaws=((0, Flaw.VALUE),))
    error = Observation(Ending.ERROR, "something new", shaders=shaders)
    result = functools.partial(Result, Trial.of(Step.of(case)), 0, case)
    return [
        result(Observation(shaders=shaders), wrong),
        result(error, Verdict(Status.ERROR)),
        result(Observation(Ending.CRASH, "killed by SIGSEGV"), Verdict(Status.CRASH)),
        result(
            Observation(shaders=shaders),
            dataclasses.replace(wrong, status=Status.STATE_DEPENDENT),
            clash=(shaders[0], dataclasses.replace(shaders[0], source="new line")),
        ),
    ]


def passing_alone(failed):
    """Every case but that one."""
    passed = Observation(), Verdict(Status.PASS)
    return lambda step: failed if step.case == failed.case else Result(Trial.of(step), 0, step.case, *passed)


def shared_words(case_id, listed):
    return len(set(re.findall(r"\w+", case_id)).intersection(re.findall(r"\w+", " ".join(listed[:1]))))


@pytest.mark.parametrize("name", RELEASES)
def test_a_new_failure_of_a_passing_neighbour_is_not_excused(name):
    expectations, failures = shipped(name)
    listed = {case_id for failure in failures for case_id in failure.cases}
    toggles, tried = frozenset(failure.needs for failure in failures), 0
    failures = {(failure.fault, failure.op): failure for failure in failures}.values()
    for failure in failures:
        passing = (c for f in catalogue.families_of(failure.op) for c in f.cases if c.id not in listed)
        nearest = max(passing, key=lambda c, f=failure: shared_words(c.id, f.cases), default=None)
        for case in filter(None, [nearest]):
            for result in injected(case, failure.kernels):
                alone = passing_alone(result)
                assessor = Assessor(expectations, "ort", toggles, alone, alone, lambda _: "", {})
                assert not assessor.assess([result])[0].expected, (failure.fault, case.id, result.status)
                tried += 1
            is_same_collision = failure.kind == COLLISION
            assert is_same_collision or not expectations.excuse(Symptom(case.id, failure.signature), toggles)
    assert tried > 3 * len(failures)


@pytest.mark.parametrize("name", RELEASES)
def test_a_listed_case_is_excused_only_while_it_fails_as_listed(name):
    expectations, failures = shipped(name)
    for failure in failures:
        others = [{"kind": "timeout"}, {"kernels": ("Another",)}, {"detail": ("output 9: shape",)}]
        for case_id in failure.cases[:3]:
            assert expectations.excuse(Symptom(case_id, failure.signature), {failure.needs})
            for other in others:
                symptom = Symptom(case_id, dataclasses.replace(failure.signature, **other))
                assert not expectations.excuse(symptom, {failure.needs}), (failure.fault, other)


@pytest.mark.parametrize("name", RELEASES)
def test_each_witness_is_a_valid_trial(name):
    faults = [fault for fault in shipped(name)[0].open_faults if fault.witness]
    assert [len(witness_of(fault).steps) for fault in faults] == [len(fault.witness) for fault in faults]


def test_no_listed_gap_covers_a_case_that_runs():
    expectations, _ = shipped("ort@0.5.0")
    for op in ("Conv", "CumSum", "Add", "MatMul", "Resize", "Cast"):
        case = catalogue.families_of(op)[0].cases[0]
        gap = Result(
            Trial.of(Step.of(case)), 0, case, Observation(Ending.UNSUPPORTED), Verdict(Status.UNSUPPORTED)
        )
        assert not expectations.allows_unsupported(Symptom(case.id, signatures.of(gap)), ())


def test_losing_an_op_is_red(tmp_path):
    library = registry.resolve("ort@0.5.0").build.library
    (tmp_path / library.name).write_bytes(library.read_bytes().replace(b"CumSum\0", b"CumSux\0"))
    chosen = {"ops": ("CumSum", "Relu"), "modes": ("cold",), "toggles": ("default",)}
    assert (
        run_in_process(tmp_path / "s", targets=(f"ort@{tmp_path / library.name}",), **chosen).exit_status == 1
    )
    assert dataset(tmp_path / "s", "findings")[["op", "kind"]].values.tolist() == [["CumSum", "unsupported"]]


def test_an_op_may_be_typed_in_any_letter_case():
    failure = known.Failure(fault="typed", op="slice", kind="mismatch", cases=("Slice/one_axis",))
    file = known.KnownFile(fault=[known.Fault(name="typed", reason="wrong")], failure=[failure])
    expectations = Expectations([file], [], "ort", Description("0.5.0", "llvmpipe", "Mesa", 8))
    assert expectations.excuse(Symptom("Slice/one_axis", Signature("Slice", "mismatch")), ())
