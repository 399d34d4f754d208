import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes

from gpuconform_ref import backend
from gpuconform_ref.dtypes import U32
from gpuconform_ref.errors import InvalidModel, Unsupported
from gpuconform_ref.kernels.gather import gather
from gpuconform_ref.kernels.scan import nonzero_positions, scan
from gpuconform_ref.kernels.scatter import scatter
from gpuconform_ref.kernels.sort import argsort, top_k
from gpuconform_ref.ops.movement import Pad
from gpuconform_ref.ops.selection import Unique
from gpuconform_ref.runtime.context import Context
from gpuconform_ref.tensor import Tensor
from reference_helpers import assert_matches_cpu, parse_model

generators = st.integers(0, 2**32).map(np.random.default_rng)
shapes = array_shapes(max_dims=3, max_side=8)
# Around the ends of the sort's passes and of the scan's chunks.
lengths = st.sampled_from([0, 1, 8, 9, 64, 65, 128, 129, 513])


def wide(rng, shape):
    return rng.integers(-(2**63), 2**63, shape)


def assert_holds(tensor, wanted):
    np.testing.assert_array_equal(tensor.download(), wanted, strict=True)


@given(generators, shapes, st.sampled_from([np.int64, np.uint8]))
def test_gather_matches_numpy_on_a_view(context, rng, shape, dtype):
    x, axis = wide(rng, shape).astype(dtype), int(rng.integers(len(shape)))
    indices = rng.integers(-x.T.shape[axis], x.T.shape[axis], (2, 3))
    view = Tensor.of(x).permute(*reversed(range(x.ndim)))
    assert_holds(gather(view, Tensor.of(indices), axis), np.take(x.T, indices, axis))


@given(generators, lengths)
def test_sort_is_stable_and_puts_nan_last(context, rng, length):
    x = rng.choice(np.float32([-np.inf, -1, -0.0, 0, 2, np.inf, np.nan]), (2, length))
    assert_holds(argsort(Tensor.of(x)), np.argsort(x, kind="stable").astype(np.uint32))


def test_top_k_tells_apart_int64_that_share_a_word(context):
    x = np.array([2**32 + 1, 1, 2**32 + 2, -(2**32) + 2, 2**32 + 2])
    values, indices = top_k(Tensor.of(x), 4)
    assert_holds(indices, np.array([2, 4, 0, 1]))
    assert_holds(values, x[[2, 4, 0, 1]])


@given(generators, lengths | st.just(128 * 128 + 1), st.booleans())
def test_scan_keeps_all_64_bits(context, rng, length, exclusive):
    x = wide(rng, (2, length, 3))
    assert_holds(scan("add", Tensor.of(x), 1, exclusive=exclusive), x.cumsum(1) - x * exclusive)


def test_half_precision_is_summed_in_single(context):
    ones = np.ones(3000, np.float16)
    assert_holds(scan("add", Tensor.of(ones), 0), np.arange(1, 3001).astype(np.float16))
    assert_holds(
        scatter(Tensor.of(ones[:1]), Tensor.of([0] * 2999, U32), Tensor.of(ones[1:]), "add"),
        np.float16([3000]),
    )


@given(generators, lengths)
def test_nonzero_positions(context, rng, length):
    x = rng.integers(0, 2, length) << 40
    assert_holds(nonzero_positions(Tensor.of(x)), np.flatnonzero(x).astype(np.uint32))


@given(generators, lengths, st.sampled_from(["none", "add", "max", "mean"]))
def test_scatter_applies_duplicates_in_order(context, rng, count, reduction):
    x, positions, updates = wide(rng, (5, 3)), rng.integers(0, 5, count), wide(rng, (count, 3))
    groups = [np.vstack([row, updates[positions == at]]) for at, row in enumerate(x)]
    reduce = {
        "none": lambda group: group[-1],
        "add": lambda group: group.sum(0),
        "max": lambda group: group.max(0),
        "mean": lambda group: group.astype(object).sum(0) // len(group),
    }[reduction]
    result = scatter(Tensor.of(x), Tensor.of(positions, U32), Tensor.of(updates), reduction)
    assert_holds(result, np.array([reduce(group) for group in groups], np.int64))


@pytest.mark.parametrize("width", [1, 8])
def test_scattered_halves_are_summed_in_f32(context, width):
    x, updates = np.full((1, width), 2048, np.float16), np.ones((4, width), np.float16)
    result = scatter(Tensor.of(x), Tensor.of([0] * 4, U32), Tensor.of(updates), "add")
    assert_holds(result, x + 4)


def test_scattered_mean_of_floats_survives_an_overflowing_sum(context):
    x, updates = Tensor.of(np.float32([3e38, 1])), Tensor.of(np.float32([3e38, 2, 6]))
    assert_holds(scatter(x, Tensor.of([0, 1, 1], U32), updates, "mean"), np.float32([3e38, 3]))


