"""Operators and built-in functions, against the driver and against plain Python."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpuconform_ref.runtime.device import open_device
from gpuconform_wgsl import SUBGROUP_SIZES, Shader
from wgsl_helpers import computed, simulate

# Each gives a u32 from the words a and b, or from the integers s and t or the floats x and y made of them.
EXACT = [
    *(f"a {operator} b" for operator in ("+", "-", "*", "/", "%", "&", "|", "^", "<<", ">>")),
    *(f"u32(s {operator} t)" for operator in ("*", "/", "<")),
    "u32(s >> b)",
    *(
        f"u32({function}({word}))"
        for function in ("countLeadingZeros", "countTrailingZeros", "countOneBits", "reverseBits", "abs")
        for word in "as"
    ),
    *(f"u32(first{end}Bit({word}))" for end in ("Leading", "Trailing") for word in "as"),
    *(f"u32(extractBits({word}, b % 40, (b >> 8) % 40))" for word in "as"),
    "insertBits(a, ~a, b % 40, (b >> 8) % 40)",
    "u32(dot4I8Packed(a, b)) + dot4U8Packed(a, b)",
    "pack4xI8(unpack4xI8(a).wzyx * 3) + pack4xU8Clamp(unpack4xU8(b) * 2)",
    "pack4x8snorm(unpack4x8snorm(a).yxwz) + pack2x16unorm(unpack2x16unorm(b).yx)",
    "pack2x16float(vec2(floor(x), trunc(y)))",
    "bitcast<u32>(round(x) + ceil(y) * sign(x) + 0.5)",
    "u32(i32(x)) + u32(abs(y)) + u32(frexp(x + 0.1).exp)",
    "bitcast<u32>(clamp(x, -3, 40) + step(x, y) + ldexp(y, 2) + fract(y) + modf(x).whole)",
]
WORDS = st.one_of(st.integers(0, 2**32 - 1), st.sampled_from([0, 1, 31, 32, 2**31, 2**32 - 1]))
ON_WORDS = f"""
@group(0) @binding(0) var<storage, read_write> words: array<array<u32, {len(EXACT) + 2}>>;
@compute @workgroup_size(1) fn main(@builtin(workgroup_id) id: vec3u) {{
  let a = words[id.x][0]; let b = words[id.x][1]; let s = i32(a); let t = i32(b);
  let x = f32(s >> 20) / 4; let y = f32(t >> 20) / 4;
  {" ".join(f"words[id.x][{place}] = {expression};" for place, expression in enumerate(EXACT, 2))}
}}"""


@pytest.fixture(scope="module")
def on_the_driver():
    device = open_device("wgpu", {}, {})
    module = device.create_shader_module(code=ON_WORDS)
    pipeline = device.create_compute_pipeline(layout="auto", compute={"module": module})

    def run(words):
        buffer = device.create_buffer_with_data(data=words, usage="STORAGE|COPY_SRC")
        entries = [{"binding": 0, "resource": {"buffer": buffer}}]
        encoder = device.create_command_encoder()
        compute = encoder.begin_compute_pass()
        compute.set_pipeline(pipeline)
        layout = pipeline.get_bind_group_layout(0)
        compute.set_bind_group(0, device.create_bind_group(layout=layout, entries=entries))
        compute.dispatch_workgroups(len(words))
        compute.end()
        device.queue.submit([encoder.finish()])
        return np.frombuffer(device.queue.read_buffer(buffer), np.uint32).reshape(words.shape)

    return run


@given(pairs=st.lists(st.tuples(WORDS, WORDS), min_size=1, max_size=16))
def test_exact_operations_give_the_drivers_bits(on_the_driver, pairs):
    words = np.pad(np.array(pairs, np.uint32), ((0, 0), (0, len(EXACT))))
    expected = on_the_driver(words)
    Shader(ON_WORDS).dispatch(len(words), {0: words})
    assert [EXACT[place - 2] for place in np.flatnonzero((words != expected).any(axis=0))] == []


def test_f16_rounds_after_each_operation():
    x = np.array([2048, 60000], np.float16)
    assert computed("x[i] + 1 + 1", "float16", x=x)[0] == 2048
    assert computed("x[i] * 2 / 2", "float16", x=x)[1] == np.inf
    assert computed("dot(vec3(x[i], 1, 1), vec3h(1))", "float16", x=x)[0] == 2048
    assert computed("bitcast<u32>(vec2h(1, -2))", "uint32")[0] == 0xC0003C00


def test_conversions_to_integers_saturate():
    x = np.array([-1e20, -1.9, 1.9, 1e20], np.float32)
    assert computed("i32(x[i])", "int32", x=x).tolist() == [-(2**31), -1, 1, 2**31 - 1]
    assert computed("u32(x[i])", "uint32", x=x).tolist() == [0, 0, 1, 2**32 - 1]


def test_inexact_functions_are_named():
    out = np.zeros(1, np.float32)
    assert simulate("out[0] = floor(exp(out[0] + 1));", out=out).inexact == {"exp"}
    assert out[0] == 2


ACROSS_A_SUBGROUP = {
    "subgroupAdd(v)": lambda active, own: sum(active.values()),
    "subgroupMax(vec2(v, -v)).y": lambda active, own: -min(active.values()),
    "subgroupExclusiveAdd(v)": lambda active, own: sum(v for lane, v in active.items() if lane < own),
    "subgroupInclusiveAdd(v)": lambda active, own: sum(v for lane, v in active.items() if lane <= own),
    "subgroupBroadcastFirst(v)": lambda active, own: active[min(active)],
    "i32(subgroupElect())": lambda active, own: own == min(active),
    "i32(subgroupAll(v > 1))": lambda active, own: min(active.values()) > 1,
    "i32(dot(countOneBits(subgroupBallot(true)), vec4(1u)))": lambda active, own: len(active),
    "subgroupShuffleXor(v, 1)": lambda active, own: active.get(own ^ 1, 0),
    "subgroupShuffleDown(v, 3)": lambda active, own: active.get(own + 3, 0),
    "quadBroadcast(v, 2)": lambda active, own: active.get(own // 4 * 4 + 2, 0),
}


@given(st.sampled_from(SUBGROUP_SIZES), st.integers(1, 150), st.integers(0, 99))
def test_subgroup_functions_take_in_the_active_lanes(subgroup_size, size, seed):
    x = np.random.default_rng(seed).integers(0, 5, 2 * size).astype(np.int32)
    out = np.zeros((len(ACROSS_A_SUBGROUP), len(x)), np.int32)
    stores = "".join(f"out[{row * len(x)} + i] = {call};" for row, call in enumerate(ACROSS_A_SUBGROUP))
    body = f"let v = x[i]; if v > 0 {{ {stores} }}"
    simulate(body, size=size, workgroups=2, subgroup_size=subgroup_size, x=x, out=out)
    for i in np.flatnonzero(x):
        own, end = i % size % subgroup_size, (i // size + 1) * size
        active = {lane: v for lane, v in enumerate(x[i - own : end][:subgroup_size]) if v}
        assert out[:, i].tolist() == [right(active, own) for right in ACROSS_A_SUBGROUP.values()]


@given(st.lists(st.integers(0, 3), min_size=1, max_size=40))
def test_atomics_lose_no_update(bins):
    source = """@group(0) @binding(0) var<storage> bins: array<u32>;
        @group(0) @binding(1) var<storage, read_write> counts: array<atomic<u32>>;
        @compute @workgroup_size(1) fn main(@builtin(workgroup_id) id: vec3u) {
          atomicAdd(&counts[bins[id.x]], 1);
          let p = &counts[4 + bins[id.x]];
          loop { let old = atomicLoad(p); if atomicCompareExchangeWeak(p, old, old + 1).exchanged { break; } }
        }"""
    counts = np.zeros(8, np.uint32)
    assert not Shader(source).dispatch(len(bins), {0: np.array(bins, np.uint32), 1: counts}).hazards
    assert counts.tolist() == 2 * np.bincount(bins, minlength=4).tolist()


@given(st.sampled_from([(8, 8, 8), (8, 16, 16), (16, 8, 4)]), st.sampled_from(SUBGROUP_SIZES))
def test_each_subgroup_multiplies_its_own_matrices(extents, subgroup_size):
    m, n, k = extents
    rng = np.random.default_rng(0)
    a, b = rng.integers(-3, 4, (2, m, k)).astype(np.float16), rng.integers(-3, 4, (n, k)).astype(np.float16)
    out = np.zeros((2, m, n), np.float32)
    body = f"""let own = i / {subgroup_size};
        let left = subgroupMatrixLoad<subgroup_matrix_left<f16, {k}, {m}>, row_major>(&a, own * {m * k}, {k});
        let right = subgroupMatrixLoad<subgroup_matrix_right<f16, {n}, {k}>, col_major>(&b, 0, {k});
        var sum: subgroup_matrix_result<f32, {n}, {m}>;
        for (var n = 0u; n <= own; n++) {{ sum = subgroupMatrixMultiplyAccumulate(left, right, sum); }}
        subgroupMatrixStore<row_major>(&out, own * {m * n}, sum, {n});"""
    assert not simulate(body, size=2 * subgroup_size, subgroup_size=subgroup_size, a=a, b=b, out=out).hazards
    np.testing.assert_array_equal(out, a @ b.T * np.array([1, 2])[:, None, None])
