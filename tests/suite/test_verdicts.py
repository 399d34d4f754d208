import numpy as np
import pytest
from gpuconform.targets.base import Outcome
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from gpuconform.core.status import Status
from gpuconform.numerics.bounds import bounds_of
from gpuconform.numerics.compare import compare, judge
from gpuconform.oracle.client import Answer
from gpuconform.oracle.nodewise import Nodewise
from reference_helpers import parse_model, run_on_cpu

seeds = st.integers(0, 2**32 - 1)


def status_of(graph, feeds, actual, wide_sums=False):
    model = parse_model(graph)
    with np.errstate(all="ignore"):
        bounds = bounds_of(Nodewise(model), feeds, wide_sums)
    return compare([actual], run_on_cpu(model, feeds), bounds).status


def product_in(dtype, a, b, order):
    total = np.zeros((a.shape[0], b.shape[1]), dtype)
    for k in order:
        total = total + (a[:, k, None] * b[k]).astype(dtype)
    return total


MATMUL = {
    np.float32: "g(float[m,k] a, float[k,n] b) => (float[m,n] y) { y = MatMul(a, b) }",
    np.float16: "g(float16[m,k] a, float16[k,n] b) => (float16[m,n] y) { y = MatMul(a, b) }",
}


@given(seed=seeds, k=st.integers(1, 300), dtype=st.sampled_from(list(MATMUL)))
def test_an_honest_sum_passes_in_any_order(seed, k, dtype):
    rng = np.random.default_rng(seed)
    a, b = rng.uniform(-2, 2, (4, k)).astype(dtype), rng.uniform(-2, 2, (k, 4)).astype(dtype)
    actual = product_in(dtype, a, b, rng.permutation(k))
    assert status_of(MATMUL[dtype], {"a": a, "b": b}, actual) is Status.PASS


@given(seed=seeds, k=st.integers(256, 500))
def test_one_dropped_term_shows_on_small_integers_even_in_f16(seed, k):
    rng = np.random.default_rng(seed)
    a, b = (rng.choice([-2, -1, 1, 2], shape).astype(np.float16) for shape in ((2, k), (k, 2)))
    actual = product_in(np.float16, a, b, range(k - 1))
    assert status_of(MATMUL[np.float16], {"a": a, "b": b}, actual) is Status.MISMATCH


@pytest.mark.parametrize(("term", "status"), [(255, Status.PASS), (128, Status.MISMATCH)])
def test_a_sum_may_overflow_only_within_its_own_bound_of_the_largest_number(term, status):
    feeds = {"a": np.ones((1, 256), np.float16), "b": np.float16([[term, 1]] * 256)}
    assert status_of(MATMUL[np.float16], feeds, np.float16([[np.inf, 256]])) is status


@pytest.mark.parametrize(("state", "status"), [(1e-10, Status.PASS), (1e-5, Status.MISMATCH)])
def test_a_shut_gate_is_held_to_a_rounding_of_one(state, status):
    graph = "g(float[1,1,1] x, float[1,4,1] w) => (float[1,1,1,1] y) { y = LSTM<hidden_size=1>(x, w, w) }"
    feeds = {"x": np.ones((1, 1, 1), np.float32), "w": np.float32([[[30], [-90], [30], [30]]])}
    assert status_of(graph, feeds, np.full((1, 1, 1, 1), state, np.float32)) is status


def test_f16_accumulation_fails_only_a_target_that_promises_f32():
    a, b = (
        np.random.default_rng(0).integers(5, 12, shape).astype(np.float16) for shape in ((4, 256), (256, 4))
    )
    actual, feeds = product_in(np.float16, a, b, range(256)), {"a": a, "b": b}
    assert status_of(MATMUL[np.float16], feeds, actual, wide_sums=False) is Status.PASS
    assert status_of(MATMUL[np.float16], feeds, actual, wide_sums=True) is Status.MISMATCH


@given(values=arrays.arrays(np.int64, 5), place=st.integers(0, 4), bit=st.integers(0, 62))
def test_any_bit_of_an_int64_counts(values, place, bit):
    changed = values.copy()
    changed[place] ^= 1 << bit
    verdict = compare([changed], [values], [0.0])
    assert (verdict.status, verdict.wrong_elements) == (Status.MISMATCH, 1)
    assert f"output 0[{place}]" in verdict.message


@given(values=arrays.arrays(np.float32, 6, elements=st.floats(1, 2**20, width=32)), width=st.floats(0, 1e30))
def test_no_bound_lets_zeros_pass(values, width):
    assert compare([np.zeros_like(values)], [values], [width]).status is not Status.PASS


@pytest.mark.parametrize("actual", [np.zeros(3, np.float16), np.zeros((3, 1), np.float32)])
def test_type_and_shape_are_exact(actual):
    assert compare([actual], [np.zeros(3, np.float32)], [1.0]).status is Status.MISMATCH


def test_nan_is_open_where_it_went_in_and_a_fault_where_it_did_not():
    graph, feeds = "g(float[3] x) => (float[3] y) { y = Relu(x) }", {"x": np.float32([np.nan, 1, 2])}
    assert status_of(graph, feeds, np.float32([0, 1, 2])) is Status.PASS
    assert status_of(graph, feeds, np.float32([np.nan, np.nan, 2])) is Status.MISMATCH


def test_a_rounded_value_may_flip_only_beside_its_tie():
    graph = "g(float[2] x) => (float[2] y) { e = Exp(x)  y = Floor(e) }"
    feeds = {"x": np.log(np.float32([7.0000005, 20.5]))}
    assert status_of(graph, feeds, np.float32([6, 20])) is Status.PASS
    assert status_of(graph, feeds, np.float32([7, 19])) is Status.MISMATCH


def test_an_exact_quotient_may_not_cross_an_integer():
    graph = "g(float[1] a, float[1] b) => (float[1] y) { q = Div(a, b)  y = Ceil(q) }"
    assert status_of(graph, {"a": np.float32([21]), "b": np.float32([7])}, np.float32([4])) is Status.MISMATCH


class FixedTruth:
    def __init__(self, answer, second_opinion=None):
        self.answer, self.second_opinion = answer, second_opinion

    def bounds(self, wide_sums, around_cpu=True):
        return [np.zeros(())]


ONE, TWO = [np.float32([1])], [np.float32([2])]
REFUSAL = Outcome(failure=Status.ERROR, message="no")


@pytest.mark.parametrize(
    ("outcome", "truth", "must_reject", "status"),
    [
        (Outcome(TWO), FixedTruth(Answer(ONE), ONE), False, Status.MISMATCH),
        (Outcome(TWO), FixedTruth(Answer(ONE), TWO), False, Status.ORACLE_SUSPECT),
        (Outcome(ONE), FixedTruth(Answer(None)), False, Status.ORACLE_SUSPECT),
        (REFUSAL, FixedTruth(Answer(ONE)), False, Status.ERROR),
        (REFUSAL, FixedTruth(Answer(ONE, refused=True)), False, Status.ORACLE_SUSPECT),
        (REFUSAL, None, True, Status.PASS),
        (Outcome(ONE), None, True, Status.MISMATCH),
        (Outcome(failure=Status.CRASH), None, True, Status.CRASH),
    ],
)
def test_statuses(outcome, truth, must_reject, status):
    assert judge(outcome, truth, must_reject=must_reject, wide_sums=False).status is status
