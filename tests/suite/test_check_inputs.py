"""What `check` makes of a model and its inputs before anything runs on a target."""

import subprocess
import sys

import numpy as np
import onnx
import onnxruntime
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from onnx import numpy_helper

from check_helpers import check, decoder, inputs, normal, parsed, saved
from gpuconform.models import pinning, preparing
from gpuconform.models.decoder import recognise
from gpuconform.models.inputs.files import read_feeds
from gpuconform.models.inputs.generator import Generator, Recipe
from gpuconform.models.messages import plainly
from gpuconform.numerics import gaps
from gpuconform.oracle.tensors import Tensors
from gpuconform.oracle.unfolding import Unfolding
from gpuconform_cases.folders import check_feeds, load_with_data
from gpuconform_cases.sorting import sort_nodes


def embedding():
    return parsed(
        """(int64[batch, length] ids, int64[batch, length] attention_mask, float[batch, "length + 1"] x)
        => (float[batch, length, 8] y) {
            narrow = Cast<to = 6>(ids)
            y = Gather(table, narrow)
        }""",
        table=np.ones((5, 8), np.float32),
    )


def test_generated_inputs_suit_the_model():
    feeds = Generator(embedding(), {"batch": 9}, seed=0).feeds(0, Recipe())
    check_feeds(embedding(), feeds, "generated")
    assert set(feeds["ids"].flat) == set(range(5))
    assert set(feeds["attention_mask"].flat) == {0, 1}
    assert feeds["attention_mask"][:, 0].all()
    assert feeds["x"].shape == (9, 17)


def test_sets_go_through_shapes_a_b_a_and_follow_the_seed():
    first, again, other = (
        [Generator(embedding(), {"batch": 3}, seed).feeds(n, Recipe())["ids"] for n in range(3)]
        for seed in (1, 1, 2)
    )
    assert [ids.shape for ids in first] == [(3, 16), (3, 7), (3, 16)]
    assert np.array_equal(first[2], again[2])
    assert not np.array_equal(first[2], other[2])


def test_a_decoders_lengths_agree_and_pass_the_tiles():
    generator = Generator(decoder(), {}, seed=0)
    sets = [generator.feeds(n, Recipe()) for n in range(generator.usual_count)]
    lengths = [(feeds["input_ids"].shape[1], feeds["past_key_0"].shape[1]) for feeds in sets]
    assert lengths == [(70, 0), (1, 70), (33, 37)]
    for (new, cached), feeds in zip(lengths, sets, strict=True):
        assert feeds["attention_mask"].tolist() == [[1] * (new + cached)]
        assert feeds["position_ids"].tolist() == [list(range(cached, cached + new))]
    outputs = {"logits": np.eye(12)[None, [3, 5]], "present_key_0": np.zeros((1, 70, 8))}
    following = recognise(decoder()).next_step(sets[0], outputs)
    assert (following["input_ids"].tolist(), following["position_ids"].tolist()) == ([[5]], [[70]])
    assert following["attention_mask"].shape == (1, 71)


def test_axes_named_by_a_question_mark_are_unrelated(tmp_path):
    model = parsed('(float["?", "?", 4] x) => (float["?", "?", 4] y) { y = Relu(x) }')
    x = normal(1, 5, 4)
    np.save(tmp_path / "x.npy", x)
    (tmp_path / "x.PB").write_bytes(numpy_helper.from_array(x).SerializeToString())
    for file in (tmp_path / "x.npy", tmp_path / "x.PB", inputs(tmp_path, x=x)[1]):
        assert np.array_equal(read_feeds(file, model)["x"], x)
    assert Generator(model, {}, seed=0).feeds(0, Recipe())["x"].shape == (2, 16, 4)


def truncated(path):
    path.write_bytes(path.read_bytes()[:50])


def without_data(path):
    (path.parent / "weights.bin").unlink()


def escaping(path):
    model = onnx.load(path, load_external_data=False)
    model.graph.initializer[0].external_data[0].value = "../weights.bin"
    path.write_bytes(model.SerializeToString())


def replaced(graph, opset=18):
    def spoil(path):
        saved(path.parent, parsed(graph, opset))

    return spoil


def in_ort_format(path):
    path.write_bytes(b"\x14\0\0\0ORTM" + bytes(64))


def lfs_pointer(path):
    path.write_text("version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 12345\n")


def with_config(content):
    def spoil(path):
        (path.parent / "config.json").write_text(content)

    return spoil


def one_array(path):
    np.save(path.parent / "x.npy", np.zeros(2))
    return ["--inputs", path.parent / "x.npy"]


