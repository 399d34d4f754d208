"""Parsing, control flow, references and layout."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpuconform_wgsl import InvalidShader, LimitExceeded, Shader, Unsupported
from wgsl_helpers import computed, simulate


@pytest.mark.parametrize(
    ("expression", "value"),
    [
        ("1 + 2 * 3 - 8 / 2 % 3", 6),
        ("0x1f", 31),
        ("0x1.8p1f", 3),
        ("1e1 + .5 + 2. + 1f", 13.5),
        ("(1 << 33) >> 31u", 4),
        ("-7 / 2", -3),
        ("7 / 2.0", 3.5),
        ("1 - -1", 2),
        ("select(1, 2, 1 < 2 && 3 > 2)", 2),
        ("array<vec2<i32>, 2>(vec2(1, 2), vec2(3))[1].y", 3),
        ("vec4(vec2(1, 2), 3, 4).wzy[1]", 3),
        ("(mat2x3(1., 2., 3., 4., 5., 6.) * vec2(1., 10.)).z", 63),
        ("(vec3(1., 0., 2.) * mat2x3f(1, 2, 3, 4, 5, 6)).y", 16),
        ("(mat2x2f(1, 2, 3, 4) * mat2x2f(0, 1, 1, 0))[0][1]", 4),
        ("1 /* a /* nested */ comment */ + // and /* another\n 1", 2),
    ],
)
def test_constant_expressions(expression, value):
    assert computed(f"f32({expression})", "float32")[0] == value


def test_less_and_greater_are_told_from_template_lists():
    out = np.zeros(1, np.uint32)
    simulate("let a = 1; var v: vec2<u32>= vec2(4u); out[0] = u32(a < 2 || a > 3) + (v.x >> 1u);", out=out)
    assert out[0] == 3


def test_a_file_with_a_byte_order_mark_and_crlf_runs_and_keeps_its_lines():
    source = "\ufeff// A\r\nvar<private> a: array<u32, 2>;\r\n@compute @workgroup_size(1)\r\nfn main() {\r\n"
    [report] = Shader(source + "  var n = 2; a[n] = 1;\r\n}\r\n").dispatch(1, {}).hazards
    assert (report.line, report.text) == (5, "var n = 2; a[n] = 1;")


def program(depth, in_loop):
    """Statements as pairs of WGSL and of the lines of Python that mean the same."""
    small = st.integers(1, 4)
    simple = [
        st.builds(lambda n: (f"x = (x * 3 + {n}) % 1009;", [f"x = (x * 3 + {n}) % 1009"]), small),
        st.builds(lambda n: (f"a[x % 3] += {n};", [f"a[x % 3] += {n}"]), small),
        st.just(("x += a[1];", ["x += a[1]"])),
        st.just(("if (x % 5 == 0) { return x; }", ["if x % 5 == 0: return x"])),
    ]
    for jump in ("break", "continue") if in_loop else ():
        simple.append(st.just((f"if (x % 3 == 1) {{ {jump}; }}", [f"if x % 3 == 1: {jump}"])))
    if depth:
        inner, body = program(depth - 1, in_loop), program(depth - 1, True)
        simple += [
            st.builds(branch, small, inner, inner),
            st.builds(switch, program(depth - 1, False), program(depth - 1, False)),
            st.builds(counted_loop, st.just(f"k{depth}"), body),
            st.builds(continuing_loop, st.just(f"k{depth}"), body),
        ]
    parts = st.lists(st.one_of(simple), min_size=1, max_size=3)
    return parts.map(lambda all_: (" ".join(a for a, _ in all_), [f" {x}" for _, b in all_ for x in b]))


def branch(n, then, otherwise):
    wgsl = f"if x % {n} == 0 {{ {then[0]} }} else {{ {otherwise[0]} }}"
    return wgsl, [f"if x % {n} == 0:", *then[1], "else:", *otherwise[1]]


def switch(first, other):
    wgsl = f"switch x % 4 {{ default {{ {other[0]} }} case 0, 3: {{ {first[0]} break; }} }}"
    return wgsl, ["if x % 4 in (0, 3):", *first[1], "else:", *other[1]]


def counted_loop(k, body):
    return f"for (var {k} = 0u; {k} < i % 4; {k}++) {{ {body[0]} }}", ["for _ in range(i % 4):", *body[1]]


def continuing_loop(k, body):
    wgsl = f"{{ var {k} = 0u; loop {{ {body[0]} continuing {{ {k}++; break if {k} > i % 3; }} }} }}"
    return wgsl, ["for _ in range(i % 3 + 1):", *body[1]]


@given(program(3, False))
def test_lanes_that_part_compute_what_each_would_alone(statements):
    wgsl, python = statements
    scope = {}
    exec("\n".join(["def f(i):", " x, a = i, [0, 0, 0]", *python, " return x + a[0] + 2 * a[2]"]), scope)
    function = (
        f"fn f(i: u32) -> u32 {{ var x = i; var a: array<u32, 3>; {wgsl} return x + a[0] + 2 * a[2]; }}"
    )
    got = computed("f(n[i])", "uint32", before=function, n=np.arange(24, dtype=np.uint32))
    assert got.tolist() == [scope["f"](i) for i in range(24)]


def test_a_value_is_a_copy_and_a_pointer_is_not():
    out = np.zeros(4, np.int32)
    before = """struct Pair { a: i32, b: vec2i }
        fn bump(p: ptr<function, Pair>) { (*p).a += 1; p.b.y++; }"""
    body = """var pairs = array(Pair(1, vec2(2)), Pair(3, vec2(4)));
        let earlier = pairs[i]; bump(&pairs[i]);
        out[2 * i] = earlier.a * 10 + earlier.b.y; out[2 * i + 1] = pairs[i].a * 10 + pairs[i].b.y;"""
    simulate(body, before=before, size=2, out=out)
    assert out.tolist() == [12, 23, 34, 45]


def test_a_variable_in_a_loop_starts_at_zero_each_time():
    out = np.zeros(1, np.int32)
    simulate("for (var n = 0; n < 3; n++) { var sum: vec2i; sum.x += 1; out[0] = sum.x; }", out=out)
    assert out[0] == 1


def test_the_right_of_a_short_circuit_runs_only_where_it_is_needed():
    x, out = np.ones(2, np.int32), np.zeros(4, np.int32)
    outcome = simulate("out[i] = i32(i < 2 && x[i] > 0);", size=4, x=x, out=out)
    assert (out.tolist(), outcome.notes, outcome.hazards) == ([1, 1, 0, 0], (), ())


def test_memory_has_the_layout_of_the_specification():
    source = """struct Inner { a: vec3f, b: f32, c: mat2x3f }
        struct Outer { first: f32, inner: Inner, @size(12) d: f32, e: vec2f, @align(32) rest: array<vec3f> }
        @group(1) @binding(2) var<storage> x: Outer;
        @group(0) @binding(0) var<storage, read_write> out: array<f32, 7>;
        @compute @workgroup_size(1) fn main() {
          let inner = x.inner;
          out = array(inner.a.z, inner.b, inner.c[1].x, x.d, x.e.x, x.rest[1].y, f32(arrayLength(&x.rest)));
        }"""
    out = np.zeros(7, np.float32)
    Shader(source).dispatch(1, {(1, 2): np.arange(36, dtype=np.float32), 0: out})
    assert out.tolist() == [6, 7, 12, 16, 20, 29, 3]


def test_ids_and_overrides_hold_across_batches():
    source = """override width: u32; @id(7) override scale = 1u;
        @group(0) @binding(0) var<storage, read_write> out: array<u32>;
        struct Ids { @builtin(global_invocation_id) id: vec3u, @builtin(num_workgroups) grid: vec3u }
        @compute @workgroup_size(width, 4) fn main(ids: Ids) {
          let at = (ids.id.z * ids.grid.y * 4 + ids.id.y) * ids.grid.x * width + ids.id.x;
          out[at] = at * scale;
        }"""
    out = np.zeros(32 * 20 * 9 * 7, np.uint32)
    outcome = Shader(source).dispatch((20, 9, 7), {0: out}, overrides={"width": 8, "7": 3})
    assert not outcome.hazards
    np.testing.assert_array_equal(out, 3 * np.arange(len(out)))


def test_coverage_tells_branches_and_trips():
    shader = Shader("""@compute @workgroup_size(2) fn main(@builtin(local_invocation_index) i: u32) {
        if i > 5 { return; }
        for (var n = 0u; n < 3 * i; n++) {}
        switch i { case 7 {} default {} }
    }""")
    taken = shader.dispatch(1, {}).ways
    assert taken < shader.ways
    assert {(way.line, way.name) for way in shader.ways - taken} == {
        (2, "true"),
        (3, "once"),
        (4, "clause 0"),
    }


@pytest.mark.parametrize(
    ("body", "arguments", "error", "words"),
    [
        ("loop {}", {}, LimitExceeded, "after 10,000 steps"),
        ("", {"size": 256, "workgroups": 4097}, LimitExceeded, "1,048,832 invocations"),
        ("let a = 1 +;", {}, InvalidShader, "line 7 is not WGSL: let a = 1 +;"),
        ("let a = b;", {}, InvalidShader, "`b` is not declared"),
        ("let a = vec2(1, 2) + vec3(1, 2, 3);", {}, InvalidShader, "line 7"),
        ("let a = w[0];", {"before": "var<workgroup> w: u32;"}, InvalidShader, "`w` has no elements"),
        ("f();", {"before": "fn f() { f(); }"}, InvalidShader, "recursion"),
        ("textureBarrier();", {}, Unsupported, "textureBarrier"),
        ("x = 1;", {"before": "@group(0) @binding(0) var<storage> x: i32;"}, InvalidShader, "no buffer"),
        ("", {"subgroup_size": 12}, ValueError, "not 12"),
    ],
)
def test_what_cannot_run_says_why(body, arguments, error, words):
    with pytest.raises(error) as raised:
        simulate(body, **arguments)
    assert words in str(raised.value)
