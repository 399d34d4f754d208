import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from gpuconform_ref import backend
from gpuconform_ref.errors import InvalidModel, Unsupported
from gpuconform_ref.kernels.normalize import normalize
from gpuconform_ref.kernels.reduce import arg_reduce, reduce
from gpuconform_ref.kernels.softmax import softmax
from gpuconform_ref.runtime.context import Context
from gpuconform_ref.tensor import Tensor
from reference_helpers import assert_matches_cpu, parse_model

# A thread, a small workgroup and a large one for each row, scalar and vec4.
LENGTHS = [7, 8, 65, 68, 2049, 2052]
few = settings(max_examples=8)


def draw(*shape):
    return np.random.default_rng(0).normal(size=shape).astype(np.float32)


@few
@given(
    how=st.sampled_from(["sum", "max", "min"]),
    dtype=st.sampled_from([np.float32, np.int32, np.int64]),
    length=st.sampled_from(LENGTHS),
    axes=st.sets(st.integers(0, 2)),
)
@example(how="sum", dtype=np.int64, length=68, axes={1})
def test_reduce_is_exact_on_integers(context, how, dtype, length, axes):
    x = (draw(2, length, 3) * (2**40 if dtype is np.int64 else 9)).round().astype(dtype)
    wanted = getattr(np, how)(x, tuple(axes), keepdims=True)
    np.testing.assert_array_equal(reduce(how, Tensor.of(x), axes).download(), wanted)


@pytest.mark.parametrize("length", [7, 2049])
def test_ties_go_to_the_first_or_the_last(context, length):
    x = draw(3, length).round().clip(-1, 1)
    first, last = (arg_reduce("max", Tensor.of(x), 1, keepdims=False, last=end) for end in (False, True))
    np.testing.assert_array_equal(first.download(), x.argmax(1))
    np.testing.assert_array_equal(last.download(), length - 1 - x[:, ::-1].argmax(1))


@pytest.mark.parametrize("length", LENGTHS)
def test_softmax_of_large_and_masked_scores(context, length):
    x = draw(3, length) + 9000
    x[0, :-2], x[1] = -np.inf, np.finfo(np.float32).min
    terms = np.exp(x.astype(np.float64) - x.max(1, keepdims=True))
    wanted = terms / terms.sum(1, keepdims=True)
    np.testing.assert_allclose(softmax(Tensor.of(x), 1).download(), wanted, rtol=1e-5)


@pytest.mark.parametrize("length", LENGTHS)
def test_variance_survives_a_large_mean(context, length):
    x, scale = draw(2, 3, length) + 9000, draw(3, length)
    exact = x.astype(np.float64)
    inverse = 1 / exact.std(2, keepdims=True)
    done = normalize(Tensor.of(x), 2, Tensor.of(scale), epsilon=0, keep_statistics=True)
    wanted = (exact - exact.mean(2, keepdims=True)) * inverse * scale
    np.testing.assert_allclose(done.y.download(), wanted, atol=1e-5)
    np.testing.assert_allclose(done.inverse_deviation.download(), inverse, rtol=1e-5)


def test_each_feature_changes_the_shader_and_new_extents_do_not():
    def shaders(disabled):
        with Context(disable_features=disabled).activate() as context:
            context.trace = []
            for shape in [(3, 68), (5, 256)]:
                softmax(Tensor.of(draw(*shape)), 1)
            return {dispatch.pipeline.source for dispatch in context.trace}

    [full], [plain], [scalar] = map(shaders, [None, "subgroups", "vec4"])
    assert "subgroupAdd" in full
    assert "subgroupAdd" not in plain
    assert "load4_x" in full
    assert "load4_x" not in scalar


@few
@given(
    node=st.sampled_from(["y = AveragePool <count_include_pad=1,", "y, i = MaxPool <storage_order=1,"]),
    stride=st.integers(1, 4),
    pads=st.lists(st.integers(0, 1), min_size=4, max_size=4),
    ceil_mode=st.integers(0, 1),
)
def test_pooling_matches_the_cpu(context, node, stride, pads, ceil_mode):
    outputs = "float[a,b,c,d] y" + ", int64[a,b,c,d] i" * ("Max" in node)
    window = f"kernel_shape=[3,2], strides=[{stride},2], pads={pads}, ceil_mode={ceil_mode}"
    model = parse_model(f"g (float[2,2,6,5] x) => ({outputs}) {{ {node} {window}> (x) }}")
    assert_matches_cpu(context, model, {"x": draw(2, 2, 6, 5)})


@pytest.mark.parametrize(
    ("node", "refusal", "cause"),
    [
        ("Softmax <axis=3> (x)", InvalidModel, "axis 3"),
        ("InstanceNormalization (x, x, x)", InvalidModel, "a parameter has shape"),
        ("LayerNormalization <stash_type=16> (x, x)", Unsupported, "stash_type 16"),
        ("GroupNormalization <num_groups=2> (x, c, c)", InvalidModel, "3 channels do not split"),
        ("MaxPool <kernel_shape=[2], strides=[0]> (x)", InvalidModel, "strides"),
        ("LpNormalization <p=3> (x)", InvalidModel, "p is 3"),
    ],
)
def test_refusals_name_their_cause(node, refusal, cause):
    model = parse_model(f"g (float[2,3,4] x, float[3] c) => (float[a,b,d] y) {{ y = {node} }}")
    with pytest.raises(refusal, match=cause):
        backend.run_model(model, {"x": draw(2, 3, 4), "c": draw(3)})


@pytest.mark.parametrize("length", LENGTHS[:4])
def test_one_boolean_anywhere_decides_a_row(context, length):
    x = np.eye(length, dtype=bool)
    np.testing.assert_array_equal(reduce("max", Tensor.of(x), [1]).download(), x.any(1)[:, None], strict=True)
    assert not reduce("min", Tensor.of(~x), [1]).download().any()