def outer_sum(path):
    saved(path.parent, parsed("(float[n, 1] a, float[1, n] b) => (float[n, n] y) { y = Add(a, b) }"))
    return ["--dim", "n=60000"]


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (truncated, "truncated"),
        (without_data, "is missing"),
        (escaping, "outside the model's folder"),
        (in_ort_format, ".ort format"),
        (lfs_pointer, "git lfs pull"),
        (with_config('{"size": 8,}'), "config.json is not valid JSON"),
        (with_config("null"), "config.json does not hold a JSON object"),
        (
            replaced("(float[2] x) => (bfloat16[2] y) { y = Cast<to = 16>(x) }"),
            "its output 'y' is not a tensor",
        ),
        (
            replaced("(seq(float[2]) x) => (int64 y) { y = SequenceLength(x) }"),
            "its input 'x' is not a tensor",
        ),
        (
            replaced("(float[2] x) => (float[2] y) { y = Add(x, gone) }"),
            "--inputs: Invalid model. Node input",
        ),
        (lambda path: ["--inputs", path.with_name("cat.jpg")], "cat.jpg is not a file"),
        (lambda path: ["--prompt", "caf\udce9"], "is not valid UTF-8"),
        (replaced("(float[2] a, float[3] b) => (float[2] y) { y = Add(a, b) }"), "is invalid"),
        (replaced("(float[2] x) => (float[2] y) { a = Add(x, y) y = Neg(a) }"), "its own output"),
        (replaced("(float[2] x) => (float[2] y) { y = Relu(x) }", opset=99), "has opset 99"),
        (lambda path: inputs(path.parent, ids=np.zeros((1, 2))), "but the model takes"),
        (lambda path: inputs(path.parent, ids=np.array([{}])), "not an .npz file of plain arrays"),
        (one_array, "holds one array"),
        (outer_sum, "GiB of tensors from these inputs: shrink input 'b' with --dim n=30000"),
        (lambda path: ["--dim", "batch=99999999999"], "limit of 65,536"),
        (lambda path: ["--dim", "batch=60000", "--dim", "length=60000"], "shrink input"),
        (lambda path: ["--dim", "width=2"], "['batch', 'length']"),
        (lambda path: ["--input-sets", "0"], "from 1 to 100"),
        (lambda path: ["--generate", "4"], "needs a decoder"),
        (lambda path: ["--fix", path], "would overwrite"),
        (lambda path: ["--fix", path.with_name("weights.bin")], "would overwrite"),
        (lambda path: [*inputs(path.parent), "--fix", path.with_name("in.npz")], "would overwrite"),
        (lambda path: ["--attach"], "one web@ or jsep@ target"),
    ],
)
def test_bad_input_gets_one_line_and_no_run(tmp_path, capsys, spoil, words):
    path = saved(tmp_path, embedding(), external=True)
    assert check(path, *(spoil(path) or [])) == 2
    [line] = capsys.readouterr().err.splitlines()
    assert words in line
    assert not (tmp_path / "store").exists()


@pytest.mark.parametrize(
    ("message", "due"),
    [
        (
            "[ONNXRuntimeError] : 1 : FAIL : Non-zero status code returned while running Mul node. Name:'m' "
            "Status Message: /src/ops.h:540 void onnxruntime::Iterator::Append(ptrdiff_t, f(x)) const no fit",
            "at Mul 'm': no fit",
        ),
        ("FAIL : Load model from /a b/c.onnx failed:utils.cc:17 Validate 'w' is short", "'w' is short"),
        ("no such op; node by node: NotImplementedError: Foo", "no such op"),
        ("output 0[1] is 2.0, expected 3.0 (twice)", "output 0[1] is 2.0, expected 3.0 (twice)"),
    ],
)
def test_a_runtimes_message_loses_its_internals(message, due):
    assert plainly(message) == due


def test_model_and_data_may_be_links_into_one_folder(tmp_path):
    blobs, snapshot = tmp_path / "blobs", tmp_path / "snapshot"
    blobs.mkdir()
    snapshot.mkdir()
    saved(blobs, embedding(), external=True)
    for file in blobs.iterdir():
        (snapshot / file.name).symlink_to(file)
    [table] = load_with_data(snapshot / "model.onnx").graph.initializer
    assert np.array_equal(numpy_helper.to_array(table), np.ones((5, 8)))


