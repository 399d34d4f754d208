import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gpuconform_ref import backend
from gpuconform_ref.errors import InvalidModel, Unsupported
from reference_helpers import assert_matches_cpu, parse_model


def floats(*shape):
    return np.random.default_rng(shape).uniform(-1, 1, shape).astype(np.float32)


def group_query(attributes):
    return parse_model(f"""
        g (float[B, S, 32] qkv, float[B, 1, P, 8] k, float[B, 1, P, 8] v, int32[B] last, int32 total)
            => (float[B, S, 16] y, float[B, 1, T, 8] k2, float[B, 1, T, 8] v2) {{
            y, k2, v2 = com.microsoft.GroupQueryAttention<num_heads=2, kv_num_heads=1, {attributes}>(
                qkv, "", "", k, v, last, total)
        }}""")


def step(qkv, cache, total):
    return [qkv, *cache, np.array([total - 1], np.int32), np.array(total, np.int32)]


@settings(max_examples=6)
@given(st.lists(st.integers(1, 6), min_size=2, max_size=4), st.integers(3, 6))
def test_chunks_through_a_windowed_cache_equal_one_prompt(context, chunks, capacity):
    tokens = floats(1, sum(chunks), 32)
    prompt = step(tokens, [floats(1, 1, 0, 8)] * 2, sum(chunks))
    wanted = backend.run_model(group_query("local_window_size=3"), prompt, context=context)[0]

    model = backend.prepare(group_query("local_window_size=3, sliding_window_cache=1"), context=context)
    # Rows that are not in use may hold anything.
    cache = [np.full((1, 1, capacity, 8), np.nan, np.float32)] * 2
    for count, total in zip(chunks, np.cumsum(chunks), strict=True):
        y, *cache = model.run(step(tokens[:, total - count : total], cache, total))
        np.testing.assert_allclose(y, wanted[:, total - count : total], atol=1e-6)


def test_cache_indirection_reads_each_position_from_its_beam():
    model = parse_model("""
        g (float[2, 1, 8] q, float[2, 1, 8] k, float[2, 1, 8] v, float[2, 2, 5, 4] pk, float[2, 2, 5, 4] pv,
           int32[1] past, int32[1, 2, 5] beams) => (float[2, 1, 8] y) {
            y = com.microsoft.MultiHeadAttention<num_heads=2>(q, k, v, "", "", "", pk, pv, past, beams)
        }""")
    new, cache, past = floats(3, 2, 1, 8), floats(2, 2, 2, 5, 4), np.array([3], np.int32)
    beams = np.array([[[1, 0, 1, 0, 0], [0, 0, 1, 0, 0]]], np.int32)
    own = np.indices(beams.shape, np.int32)[1]
    shuffled = np.take_along_axis(cache, beams[:, :, None, :, None], 1)
    np.testing.assert_array_equal(
        backend.run_model(model, [*new, *cache, past, beams])[0],
        backend.run_model(model, [*new, *shuffled, past, own])[0],
    )


@settings(max_examples=6)
@given(
    st.sampled_from([("RNN", 1), ("GRU", 3), ("LSTM", 4)]),
    st.lists(st.integers(0, 3), min_size=1, max_size=5),
)
def test_ragged_bidirectional_layers_match_the_cpu(context, layer, lengths):
    op, gates = layer
    model = parse_model(f"""
        g (float[3, B, 2] x, float[2, G, 2] w, float[2, G, 5] r, int32[B] n)
            => (float[3, 2, B, 5] y, float[2, B, 5] h) {{
            y, h = {op}<hidden_size=5, direction="bidirectional">(x, w, r, "", n)
        }}""")
    feeds = {"x": floats(3, len(lengths), 2), "w": floats(2, 5 * gates, 2), "r": floats(2, 5 * gates, 5)}
    assert_matches_cpu(context, model, feeds | {"n": np.array(lengths, np.int32)})


@pytest.mark.parametrize(
    ("attributes", "total", "error", "message"),
    [
        ("causal=1", 9, InvalidModel, "cannot hold the past"),
        ("causal=1", 0, InvalidModel, "seqlens_k"),
        ("causal=0, local_window_size=2", 3, InvalidModel, "causal"),
        ("do_rotary=1", 3, InvalidModel, "cos_cache"),
        ("sliding_window_cache=1, local_window_size=3", 3, InvalidModel, "must hold its window"),
        ('k_quant_type="PER_BLOCK"', 3, Unsupported, "PER_BLOCK"),
    ],
)
def test_group_query_attention_refuses(attributes, total, error, message):
    with pytest.raises(error, match=message):
        backend.run_model(group_query(attributes), step(floats(1, 1, 32), [floats(1, 1, 2, 8)] * 2, total))


@pytest.mark.parametrize("smooth", [-1, 0, 1])
def test_group_query_attention_is_smooth_only_at_1(context, smooth):
    feeds = step(floats(1, 1, 32), [floats(1, 1, 2, 8)] * 2, 3)
    model = group_query(f"smooth_softmax={smooth}")
    assert_matches_cpu(context, model, dict(zip([x.name for x in model.graph.input], feeds, strict=True)))


def test_a_recurrent_op_refuses_an_unknown_attribute():
    model = parse_model("g (float[1, 1, 1] x) => (float[1, 1, 1, 1] y) { y = RNN<dropout=0.5>(x, x, x) }")
    with pytest.raises(Unsupported, match="dropout"):
        backend.run_model(model, floats(1, 1, 1))
