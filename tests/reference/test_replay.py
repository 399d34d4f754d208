import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gpuconform_ref.errors import InvalidModel
from gpuconform_ref.model import Model
from gpuconform_ref.runtime.context import Context
from reference_helpers import parse_model

# Its shape goes through the device, its constants are uploaded late, and its scratch buffers are reused.
ENCODER = """
g (int64[N] ids, float[5, 4] table) => (y, z, ids) <int64[1] first = {0}, int64[2] rest = {2, 2}> {
    rows = Gather(table, ids)
    a = Exp(rows)
    b = Softmax(a)
    extents = Shape(b)
    count = Gather(extents, first)
    shape = Concat <axis=0> (count, rest)
    c = Reshape(b, shape)
    half = Constant <value_float=0.5> ()
    d = Mul(c, half)
    y = Transpose(d)
    z = Cast <to=1> (extents)
}"""


def encoder_feeds(seed, count=3):
    rng = np.random.default_rng(seed)
    return {"ids": rng.integers(-5, 5, count), "table": rng.standard_normal((5, 4), np.float32)}


def planned(graph, feeds, context):
    model = Model(parse_model(graph), context)
    model.run(feeds)
    assert model.plan_for(feeds) is None
    model.run(feeds)
    return model


@settings(max_examples=5)
@given(counts=st.lists(st.sampled_from([0, 3, 3, 8]), min_size=6, max_size=10))
def test_replays_are_bit_identical_while_other_models_use_the_context(context, counts):
    model = planned(ENCODER, encoder_feeds(0), context)
    for seed, count in enumerate(counts, 1):
        feeds = encoder_feeds(seed, count)
        unplanned = Model(parse_model(ENCODER), context).run(feeds)
        for got, wanted in zip(model.run(feeds), unplanned, strict=True):
            assert (got.shape, got.dtype, got.tobytes()) == (wanted.shape, wanted.dtype, wanted.tobytes())
    assert model.plan_for(encoder_feeds(0)) is not None


def test_a_replay_is_traced_and_leaves_out_the_shape_arithmetic():
    context = Context()
    model = planned(ENCODER, encoder_feeds(0), context)
    context.trace = []
    model.run(encoder_feeds(1))
    kernels = [type(dispatch.pipeline.spec.kernel).__name__ for dispatch in context.trace]
    assert kernels == ["Locate", "Take", "Map", "Softmax", "Map", "Map", "Map"]


def test_a_replay_refuses_a_bad_index_and_the_model_recovers():
    feeds = encoder_feeds(0)
    model = planned(ENCODER, feeds, Context())
    before = model.run(feeds)[0]
    with pytest.raises(InvalidModel, match="Gather node 'rows': an index is out of range"):
        model.run(feeds | {"ids": np.array([0, 5, 1])})
    for _ in range(3):
        np.testing.assert_array_equal(model.run(feeds)[0], before)
    assert model.plan_for(feeds) is not None


@pytest.mark.parametrize("steering", ["Identity", "Abs"])
def test_a_run_that_a_small_input_steers_is_replayed_only_for_its_values(steering):
    graph = f"g (float[6] x, int64[2] s) => (y) {{ shape = {steering}(s) y = Reshape(x, shape) }}"
    feeds = {"x": np.zeros(6, np.float32), "s": np.array([2, 3])}
    model = planned(graph, feeds, Context())
    assert model.plan_for(feeds | {"x": np.ones(6, np.float32)}) is not None
    for shape in [(3, 2), (2, 3), (3, 2), (6, 1), (3, 2), (2, 3)]:
        assert model.run(feeds | {"s": np.array(shape)})[0].shape == shape


def test_a_run_that_a_large_input_steers_is_not_replayed():
    feeds = {"x": np.zeros(100, np.float32)}
    model = planned("g (float[100] x) => (y) { y = NonZero(x) }", feeds, Context())
    assert model.plan_for(feeds) is None
    assert model.run({"x": np.ones(100, np.float32)})[0].shape == (1, 100)


def test_only_the_latest_shapes_keep_their_plans():
    model = Model(parse_model("g (float[N] x) => (y) { y = Neg(x) }"), Context())
    feeds = [{"x": np.ones(count, np.float32)} for count in range(1, 8)]
    for one in feeds:
        model.run(one)
        model.run(one)
    assert [model.plan_for(one) is not None for one in feeds] == [False] * 3 + [True] * 4


def test_queued_replays_all_run_and_come_before_new_inputs():
    context, feeds = Context(), {"x": np.ones(4, np.float32)}
    plan = planned("g (float[4] x) => (y) { y = Neg(x) }", feeds, context).plan_for(feeds)
    context.trace = []
    for _ in range(37):
        plan.submit()
    plan.write({"x": 2 * feeds["x"]})
    assert plan.read()[0].tolist() == [-1] * 4
    assert len(context.trace) == 37
    plan.submit()
    assert plan.read()[0].tolist() == [-2] * 4


def test_a_run_may_span_several_submissions():
    nodes = " ".join(f"x{n + 1} = Add(x{n}, x0)" for n in range(150))
    model = planned(f"g (float x0) => (x150) {{ {nodes} }}", {"x0": np.float32(1)}, Context())
    assert model.run({"x0": np.float32(2)}) == [302]
