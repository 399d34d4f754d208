from dataclasses import replace

import numpy as np
import pytest

from gpuconform.core import signatures
from gpuconform.core.finding import Signature
from gpuconform.core.observation import Ending, Observation
from gpuconform.core.sameness import is_regression, is_same, is_same_in_another_release
from gpuconform.core.status import Status
from gpuconform.core.trial import Step, Trial
from gpuconform.core.verdict import Result, Verdict
from gpuconform.numerics.compare import compare
from gpuconform_cases import catalogue

WRONG = Signature("Add", "mismatch", ("Add",), ("output 0: value", "output 1: value"), sizes=(0.04, 500))
ERROR = Signature("Add", "error", ("Add",), ("Invalid dispatch size",))
CRASH = Signature("Add", "crash", ("Add",), ("SIGSEGV",))
CLASH = Signature("Add", "collision", ("Add",), ("let a = #;", "let b = #;"))
NOT_FINITE = replace(WRONG, detail=("output 0: finiteness",), sizes=())


@pytest.mark.parametrize(
    ("known", "change", "same"),
    [
        (WRONG, {"sizes": (0.08, 1)}, True),
        (WRONG, {"sizes": (0.97, 500)}, False),
        (WRONG, {"kernels": ("Renamed",)}, True),
        (WRONG, {"op": "Sub"}, False),
        (WRONG, {"kind": "state_dependent"}, False),
        (WRONG, {"detail": ("output 0: finiteness", "output 1: value")}, False),
        (ERROR, {"kernels": ()}, True),
        (ERROR, {"detail": ("Another",)}, False),
        (replace(ERROR, detail=()), {}, False),
        (CRASH, {}, True),
        (CRASH, {"detail": ("SIGFPE",)}, False),
        (CRASH, {"kernels": ("Transpose",)}, False),
        (CLASH, {"detail": ("let a = #;",), "kernels": ("Renamed",)}, True),
        (CLASH, {"detail": ("let a = #;", "let c = #;")}, False),
        (CLASH, {"detail": ("let a=#;",)}, True),
        (CLASH, {"detail": ()}, False),
    ],
)
def test_what_makes_two_failures_the_same(known, change, same):
    seen = Signature.from_json(replace(known, **change).to_json())
    assert is_same(known, seen) is same
    assert is_regression(known, seen) is not same


def test_two_cases_fail_alike_if_they_share_a_flaw():
    assert is_same(WRONG, replace(WRONG, detail=("output 0: value",), sizes=(9,)), one_case=False)
    assert not is_same(WRONG, NOT_FINITE, one_case=False)
    assert is_same(NOT_FINITE, WRONG, one_case=False)


def test_a_case_that_varies_may_have_any_numbers_in_its_wrong_outputs_only():
    varying = replace(WRONG, varies=True)
    assert is_same(varying, NOT_FINITE)
    assert is_same(varying, replace(WRONG, sizes=(1e30, 1e30)))
    for other in (
        CRASH,
        replace(WRONG, detail=("output 2: value",)),
        replace(WRONG, detail=("output 0: shape",)),
    ):
        assert not is_same(varying, other)


def test_an_output_that_becomes_right_is_no_regression():
    fewer = replace(WRONG, detail=("output 1: value",), sizes=(500,))
    assert (is_same(WRONG, fewer), is_regression(WRONG, fewer), is_regression(fewer, WRONG)) == (
        False,
        False,
        True,
    )
    assert is_regression(WRONG, replace(fewer, sizes=(5000,)))


def test_in_another_release_a_collision_is_known_by_its_kernel_or_by_its_lines():
    other_lines, other_kernel = replace(CLASH, detail=("let c = #;",)), replace(CLASH, kernels=("Copy",))
    assert is_same_in_another_release(CLASH, other_lines)
    assert is_same_in_another_release(CLASH, other_kernel)
    assert not is_same_in_another_release(CLASH, replace(other_lines, kernels=("Copy",)))
    assert not is_same_in_another_release(CLASH, WRONG)


def test_regressions():
    grown = replace(WRONG, sizes=(0.06, 500))
    assert (is_regression(None, WRONG), is_regression(WRONG, None), is_regression(None, None)) == (1, 0, 0)
    assert (is_regression(WRONG, grown), is_regression(WRONG, grown, one_adapter=True)) == (False, True)
    assert (is_regression(CRASH, ERROR), is_regression(ERROR, CRASH)) == (False, True)


def result(seen, verdict, **more):
    case = catalogue.find("Add/broadcast")
    return Result(Trial.of(Step.of(case)), 0, case, seen, verdict, **more)


def off_by(error, bound=1e-3):
    return compare([np.float32([0, error, 0.01])], [np.zeros(3, np.float32)], [np.array([1, bound, 1e-6])])


def test_the_size_of_an_error_does_not_depend_on_the_bounds():
    assert off_by(0.5).sizes == off_by(0.5, bound=2).sizes == (0.5,)


def test_a_case_that_is_worse_after_other_work_has_its_own_size():
    cold = result(Observation(), off_by(0.5))
    later = signatures.of(result(Observation(), off_by(8), alone=cold, differs=True))
    assert (later.sizes, later.varies) == ((8,), True)
    assert not is_same(signatures.of(cold), later)


def test_a_failure_that_shows_once_is_the_failure_that_was_seen():
    died = Observation(Ending.CRASH, "killed by SIGSEGV")
    assert signatures.of(result(died, Verdict(Status.FLAKY, seen_as=Status.CRASH))) == signatures.of(
        result(died, Verdict(Status.CRASH))
    )


def test_no_message_has_an_empty_gist():
    assert len({signatures.gist(message) for message in ("'a'", "[b] 7", "[b] 8", "")}) == 3


@pytest.mark.parametrize(("error", "kind"), [(0.7, "mismatch"), (1.1, "state_dependent")])
def test_capture_is_a_second_fault_of_a_wrong_case_only_if_it_makes_that_worse(error, kind):
    cold = result(Observation(), off_by(0.5))
    captured = Trial.of(Step.of(cold.case, captured=True))
    later = replace(cold, trial=captured, verdict=off_by(error), alone=cold, differs=True)
    assert signatures.of(later).kind == kind


def test_between_two_builds_a_kernel_or_a_line_that_is_spelt_otherwise_is_no_regression():
    race = Signature("MoE", "hazard", ("Gate",), ("Gate: race, sums: sums[i] = a + #;",))
    respelt = replace(race, kernels=("Router",), detail=("Router: race, sums: sums[n] = b;",))
    further = replace(race, detail=(*race.detail, "Gate: race, sums: b = sums[#];"))
    elsewhere = replace(race, detail=("Gate: race, tops: tops[i] = a + #;",))
    other_lines = replace(CLASH, detail=("let c = #;", "let d = #;"))
    more_lines = replace(CLASH, detail=(*CLASH.detail, "let c = #;"))
    harmless = [(race, respelt), (CLASH, other_lines), (CRASH, replace(CRASH, kernels=("Renamed",)))]
    worse = [(race, further), (race, elsewhere), (CLASH, more_lines)]
    assert [is_regression(*pair, one_adapter=True) for pair in harmless] == [False] * 3
    assert [is_regression(*pair, one_adapter=True) for pair in worse] == [True] * 3
