"""Triggers and shrinking, on targets that are only a rule for which cases fail."""

import pytest

from gpuconform.analysis import shrinking, triggers
from gpuconform.core.observation import Ending, Observation
from gpuconform.core.status import Status
from gpuconform.core.trace import Shader
from gpuconform.core.trial import Step, Trial
from gpuconform.core.verdict import Flaw, Result, Verdict
from gpuconform_cases import catalogue


def failing(**messages):
    """A target that gives the error of the first of these parameters to have been changed."""

    def run_alone(step):
        message = next((text for name, text in messages.items() if name in step.case.changes), "")
        seen = Observation(Ending.ERROR if message else Ending.RESULT, message)
        return Result(Trial.of(step), 0, step.case, seen, Verdict(seen.failure or Status.PASS))

    return run_alone


@pytest.mark.parametrize(
    ("faults", "expected"),
    [
        ({"k": "deep"}, ["MatMul/plain:k=64"]),
        ({"k": "deep", "dtype": "half"}, ["MatMul/plain:k=64", "MatMul/plain:dtype=f16"]),
    ],
)
def test_each_fault_in_a_case_has_its_trigger(faults, expected):
    run_alone = failing(**faults)
    drawn = run_alone(Step.of(catalogue.find("MatMul/plain:dtype=f16,k=64,const=true")))
    assert [trigger.case_id for trigger in triggers.of(drawn, run_alone)] == expected


def test_a_trigger_has_its_own_kernels_and_a_wrong_shape_is_another_fault():
    def run_alone(step):
        changes = step.case.changes
        flaw = Flaw.SHAPE if {"k", "const"} <= changes.keys() else Flaw.VALUE if "k" in changes else None
        seen = Observation(shaders=(Shader(changes.get("dtype", "f32"), "", ""),))
        verdict = Verdict(Status.MISMATCH, flaws=((0, flaw),)) if flaw else Verdict(Status.PASS)
        return Result(Trial.of(step), 0, step.case, seen, verdict)

    def found(changes):
        drawn = run_alone(Step.of(catalogue.find(f"MatMul/plain:{changes}")))
        return [(t.case_id, t.signature.kernels, t.signature.detail) for t in triggers.of(drawn, run_alone)]

    assert found("dtype=f16,k=64") == [("MatMul/plain:k=64", ("f32",), ("output 0: value",))]
    assert found("dtype=f16,k=64,const=true") == [
        ("MatMul/plain:k=64,const=true", ("f32",), ("output 0: shape",))
    ]


def test_shrinking_does_not_walk_into_another_fault():
    def run_last(steps, case):
        return failing(k="the summed axis is empty" if case.changes.get("k") == "0" else "new")(steps[-1])

    case = catalogue.find("MatMul/plain:k=64")
    smallest = shrinking.shrunk(run_last([Step.of(case)], case), run_last)
    assert (smallest.observation.message, smallest.case.changes) == ("new", {"k": "1"})
