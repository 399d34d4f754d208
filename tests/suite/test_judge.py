"""The table for results that come after other work. test_verdicts.py has the one against the oracle."""

import numpy as np
import pytest

from gpuconform.core.observation import Ending, Observation
from gpuconform.core.status import Status
from gpuconform.core.trace import Shader
from gpuconform.core.verdict import Truth, Verdict
from gpuconform.execution import judge
from gpuconform.targets.ort import errors


@pytest.mark.parametrize(
    ("own", "cold", "difference", "variation", "status"),
    [
        ("pass", "pass", "", "", "pass"),
        ("pass", "pass", "a bit", "", "state_dependent"),
        ("error", "pass", "error in place of a result", "", "state_dependent"),
        ("pass", "pass", "a bit", "a bit", "flaky"),
        ("mismatch", "pass", "much", "much", "mismatch"),
        ("mismatch", "mismatch", "much", "", "mismatch"),
        ("crash", "pass", "crash in place of a result", "", "crash"),
    ],
)
def test_after_other_work(own, cold, difference, variation, status):
    history = judge.History(Verdict(Status(own)), Verdict(Status(cold)), difference, variation)
    assert judge.decide(judge.AFTER_OTHER_WORK, history).status == status


@pytest.mark.parametrize(
    ("source", "got", "differs"),
    [
        ("atomicCompareExchangeWeak(&y)", 1.0001, False),
        ("atomicAdd(&y)", 1.1, True),
        ("y += x", 1.0001, True),
    ],
)
def test_only_a_kernel_with_atomics_may_vary_and_only_within_its_bound(source, got, differs):
    seen, cold = (
        Observation(outputs=[np.float32([y])], shaders=(Shader("K", "k", source),)) for y in (got, 1)
    )
    assert bool(judge.difference(seen, cold, Truth([np.float32([1])], [np.array([1e-3])]))) is differs


@pytest.mark.parametrize(
    ("message", "ending", "of_valid", "of_invalid"),
    [
        ("Status Message: ceil_mode is not supported yet", Ending.LIMIT, "error", "pass"),
        ("Status Message: axis must be below the rank", Ending.REFUSAL, "error", "pass"),
        ("Error while parsing WGSL: unsupported type", Ending.ERROR, "error", "error"),
        ("RUNTIME_EXCEPTION : Status Message: raw_hash_map<>::at", Ending.ERROR, "error", "error"),
        ("RUNTIME_EXCEPTION : Status Message: gemm.cc:7 C does not fit", Ending.REFUSAL, "error", "pass"),
        ("FAIL : program_manager.cc:51 Invalid dispatch group size", Ending.ERROR, "error", "error"),
        ("buffer_manager.cc:631 FAIL : Failed to wait for the operation:2", Ending.ERROR, "error", "error"),
        ("Could not find an implementation for Foo(3)", Ending.UNSUPPORTED, "unsupported", "unsupported"),
        ("Can't create a session. ERROR_CODE: 9, ERROR_MESSAGE: ", Ending.UNSUPPORTED, *["unsupported"] * 2),
    ],
)
def test_a_refusal_breaks_a_valid_model_and_only_a_refusal_passes_an_invalid_one(
    message, ending, of_valid, of_invalid
):
    seen, truth = errors.failure(message), Truth([np.zeros(1)], [np.zeros(())])
    statuses = [
        judge.decide(judge.AGAINST_THE_ORACLE, judge.Answer(seen, truth, r)).status for r in (False, True)
    ]
    assert (seen.ending, statuses) == (ending, [of_valid, of_invalid])


def test_two_results_of_the_same_wrong_shape_can_still_differ():
    first, second = (Observation(outputs=[np.full(3, value)]) for value in (1.0, 2.0))
    truth = Truth([np.zeros(2)], [np.zeros(2)])
    assert judge.difference(first, second, truth)
    assert not judge.difference(first, first, truth)


def test_of_two_shaders_under_wrong_keys_the_one_that_differs_most_is_blamed():
    seen, cold = (
        Observation(shaders=(Shader("Copy", "c", own), Shader("Sum", "s", f"read {own}\nadd {own}")))
        for own in ("f16", "f32")
    )
    assert [shader.kernel for shader in judge.clash(seen, cold)] == ["Sum", "Sum"]
