import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from gpuconform_ref import backend
from gpuconform_ref.errors import InvalidModel, Unsupported
from gpuconform_ref.kernels.elementwise import elementwise
from gpuconform_ref.ops.arithmetic import Mean, Mod, Pow
from gpuconform_ref.ops.generators import Range
from gpuconform_ref.ops.logic import BitShift
from gpuconform_ref.tensor import Tensor
from reference_helpers import parse_model

EPSILON = np.finfo(np.float32).eps
erfc = np.vectorize(math.erfc)

# For each WGSL function, the exact one and the relative error that it may have, in units of EPSILON.
FUNCTIONS = {
    "safe_sqrt": (np.sqrt, 1),
    "safe_exp": (np.exp, 4),
    "expm1": (np.expm1, 8),
    "safe_log": (np.log, 4),
    "log1p": (np.log1p, 4),
    "safe_sin": (np.sin, 4),
    "safe_cos": (np.cos, 4),
    "safe_tan": (np.tan, 8),
    "safe_asin": (np.arcsin, 8),
    "safe_acos": (np.arccos, 8),
    "safe_atan": (np.arctan, 8),
    "safe_sinh": (np.sinh, 8),
    "safe_cosh": (np.cosh, 8),
    "safe_tanh": (np.tanh, 8),
    "safe_asinh": (np.arcsinh, 8),
    "safe_acosh": (np.arccosh, 8),
    "safe_atanh": (np.arctanh, 8),
    "erf": (np.vectorize(math.erf), 4),
    "sigmoid": (lambda x: 1 / (1 + np.exp(-x)), 8),
    "softplus": (lambda x: np.logaddexp(x, 0), 8),
    # In the negative tail, these two magnify the rounding of their exponents by up to 90.
    "gelu": (lambda x: x * erfc(-x / math.sqrt(2)) / 2, 256),
    "gelu_tanh": (lambda x: x / (1 + np.exp(-math.sqrt(8 / math.pi) * (x + 0.044715 * x**3))), 256),
}


def landmarks():
    """Every binade, the neighbourhoods of 1 and of multiples of π/2, and the special values."""
    near = np.geomspace(1e-7, 1, 100)
    spans = [np.geomspace(1e-30, 3e38, 1000), np.linspace(0, 12, 1000), np.linspace(80, 90, 100)]
    sizes = np.concatenate([*spans, 1 - near, 1 + near, np.arange(100) * np.pi / 2, [np.inf, np.nan]])
    # An odd count keeps to the scalar variant, which compiles fastest.
    return np.concatenate([sizes, -sizes, [0]]).astype(np.float32)


def assert_close(result, exact, epsilons):
    wanted = exact.astype(np.float32)
    np.testing.assert_allclose(result.download(), wanted, rtol=epsilons * EPSILON, atol=1e-36)


@pytest.fixture(autouse=True)
def quiet_numpy():
    with np.errstate(all="ignore"):
        yield


@pytest.mark.parametrize("name", FUNCTIONS)
def test_functions_keep_their_relative_accuracy_everywhere(context, name):
    exact, epsilons = FUNCTIONS[name]
    x = landmarks()
    assert_close(elementwise(f"{name}(x)", x=Tensor.of(x)), exact(x.astype(np.float64)), epsilons)


def test_pow_follows_c_at_the_edges(context):
    sizes = np.array([0, 0.25, 0.5, 1, 2, 2.5, 3, 33, 1e10, np.inf, np.nan], np.float32)
    x = np.concatenate([sizes, -sizes])
    exact = np.array([[np.float64(a) ** np.float64(b) for b in x] for a in x])
    assert_close(Pow(Tensor.of(x[:, None]), Tensor.of(x)), exact, 128)


def test_representable_roots_and_powers_are_exact(context):
    n = np.arange(1, 4096, dtype=np.float32)
    np.testing.assert_array_equal(elementwise("safe_sqrt(x)", x=Tensor.of(n * n)).download(), n)
    np.testing.assert_array_equal(Pow(Tensor.of(-n), Tensor.of(np.float32(2))).download(), n * n)


def test_integer_powers_keep_all_bits(context):
    base, exponent = np.array([3, -7, 2, -1, 1, 5]), np.array([39, 21, 62, -3, -4, -1])
    assert Pow(Tensor.of(base), Tensor.of(exponent)).download().tolist() == [3**39, -(7**21), 2**62, -1, 1, 0]