@given(generators, shapes, st.sampled_from(["constant", "edge", "reflect", "wrap"]))
def test_pad_crops_and_then_pads_like_numpy(context, rng, shape, mode):
    x = wide(rng, shape)
    before, after = rng.integers(1 - np.array(shape), 12), rng.integers(0, 12, len(shape))
    cropped = x[tuple(slice(max(-n, 0), None) for n in before)]
    wanted = np.pad(cropped, list(zip(before.clip(0), after, strict=True)), mode)
    assert_holds(Pad(Tensor.of(x), Tensor.of([*before, *after]), mode=mode), wanted)


@given(generators, lengths)
def test_unique_rows(context, rng, length):
    x = rng.integers(-1, 2, (length, 2)) << 33
    wanted = np.unique(x, return_index=True, return_inverse=True, return_counts=True, axis=0)
    for result, values in zip(Unique(Tensor.of(x), axis=0), wanted, strict=True):
        assert_holds(result, values)


def run(nodes, opset=21, **feeds):
    types = {"f": "float", "i": "int64", "b": "bool"}
    inputs = ", ".join(f"{types[values.dtype.kind]}[] {name}" for name, values in feeds.items())
    model = parse_model(f"g ({inputs}) => (float[] y) {{ {nodes} }}", opset)
    return backend.run_model(model, feeds, context=Context())


@pytest.mark.parametrize("count", [2, 2000], ids=["on the host", "on the device"])
@pytest.mark.parametrize("index", [4, -5, 2**32 + 1, -(2**32) - 1])
@pytest.mark.parametrize(
    "call",
    [
        "Gather(x, i)",
        "GatherElements(x, i)",
        "GatherND(x, i)",
        "ScatterElements(x, i, u)",
        "ScatterND(x, i, u)",
    ],
)
def test_an_index_out_of_range_names_the_node(call, index, count):
    indices = np.zeros((count, 1), np.int64)
    indices[-1] = index
    with pytest.raises(InvalidModel, match="node 'culprit': an index is out of range"):
        run(f"[culprit] y = {call}", x=np.ones((4, 1), np.float32), i=indices, u=indices.astype(np.float32))


@pytest.mark.parametrize(
    ("nodes", "numbers", "problem"),
    [
        ("y, z = Split<axis = 1>(x, n)", [8, -2], "negative"),
        ("y, z = Split<axis = 1>(x, n)", [2, 3], "do not add up"),
        ("y, z = Split<axis = 1>(x, n)", [2, 2, 2], "3 sizes"),
        ("y, z = Split<axis = 2>(x, n)", [2, 4], "axis 2 is out of range"),
        ("y, z = Split<axis = 1, num_outputs = 2>(x, n)", [2, 4], "both"),
        ("y, z = Split<num_outputs = 3>(x)", [], "num_outputs is 3"),
        ("y = Slice(x, n, n, n, n)", [0], "step is zero"),
        ("y = Reshape(x, n)", [5, -1], "cannot reshape"),
        ("y = Squeeze(x, n)", [0], "is not 1"),
        ("y = Unsqueeze(x, n)", [0, -4], "twice"),
        ("y = Tile(x, n)", [1, -1], "negative"),
        ("y = Pad(x, n)", [-2, 0, -1, 0], "negative extent"),
        ("y, z = TopK(x, n)", [7], "k is 7"),
        ("y = ReverseSequence<time_axis = 1, batch_axis = 0>(x, n)", [7, 1], "out of range"),
        ("y = TensorScatter<axis = 1>(x, x, n)", [0, 1], "out of range"),
    ],
)
def test_invalid_models_are_refused(nodes, numbers, problem):
    with pytest.raises(InvalidModel, match=f"node 'y': .*{problem}"):
        run(nodes, 24, x=np.ones((2, 6), np.float32), n=np.array(numbers, np.int64))


def test_an_unknown_mode_is_unsupported():
    with pytest.raises(Unsupported, match="symmetric"):
        run('y = Pad<mode = "symmetric">(x, n)', x=np.ones(3, np.float32), n=np.array([1, 1]))


@pytest.mark.parametrize("trips", [0, 2, 9])
def test_loop_reads_outer_values_and_stops_on_either_limit(trips):
    model = parse_model(
        """g (int64 trips, float[3] x) => (float[] y, float[] all) <bool yes = {1}, int64 last = {4}> {
            step = Add(x, x)
            y, all = Loop(trips, yes, x) <body = body (int64 n, bool going, float[3] sum)
                => (bool again, float[3] next, float[3] seen) {
                again = Less(n, last)  next = Add(sum, step)  seen = Identity(sum)
            }>
        }"""
    )
    assert_matches_cpu(Context(), model, {"trips": np.array(trips), "x": np.float32([1, 2, 3])})
