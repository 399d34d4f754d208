import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from gpuconform.core.configuration import Precision
from gpuconform.core.observation import Ending, Observation
from gpuconform.core.status import Status
from gpuconform.core.verdict import Truth
from gpuconform.execution import judge
from gpuconform.numerics.blocks import BLOCK
from gpuconform.numerics.compare import compare, held_to
from gpuconform.oracle.question import Question
from gpuconform.oracle.truth import answer, nodewise
from gpuconform.targets import registry
from gpuconform_cases import catalogue, definitions
from reference_helpers import parse_model

seeds = st.integers(0, 2**32 - 1)
WGSL, F32_SUMS = Precision(), Precision(f32_sums=("MatMul",))

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def truth_of(graph, feeds, promised=WGSL, stored=None):
    return answer(Question(parse_model(graph).SerializeToString(), feeds, promised, stored))


def truth_of_case(case, promised=WGSL):
    return answer(Question(case.source(), case.feeds(0), promised))


def status_of(graph, feeds, actual, promised=WGSL):
    return held_to([actual], truth_of(graph, feeds, promised)).status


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
    assert status_of(MATMUL[np.float16], feeds, actual) is Status.PASS
    assert status_of(MATMUL[np.float16], feeds, actual, F32_SUMS) is Status.MISMATCH


@given(values=arrays.arrays(np.int64, 5), place=st.integers(0, 4), bit=st.integers(0, 62))
def test_any_bit_of_an_int64_counts(values, place, bit):
    changed = values.copy()
    changed[place] ^= 1 << bit
    verdict = compare([changed], [values], [0.0])
    assert (verdict.status, verdict.wrong_elements) == (Status.MISMATCH, 1)
    assert f"output 0[{place}]" in verdict.message


@given(values=arrays.arrays(np.float32, 6, elements=st.floats(1, 2**20, width=32)), width=st.floats(0, 1e30))
def test_no_bound_lets_zeros_pass(values, width):
    assert held_to([np.zeros_like(values)], Truth([values], [np.float64(width)])).status is not Status.PASS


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


@pytest.mark.parametrize("term", [255, 300])
@pytest.mark.parametrize("wrong", [1, -np.inf, np.nan])
def test_a_sum_near_overflow_is_infinite_or_right(term, wrong):
    feeds = {"a": np.ones((1, 256), np.float16), "b": np.full((256, 1), term, np.float16)}
    for right in (np.inf, min(256 * term, 65504)):
        assert status_of(MATMUL[np.float16], feeds, np.float16([[right]])) is Status.PASS
    assert status_of(MATMUL[np.float16], feeds, np.float16([[wrong]])) is Status.MISMATCH


def summed_toward_zero(terms):
    total = terms.dtype.type(0)
    for term in terms:
        exact = float(total) + float(term)
        total = terms.dtype.type(exact)
        total = np.nextafter(total, total * 0) if abs(float(total)) > abs(exact) else total
    return total


@given(
    seed=seeds, size=st.sampled_from([(np.float32, 4096), (np.float16, 700)]), low=st.sampled_from([-2, 0, 1])
)
def test_a_sum_that_rounds_toward_zero_is_within_its_bound(seed, size, low):
    dtype, k = size
    a = np.random.default_rng(seed).uniform(low, 2, (1, k)).astype(dtype)
    actual = np.full((1, 1), summed_toward_zero(a[0]))
    assert not status_of(MATMUL[dtype], {"a": a, "b": np.ones((k, 1), dtype)}, actual).fails


@pytest.mark.parametrize(("op", "shape"), [("ScatterElements", "[n]"), ("ScatterND", "[n,1]")])
@pytest.mark.parametrize("low", [-1, 0.9])
def test_atomic_updates_may_land_in_any_order_but_none_may_be_lost(op, shape, low):
    graph = (
        f'g(float[3] x, int64{shape} i, float[n] u) => (float[3] y) {{ y = {op}<reduction="add">(x, i, u) }}'
    )
    rng = np.random.default_rng(0)
    updates, places = rng.uniform(low, 1, 200_000).astype(np.float32), np.zeros(200_000, np.int64)
    places[:4] = 1
    indices = places if op == "ScatterElements" else places[:, None]
    truth = truth_of(graph, {"x": np.zeros(3, np.float32), "i": indices, "u": updates})

    def status_after(order):
        y = np.zeros(3, np.float32)
        np.add.at(y, places[order], updates[order])
        return held_to([y], truth).status

    assert status_after(rng.permutation(200_000)) is Status.PASS
    assert status_after(np.argsort(updates)) is Status.PASS
    assert status_after(np.arange(1, 200_000)) is Status.MISMATCH