@pytest.mark.parametrize(
    ("node", "kind", "mean", "deviation"),
    [
        ("RandomNormalLike<mean = 3.0, scale = 2.0>(x)", "float", 3, 2),
        ("RandomUniform<shape = [50, 100], low = 1.0, high = 4.0>()", "float", 2.5, 0.87),
        ("Bernoulli(x)", "float", 0.25, 0.43),
        ("Multinomial<sample_size = 100>(x)", "int32", 49.5, 28.9),
        ("Dropout(x, ratio, training)", "float", 0.25, 0.43),
    ],
)
def test_a_pinned_draw_repeats_and_keeps_its_distribution(tmp_path, node, kind, mean, deviation):
    graph = f"(float[50, 100] x) => ({kind}[50, 100] y) {{ y = {node} }}"
    model = preparing.named(saved(tmp_path, parsed(graph, ratio=np.float32(0.75), training=True)))
    pinning.pin(model)
    session = onnxruntime.InferenceSession(model.SerializeToString(), providers=["CPUExecutionProvider"])
    first, second = (session.run(None, {"x": np.full((50, 100), 0.25, np.float32)})[0] for _ in range(2))
    assert np.array_equal(first, second)
    assert (first.mean(), first.std()) == pytest.approx((mean, deviation), rel=0.1)


def test_a_trace_goes_into_scans_and_around_sequences(tmp_path):
    model = parsed(
        """(float[2] start, float[3, 2] x) => (float[2] total, float[3, 2] joined) {
            total, each = Scan<num_scan_inputs = 1, body = step (float[2] before, float[2] row)
                => (float[2] after, float[2] negated) {
                    after = Add(before, row) negated = Neg(after)
                }>(start, x)
            rows = SplitToSequence(each)
            joined = ConcatFromSequence<axis = 0>(rows)
        }"""
    )
    feeds = {"start": np.zeros(2, np.float32), "x": np.ones((3, 2), np.float32)}
    flat = Unfolding(model, Tensors(tmp_path), use_cpu=True).flat_run("scan", feeds)
    assert [node.op_type for node in flat.nodes] == ["Add", "Neg"] * 3 + ["Scan", "If"]
    assert flat.tensors["joined"][:, 0].tolist() == [-1, -2, -3]
    assert flat.tensors[flat.written_by(5)[0]].tolist() == [-3, -3]


@given(arrays.arrays(np.float32, 9, elements=st.floats(1, 100, width=32)), st.integers(0, 2))
def test_a_mask_in_an_output_hides_no_wrong_element(values, place):
    due = np.concatenate([values[:3], np.full(20, -1e9, np.float32)])
    got = due.copy()
    got[place] = 0
    assert not gaps.is_visible(due * np.float32(1 + 1e-6), due, gaps.VISIBLE["float32"])
    assert gaps.is_visible(got, due, gaps.VISIBLE["float32"])
    assert gaps.gap_of(got, due).share >= 0.01


@given(st.integers(0, 2), st.integers(0, 3), st.floats(1e-6, 1e-2))
def test_a_quiet_row_or_channel_is_held_to_its_own_size(axis, index, gain):
    due = 100 * normal(4, 5, 6)
    np.moveaxis(due, axis, 0)[index] *= gain
    got = due.copy()
    np.moveaxis(got, axis, 0)[index] *= 1.05
    assert not gaps.is_visible(due * np.float32(1.001), due, gaps.VISIBLE["float16"])
    assert gaps.is_visible(got, due, gaps.VISIBLE["float16"])
    assert gaps.band_shares(got, due).max() == pytest.approx(0.05, rel=0.01)


@given(st.permutations(range(4)))
def test_nodes_in_any_order_are_sorted_also_by_what_their_branches_read(order):
    branch = "() => (float[2] z) { z = Abs(t) t = Neg(b) }"
    nodes = ["a = Neg(x)", "b = Neg(a)", f"d = If(c) <then_branch = p {branch}, else_branch = q {branch}>"]
    nodes += ["y = Add(d, a)"]
    model = parsed(f"(float[2] x, bool c) => (float[2] y) {{ {' '.join(nodes[n] for n in order)} }}")
    sort_nodes(model.graph)
    onnx.checker.check_model(model)


@pytest.mark.skipif(sys.platform == "win32", reason="it has no limit on a file's size")
def test_no_room_for_the_tensors_is_one_line_and_no_verdict(tmp_path):
    path = saved(tmp_path, parsed("(float[1000, 1000] x) => (float[1000, 1000] y) { y = Neg(x) }"))
    command = [
        "sh",
        "-c",
        'ulimit -f 2000; exec "$@"',
        "sh",
        sys.executable,
        "-m",
        "gpuconform",
        "check",
        path,
    ]
    ended = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (ended.returncode, ended.stdout) == (2, "")
    assert ended.stderr.splitlines()[-1].startswith("gpuconform: [Errno 27] File too large: ")