@pytest.mark.parametrize(("fmod", "exact"), [(0, np.mod), (1, np.fmod)])
def test_float_remainders_are_exact(context, fmod, exact):
    a = landmarks()
    b = np.random.default_rng(0).permutation(a)
    assert_close(Mod(Tensor.of(a), Tensor.of(b), fmod=fmod), exact(a, b), 0)


@pytest.mark.parametrize("dtype", [np.int8, np.int64, np.uint32])
@given(data=st.data())
def test_integer_remainders_and_shifts_agree_with_numpy(context, dtype, data):
    a, b = data.draw(arrays.arrays(dtype, (2, 7), elements=arrays.from_dtype(np.dtype(dtype)).filter(bool)))
    counts = data.draw(arrays.arrays(np.int8, 7, elements=st.integers(-2, 70))).astype(dtype)
    np.testing.assert_array_equal(Mod(Tensor.of(a), Tensor.of(b)).download(), np.mod(a, b))
    for direction, wanted in {"LEFT": a << counts, "RIGHT": a >> counts}.items():
        shifted = BitShift(Tensor.of(a), Tensor.of(counts), direction=direction)
        np.testing.assert_array_equal(shifted.download(), wanted)


def test_a_mean_of_many_halves_is_summed_in_f32(context):
    inputs = [Tensor.of(np.float16([60000, 2047])) for _ in range(50)]
    assert Mean(*inputs).download().tolist() == [60000, 2047]


def test_range_counts_in_all_64_bits(context):
    bounds = 2**60, 2**60 + 2**41 + 1, 2**40
    assert Range(*map(Tensor.of, bounds)).download().tolist() == list(range(*bounds))


TREE = """ai.onnx.ml.TreeEnsemble <
    n_targets = 1, tree_roots = [0], nodes_featureids = [{feature}], nodes_modes = uint8[1] {{0}},
    nodes_splits = float[1] {{0}}, nodes_truenodeids = [0], nodes_trueleafs = [{leaf}],
    nodes_falsenodeids = [0], nodes_falseleafs = [1], leaf_targetids = [0],
    leaf_weights = float[1] {{1}}, post_transform = {transform}
> (x)"""


def run_node(context, node):
    model = parse_model(f"g (float[2, 3] x) => (y) <int64 zero = {{0}}, bool yes = {{1}}> {{ y = {node} }}")
    model.opset_import.add(domain="ai.onnx.ml", version=5)
    return backend.run_model(model, np.ones((2, 3), np.float32), context=context)[0]


@pytest.mark.parametrize(
    ("transform", "score"), [(1, 1.0), (2, 1 / (1 + math.exp(-1)))], ids=["softmax", "logistic"]
)
def test_a_tree_ensemble_transforms_its_scores(context, transform, score):
    scores = run_node(context, TREE.format(feature=0, leaf=1, transform=transform))
    np.testing.assert_allclose(scores, [[score], [score]], rtol=1e-6)


@pytest.mark.parametrize(
    ("node", "refusal", "message"),
    [
        ("Add(x, zero)", InvalidModel, "differ in type"),
        ("Sqrt(zero)", InvalidModel, "cannot be i64"),
        ("Where(x, x, x)", InvalidModel, "cannot be f32"),
        ("Range(zero, zero, zero)", InvalidModel, "delta is zero"),
        ("Clip(x, x)", InvalidModel, "not a scalar"),
        ("Trilu(zero)", InvalidModel, "rank 0"),
        ('Gelu <approximate = "erf"> (x)', InvalidModel, "approximate"),
        ("com.microsoft.BiasGelu(x, x)", InvalidModel, "does not fit"),
        (TREE.format(feature=3, leaf=1, transform=0), InvalidModel, "feature is outside"),
        (TREE.format(feature=0, leaf=0, transform=0), InvalidModel, "cycle"),
        (TREE.format(feature=0, leaf=1, transform=4), Unsupported, "post_transform"),
        ("Cast <to = 11> (x)", Unsupported, "float64"),
        ('Dropout(x, "", yes)', Unsupported, "at random"),
    ],
    ids=lambda value: value.split()[0] if isinstance(value, str) else "",
)
def test_refusals_name_their_cause(context, node, refusal, message):
    with pytest.raises(refusal, match=message):
        run_node(context, node)