def test_sines_are_open_beyond_pi_unless_promised_or_used():
    graph, feeds = "g(float[2] x) => (float[2] y) { y = Sin(x) }", {"x": np.float32([1, 100])}
    poor = np.float32([np.sin(1), 0])
    assert status_of(graph, feeds, poor) is Status.PASS
    assert status_of(graph, feeds, poor[::-1]) is Status.MISMATCH
    assert status_of(graph, feeds, poor, Precision(sines_beyond_pi=True)) is Status.MISMATCH
    assert status_of(graph.replace("y = Sin(x)", "s = Sin(x)  y = Abs(s)"), feeds, poor) is Status.MISMATCH


@pytest.mark.parametrize(
    ("rows", "status"),
    [([[1.9, 1.903], [-2, 1]], Status.PASS), ([[4000.3, 4001.4], [4002.1, 3999.8]], Status.MISMATCH)],
)
@pytest.mark.parametrize(
    ("node", "epsilon"), [("LayerNormalization(x, s)", 1e-5), ("MeanVarianceNormalization<axes=[1]>(x)", 0)]
)
def test_a_one_pass_variance_may_cancel_by_chance_but_not_for_a_large_mean(rows, status, node, epsilon):
    graph = f"g(float[2,2] x, float[2] s) => (float[2,2] y) {{ y = {node} }}"
    x = np.float32(rows)
    mean = x.mean(1, keepdims=True)
    y = (x - mean) / np.sqrt((x * x).mean(1, keepdims=True) - mean * mean + np.float32(epsilon))
    assert status_of(graph, {"x": x, "s": np.ones(2, np.float32)}, y) is status


def test_the_provider_declares_f32_sums_only_for_the_option_and_its_ops():
    precision = registry.resolve("ort").precision
    promised = precision({"enableMatmulFp32Accumulation": "1"})
    assert promised.sums_in_f32("com.microsoft.MatMulNBits")
    assert not promised.sums_in_f32("ReduceSum")
    assert not precision({}).sums_in_f32("com.microsoft.MatMulNBits")


@pytest.mark.parametrize(
    ("changes", "promised", "status"),
    [
        ("inter=128", WGSL, Status.MISMATCH),
        ("inter=64", Precision(int8_expert_depth=128), Status.MISMATCH),
        ("inter=128", Precision(int8_expert_depth=128), Status.PASS),
    ],
)
def test_experts_get_room_for_int8_only_where_the_target_declares_it(changes, promised, status):
    truth = truth_of_case(catalogue.find(f"QMoE/quantized_mixture:{changes}"), promised)
    assert held_to([truth.outputs[0] * np.float32(1.001)], truth).status is status


LOGARITHM = "g(float[2] x) => (float[2] y, float[2] z) { l = Log(x)  y = Softmax(l)  z = Neg(x) }"


@pytest.mark.parametrize(
    ("y", "z", "status"),
    [
        ([np.nan, np.nan], [1, -2], Status.PASS),
        ([3, 4], [1, -2], Status.PASS),
        ([np.nan], [1, -2], Status.MISMATCH),
        ([np.nan, np.nan], [1, 2], Status.MISMATCH),
    ],
)
def test_beside_an_output_of_nan_the_others_are_judged(y, z, status):
    truth = truth_of(LOGARITHM, {"x": np.float32([-1, 2])})
    assert held_to([np.float32(y), np.float32(z)], truth).status is status


@pytest.mark.parametrize(
    ("got", "status"), [(1, Status.UNJUDGED), (0, Status.UNJUDGED), (9, Status.MISMATCH)]
)
def test_a_swamped_output_is_unjudged_even_when_it_is_right(got, status):
    assert held_to([np.float32([got])], Truth([np.float32([1])], [np.float32(2)])).status is status


def test_an_empty_output_passes():
    empty = np.zeros((0, 3), np.float32)
    assert status_of("g(float[0,3] x) => (float[0,3] y) { y = Log(x) }", {"x": empty}, empty) is Status.PASS


@pytest.mark.parametrize(("op", "right"), [("IsNaN", [True, False, False]), ("IsInf", [False, True, False])])
def test_a_test_for_nan_or_infinity_must_find_it(op, right):
    graph, feeds = f"g(float[3] x) => (bool[3] y) {{ y = {op}(x) }}", {"x": np.float32([np.nan, np.inf, 1])}
    assert status_of(graph, feeds, np.array(right)) is Status.PASS
    assert status_of(graph, feeds, np.zeros(3, bool)) is Status.MISMATCH


def test_a_fault_shared_with_the_cpu_fails_and_the_right_answer_passes():
    graph = """g(float[1,1,2,2] x) => (float[1,1,h,w] y) <int64[2] sizes = {6, 4}> {
        r = Resize<axes=[-2,-1], keep_aspect_ratio_policy="not_larger">(x, , , sizes)  y = Neg(r) }"""
    x = np.float32([[[[1, 2], [3, 4]]]])
    assert status_of(graph, {"x": x}, -x.repeat(2, 2).repeat(2, 3)) is Status.PASS
    assert status_of(graph, {"x": x}, -x) is Status.MISMATCH


