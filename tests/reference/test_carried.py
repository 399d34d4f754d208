import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gpuconform_ref import backend
from gpuconform_ref.errors import InvalidModel
from gpuconform_ref.runtime.context import Context
from reference_helpers import parse_model, run_on_cpu

CAPACITY, WIDTH = 40, 16
CACHES = {"k1": "k0", "v1": "v0", "k3": "k2", "v3": "v2"}
ATTEND = "com.microsoft.GroupQueryAttention<num_heads=5, kv_num_heads=1, do_rotary=1>"
DECODER = parse_model(f"""
    g (float[1, S, 112] x, {", ".join(f"float[1, 1, C, 16] {name}" for name in CACHES.values())},
       int32[1] last, int32 total, float[P, 8] cos, float[P, 8] sin) => (a, k1, v1, b, k3, v3) {{
        a, k1, v1 = {ATTEND}(x, "", "", k0, v0, last, total, cos, sin)
        z = Neg(x)
        b, k3, v3 = {ATTEND}(z, "", "", k2, v2, last, total, cos, sin)
    }}""")
RNG = np.random.default_rng(0)
TOKENS = RNG.standard_normal((1, CAPACITY + 1, 7 * WIDTH), np.float32)
TABLES = {name: RNG.uniform(-1, 1, (CAPACITY + 1, 8)).astype(np.float32) for name in ("cos", "sin")}


def step(first, end):
    lengths = {"last": np.array([end - 1], np.int32), "total": np.array(end, np.int32)}
    return {"x": TOKENS[:, first:end], **lengths, **TABLES}


def caches(positions=CAPACITY):
    """Rows that are not in use may hold anything."""
    return dict.fromkeys(CACHES.values(), np.full((1, 1, positions, WIDTH), np.nan, np.float32))


@settings(max_examples=3)
@given(prompts=st.lists(st.integers(1, CAPACITY - 5), min_size=2, max_size=2))
def test_decoding_with_carried_caches_equals_one_prompt(context, prompts):
    wanted = run_on_cpu(DECODER, step(0, CAPACITY) | caches(0))
    model = backend.prepare(DECODER, carry=CACHES, context=context)
    for prompt in prompts:
        results = [model.run(step(0, prompt) | caches())]
        results += [model.run(step(end - 1, end)) for end in range(prompt + 1, prompt + 6)]
        for name, place in (("a", 0), ("b", 3)):
            got = np.concatenate([result[name] for result in results], 1)
            np.testing.assert_allclose(got, wanted[place][:, : prompt + 5], atol=1e-5)
        keys = model.model.carried()["k3"][:, :, : prompt + 5]
        np.testing.assert_allclose(keys, wanted[4][:, :, : prompt + 5], atol=1e-6)


def test_one_plan_serves_every_length_and_copies_no_cache():
    context = Context()
    model = backend.prepare(DECODER, carry=CACHES, context=context)
    model.run(step(0, 1) | caches())
    model.run(step(1, 2))
    assert model.model.plan_for(step(30, 31)) is not None
    context.trace = []
    model.run(step(2, 3))
    layer = ["Rotate", "WriteRows", "AttendInParts", "JoinParts"]
    kernels = [type(dispatch.pipeline.spec.kernel).__name__ for dispatch in context.trace]
    assert kernels == ["DenseProgress", *layer, "Map", *layer]
    with pytest.raises(InvalidModel, match="output 'k1' cannot be carried"):
        model.run(step(CAPACITY, CAPACITY + 1))


def test_any_output_can_be_carried_while_others_show_the_old_values():
    graph = """g (float[2] a, float[2] b) => (old, next_a, next_b) {
        old = Identity(a)
        next_a = Identity(b)
        next_b = Add(a, b)
    }"""
    model = backend.prepare(parse_model(graph), carry={"next_a": "a", "next_b": "b"}, context=Context())
    first = model.run({"a": np.float32([1, 2]), "b": np.float32([1, 1])})
    series = [result.old.tolist() for result in (first, *(model.run({}) for _ in range(5)))]
    assert series == [[1, 2], [1, 1], [2, 3], [3, 4], [5, 7], [8, 11]]


def test_a_cache_that_another_node_reads_is_not_written_in_place():
    model = parse_model("""
        g (float[1, 1, 24] x, float[1, 1, 4, 8] k0, float[1, 1, 4, 8] v0, int32[1] last, int32 total)
            => (y, k1, v1, old) {
            y, k1, v1 = com.microsoft.GroupQueryAttention<num_heads=1, kv_num_heads=1>(
                x, "", "", k0, v0, last, total)
            old = Abs(k0)
        }""")
    zeros = np.zeros((1, 1, 4, 8), np.float32)
    feeds = [np.ones((1, 1, 24), np.float32), zeros, zeros, np.int32([0]), np.array(1, np.int32)]
    assert not backend.run_model(model, feeds, carry={"k1": "k0", "v1": "v0"}).old.any()


@pytest.mark.parametrize(
    ("carry", "message"),
    [
        ({"k9": "k0"}, "no output 'k9'"),
        ({"k1": "k9"}, "no input 'k9'"),
        ({"k1": "k0", "v1": "k0"}, "two outputs"),
    ],
)
def test_what_cannot_be_carried_is_refused(carry, message):
    with pytest.raises(InvalidModel, match=message):
        backend.prepare(DECODER, carry=carry)
