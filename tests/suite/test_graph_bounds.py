"""Bounds for graphs: each element is held to its own size, and what is open stays so downstream."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gpuconform.core.configuration import Precision
from gpuconform.core.status import Status
from gpuconform.numerics.compare import held_to
from gpuconform.oracle.question import Question
from gpuconform.oracle.truth import answer
from gpuconform.targets import registry
from gpuconform_cases import catalogue
from gpuconform_cases.families.block_quantized import matmul_nbits
from reference_helpers import parse_model

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

seeds = st.integers(0, 2**32 - 1)


def truth_of(graph, **feeds):
    truth = answer(Question(parse_model(graph).SerializeToString(), feeds, Precision()))
    assert truth.bounds is not None, truth.problem
    return truth


def status(truth, *actual):
    return held_to(actual, truth).status


def uniform(shape, low=-2, high=2, dtype=np.float32, seed=0):
    return np.random.default_rng(seed).uniform(low, high, shape).astype(dtype)


@pytest.mark.parametrize("quiet", [np.s_[0], np.s_[:, 1], np.s_[..., 5], np.s_[1, 2], np.s_[1, 2, 3]])
def test_small_values_beside_large_ones_are_held_to_their_own_size(quiet):
    scale = np.full((4, 4, 6), 640, np.float16)
    scale[quiet] = 0.01
    graph = """g(float16[4,4,6] x, float16[4,4,6] s) => (float16[4,4,6] y) {
        e = Exp(x)  p = Mul(e, s)  y = Neg(p) }"""
    truth = truth_of(graph, x=uniform(scale.shape, -1, 1, np.float16), s=scale)
    wrong = truth.outputs[0].copy()
    wrong[quiet] *= np.float16(1.5)
    assert held_to([wrong], truth).wrong_elements == scale[quiet].size


@pytest.mark.parametrize(
    "node",
    [
        "InstanceNormalization(x, s, b)",
        'Resize<mode="linear">(x, , two)',
    ],
)
def test_a_quiet_channel_of_one_op_is_held_to_its_own_size(node):
    graph = f"""g(float16[1,4,4,4] x, float16[4] s, float16[4] b) => (float16[1,4,h,w] y)
        <float[4] two = {{1, 1, 2, 2}}> {{ y = {node} }}"""
    scale = np.float16([100, 0.1, 100, 100])
    x = uniform((1, 4, 4, 4), dtype=np.float16) * scale[:, None, None]
    truth = truth_of(graph, x=x, s=scale, b=np.zeros(4, np.float16))
    wrong = truth.outputs[0].copy()
    wrong[:, 1] *= np.float16(1.2)
    assert status(truth, wrong) is Status.MISMATCH


@pytest.mark.parametrize(("moved", "due"), [(20, Status.PASS), (-40, Status.PASS), (200, Status.MISMATCH)])
def test_two_ties_whose_weights_cancel_may_each_round_either_way(moved, due):
    graph = """g(float[1,4] x) => (int32[1,1] y) <int8[4,1] w = {0, 100, 20, -20}> {
        q, scale, zero = DynamicQuantizeLinear(x)  y = MatMulInteger(q, w) }"""
    truth = truth_of(graph, x=np.float32([[0, 255, 10.5, 21.5]]))
    assert status(truth, truth.outputs[0] + np.int32(moved)) is due


@pytest.mark.parametrize(("mean", "due"), [(1.0, Status.PASS), (np.inf, Status.MISMATCH)])
def test_a_long_f16_mean_that_overflows_is_wrong_behind_a_gate(mean, due):
    graph = """g(float16[1,1,320,320] x) => (float16[1,1,10,10] y) <int64[2] axes = {2, 3}> {
        m = ReduceMean(x, axes)  g = HardSigmoid(m)  p = Mul(x, g)
        y = MaxPool<kernel_shape=[32,32], strides=[32,32]>(p) }"""
    x = uniform((1, 1, 320, 320), 0.5, 1.5, np.float16)
    peaks = x.reshape(1, 1, 10, 32, 10, 32).max((3, 5))
    assert status(truth_of(graph, x=x), peaks * np.float16(min(0.2 * mean + 0.5, 1))) is due


@given(seed=seeds)
@settings(max_examples=10)
def test_a_tangent_near_its_pole_is_open_and_elsewhere_is_not(seed):
    graph = """g(float[500] x) => (float[500] y) <float e = {6.477}> {
        p = Pow(x, e)  t = Tan(p)  y = Round(t) }"""
    x = uniform(500, 1, 7, seed=seed)
    truth = truth_of(graph, x=x)
    power = np.exp2(np.float32(6.477) * np.log2(x))
    assert status(truth, np.round(np.tan(power))) is Status.PASS
    assert status(truth, np.round(np.tan(power)) + 2) is Status.MISMATCH


@pytest.mark.parametrize(
    "ending",
    [
        "y = Mul(c, c)",
        "y = BitwiseXor(c, c)",
        "t = Transpose(c)  y = Mul(t, t)",
        "b = Greater(c, n)  y = Where(b, n, c)",
        "p = Unsqueeze(c, one)  y = ReduceMax<keepdims=0>(p, one)",
    ],
)
def test_an_integer_made_of_nan_may_be_anything_downstream(ending):
    graph = f"""g(float16[2] x, int32[2] n) => (int32[2] y) <int64[1] one = {{1}}> {{
        a = Acos(x)  c = Cast<to=6>(a)  {ending} }}"""
    truth = truth_of(graph, x=np.float16([5, -0.9]), n=np.int32([7, 7]))
    assert status(truth, truth.outputs[0] + np.int32([12345, 0])) is Status.PASS
    assert status(truth, truth.outputs[0] + np.int32([0, 1])) is Status.MISMATCH


@pytest.mark.parametrize("winner", range(7))
def test_any_of_the_values_that_tie_within_their_bounds_may_be_the_largest(winner):
    graph = "g(float[2,8] x) => (int64[2] y) { s = Sin(x)  y = ArgMax<axis=1, keepdims=0>(s) }"
    truth = truth_of(graph, x=np.float32([[*np.linspace(1, 1.0015, 7), 0], [0, 0, 1, 0, 0, 0, 0, 0]]))
    assert status(truth, np.int64([winner, 2])) is Status.PASS
    assert status(truth, np.int64([winner, 3])) is Status.MISMATCH


def test_only_the_ranks_that_tie_are_open_and_so_is_what_they_gather():
    graph = """g(float[4] x, float[4] table) => (float[3] y) <int64[1] k = {3}> {
        s = Sin(x)  v, i = TopK(s, k)  y = Gather(table, i) }"""
    truth = truth_of(graph, x=np.float32([0.5, 1.5, 0.5001, 0]), table=np.float32([10, 20, 30, 40]))
    assert status(truth, np.float32([20, 10, 30])) is status(truth, np.float32([20, 30, 10])) is Status.PASS
    assert status(truth, np.float32([10, 20, 30])) is Status.MISMATCH


@pytest.mark.parametrize(
    ("ending", "function"),
    [
        ("a = Abs(s)  y = Log(a)", lambda s: np.log(np.abs(s))),
        ("y = Log(s)", np.log),
        ("r = Reciprocal(s)  y = Relu(r)", lambda s: np.fmax(1 / s, 0)),
    ],
)
@given(seed=seeds)
@settings(max_examples=5)
def test_a_pole_after_a_sum_that_cancels_is_open(ending, function, seed):
    graph = f"""g(float16[400,24] x) => (float16[400] y) <int64[1] last = {{1}}> {{
        s = ReduceSum<keepdims=0>(x, last)  {ending} }}"""
    x = uniform((400, 24), dtype=np.float16, seed=seed)
    x[:200, -1] = -x[:200, :-1].sum(1, dtype=np.float32) + uniform(200, 0, 0.02)
    truth, in_order = truth_of(graph, x=x), function(np.add.accumulate(x, 1)[:, -1])
    assert status(truth, in_order) is Status.PASS
    assert status(truth, in_order + np.float16(1)) is Status.MISMATCH


def test_a_shape_that_hangs_on_a_rounding_is_open_and_the_other_outputs_are_judged():
    graph = """g(float[2] x) => (int64[1,n] y, float[2] e) <float seven = {7}> {
        e = Exp(x)  b = Greater(e, seven)  y = NonZero(b) }"""
    truth = truth_of(graph, x=np.log(np.float32([7.0000005, 20])))
    for found in ([[0, 1]], [[1]]):
        assert status(truth, np.int64(found), np.float32([7, 20])) is Status.PASS
    assert status(truth, np.int64([[1]]), np.float32([7, 21])) is Status.MISMATCH


@pytest.mark.parametrize(
    ("first", "dtype", "odd"), [("Sqrt", "float", -1), ("Sqrt", "float16", -1), ("Abs", "float16", 1e-6)]
)
def test_one_nan_or_subnormal_leaves_the_other_rows_judged(first, dtype, odd):
    graph = f"""g({dtype}[3,4] x, {dtype}[4,4] w) => ({dtype}[3,4] y) {{
        r = {first}(x)  y = MatMul(r, w) }}"""
    x = uniform((3, 4), 1, 2, np.float32 if dtype == "float" else np.float16)
    x[0, 0] = odd
    truth = truth_of(graph, x=x, w=uniform((4, 4), 1, 2, x.dtype))
    assert held_to([np.zeros_like(x)], truth).wrong_elements == (8 if odd < 0 else 12)


@pytest.mark.parametrize(("levels", "due"), [(127, Status.PASS), (128, Status.MISMATCH)])
@pytest.mark.parametrize("changes", ["m=8,k=128,n=16,zeros=packed", "bits=8,k=256,n=16"])
def test_a_quantiser_whose_scale_is_one_step_off_fails(changes, levels, due):
    case = catalogue.find(f"MatMulNBits/product:{changes},level=4")
    truth = answer(Question(case.source(), case.feeds(0), registry.resolve("ort").precision({})))
    a, *weights = case.feeds(0).values()
    blocks = a.reshape(len(a), -1, 128)
    peak = np.abs(blocks).max(-1, keepdims=True)
    rounded = (np.round(blocks / peak * 127) * peak / levels).reshape(a.shape)
    attributes = {attribute.name: attribute.i for attribute in case.model().graph.node[0].attribute}
    assert status(truth, matmul_nbits(rounded, *weights, **attributes).astype(np.float32)) is due


@given(seed=seeds)
@settings(max_examples=10)
def test_attention_may_round_its_biased_logits_to_f16_but_no_more(seed):
    graph = """g(float16[1,33,8] q, float16[1,33,8] k, float16[1,33,8] v, float16[1,1,33,33] b)
        => (float16[1,33,8] y) { y = com.microsoft.MultiHeadAttention<num_heads=1>(q, k, v, , , b) }"""
    q, k, v = uniform((3, 1, 33, 8), -1, 1, np.float16, seed) * np.float16([1, 1, 2])[:, None, None, None]
    bias = uniform((1, 1, 33, 33), 99, 101, np.float16, seed)
    truth = truth_of(graph, q=q, k=k, v=v, b=bias)
    logits = (q[0] @ k[0].T * np.float16(8**-0.5) + bias[0]).astype(np.float64)
    shares = np.exp(logits - 100) / np.exp(logits - 100).sum(-1, keepdims=True)
    assert status(truth, (shares @ v).astype(np.float16)) is Status.PASS
    assert status(truth, (shares @ v + 0.08).astype(np.float16)) is Status.MISMATCH