@pytest.mark.parametrize(("last", "status"), [(4.5, Status.PASS), (3, Status.MISMATCH)])
def test_what_ceil_mode_adds_is_not_padding(last, status):
    graph = """g(float[1,1,4] x) => (float[1,1,3] y) {
        y = AveragePool<kernel_shape=[3], strides=[2], pads=[1,1], ceil_mode=1, count_include_pad=1>(x) }"""
    assert status_of(graph, {"x": np.float32([[[3, 3, 3, 9]]])}, np.float32([[[2, 5, last]]])) is status


@pytest.mark.parametrize(
    ("got", "status"), [(1, Status.ORACLE_SUSPECT), (2, Status.ORACLE_SUSPECT), (3, Status.MISMATCH)]
)
def test_an_unsettled_disagreement_passes_neither_answer(monkeypatch, got, status):
    monkeypatch.setitem(definitions.DEFINITIONS, "Abs", lambda x: 2 * np.abs(x))
    monkeypatch.setattr("gpuconform.oracle.nodewise.definition_of", lambda _, op: definitions.DEFINITIONS[op])
    graph = "g(float[1] x) => (float[1] y) { y = Abs(x) }"
    assert status_of(graph, {"x": np.float32([-1])}, np.float32([got])) is status


@pytest.mark.parametrize("op", catalogue.ops())
def test_the_oracles_agree_on_every_base_point(op):
    for family in catalogue.families_of(op):
        for case in family.valid(family.bases):
            if not case.must_reject and 0 < case.elements < 10_000:
                truth = truth_of_case(case)
                assert truth.bounds is not None, (case, truth.problem)
                assert truth.dissent is None, (case, truth.dissent.problem)


@pytest.mark.parametrize(("error", "status"), [(1e-6, Status.PASS), (1e-2, Status.MISMATCH)])
def test_a_folders_outputs_stand_in_for_an_unknown_op(error, status):
    graph, y = "g(float[3] x) => (float[3] y) { y = com.microsoft.Unheard(x) }", np.float32([1, 0, -2])
    truth = truth_of(graph, {"x": y}, stored=[y])
    assert (truth.source, held_to([y + np.float32(error)], truth).status) == ("folder", status)


@pytest.mark.parametrize("body", ["y = Tanh(x)", "y = MatMul(x, x)", "e = Exp(x)  y = Softmax(e)"])
def test_a_large_tensor_is_judged_in_a_few_times_its_size(body):
    x = np.random.default_rng(0).uniform(-2, 2, (32 * BLOCK // 64**2, 64, 64)).astype(np.float32)
    tracemalloc.start()
    try:
        truth = truth_of(f"g(float[n,64,64] x) => (float[n,64,64] y) {{ {body} }}", {"x": x})
        actual = truth.outputs[0].copy()
        actual[-1, 2, 3] += 1
        verdict = held_to([actual], truth)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert verdict.wrong_elements == 1
    assert f"[{len(x) - 1}, 2, 3]" in verdict.message
    assert peak < 8 * x.nbytes


ONE, TWO = [np.float32([1])], [np.float32([2])]
EXACTLY_ONE = Truth(ONE, [np.zeros(())])
REFUSAL = Observation(Ending.REFUSAL, "no")


@pytest.mark.parametrize(
    ("seen", "truth", "must_reject", "status"),
    [
        (Observation(Ending.RESULT, outputs=TWO), EXACTLY_ONE, False, Status.MISMATCH),
        (Observation(Ending.RESULT, outputs=ONE), Truth(), False, Status.ORACLE_SUSPECT),
        (REFUSAL, EXACTLY_ONE, False, Status.ERROR),
        (REFUSAL, Truth(ONE, refused=True), False, Status.ORACLE_SUSPECT),
        (REFUSAL, Truth(), True, Status.PASS),
        (Observation(Ending.RESULT, outputs=ONE), Truth(), True, Status.MISMATCH),
        (Observation(Ending.CRASH), Truth(), True, Status.CRASH),
    ],
)
def test_statuses(seen, truth, must_reject, status):
    assert judge.decide(judge.AGAINST_THE_ORACLE, judge.Answer(seen, truth, must_reject)).status is status


def test_constant_weights_leave_the_oracle_as_exact_as_fed_ones():
    case = catalogue.find("QMoE/quantized_mixture:bits=8,block=32,const=true")
    exact = nodewise(case.source(), use_cpu=False).run(case.feeds(0))
    assert held_to(exact, truth_of_case(case)).status == "pass"


def test_a_long_transform_of_an_offset_signal_is_held_to_the_exact_one():
    case = catalogue.find("DFT/lengths:n=2100,kind=irfft,values=offset")
    [spectrum] = (x.astype(np.float64) for x in case.feeds(0).values())
    exact = np.fft.irfft(spectrum[..., 0] + 1j * spectrum[..., 1], axis=1)[..., None]
    np.testing.assert_allclose(truth_of_case(case).outputs[0], exact, atol=1e-3)
