import dataclasses
import io
import zipfile

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from gpuconform.app.check.generate import Generator
from gpuconform.app.check.model import ModelCase, Request
from gpuconform.cli import main
from gpuconform.core.configuration import Precision
from gpuconform.core.status import Status
from gpuconform.execution.executor import Executor
from gpuconform.oracle.inspection import Inspection
from gpuconform_cases.folders import check_feeds, load_with_data
from suite_helpers import dataset


def parsed(graph, **constants):
    model = onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["": 18]> g {graph}')
    model.graph.initializer.extend(numpy_helper.from_array(x, name) for name, x in constants.items())
    return model


def saved(folder, model, *, external=False):
    path = folder / "model.onnx"
    onnx.save(model, path, save_as_external_data=external, location="weights.bin", size_threshold=64)
    return path


def embedding():
    return parsed(
        """(int64[batch, length] ids, int64[batch, length] attention_mask, float[batch, "length + 1"] x)
        => (float[batch, length, 8] y) {
            narrow = Cast<to = 6>(ids)
            y = Gather(table, narrow)
        }""",
        table=np.ones((5, 8), np.float32),
    )


def check(path, *more):
    return main(["check", str(path), "--store", str(path.parent / "store"), *map(str, more)])


def test_generated_inputs_suit_the_model():
    feeds = Generator(embedding(), {"batch": 9}, seed=0).feeds(0)
    check_feeds(embedding(), feeds, "generated")
    assert set(feeds["ids"].flat) == set(range(5))
    assert set(feeds["attention_mask"].flat) == {0, 1}
    assert feeds["attention_mask"][:, 0].all()
    assert feeds["x"].shape == (9, 17)


def test_sets_go_through_shapes_a_b_a_and_follow_the_seed(tmp_path):
    path = saved(tmp_path, embedding())
    first, again, other = (ModelCase(Request(path, dims=[" batch = 3"], seed=seed)) for seed in (1, 1, 2))
    assert [first.feeds(draw)["ids"].shape for draw in range(first.draws)] == [(3, 16), (3, 7), (3, 16)]
    assert np.array_equal(first.feeds(2)["ids"], again.feeds(2)["ids"])
    assert not np.array_equal(first.feeds(2)["ids"], other.feeds(2)["ids"])


def truncated(path):
    path.write_bytes(path.read_bytes()[:50])


def without_data(path):
    (path.parent / "weights.bin").unlink()


def escaping(path):
    model = onnx.load(path, load_external_data=False)
    model.graph.initializer[0].external_data[0].value = "../weights.bin"
    path.write_bytes(model.SerializeToString())


def with_inputs(**arrays):
    def arguments(path):
        np.savez(path.parent / "in.npz", **arrays)
        return ["--inputs", path.parent / "in.npz"]

    return arguments


def invalid(path):
    saved(path.parent, parsed("(float[2] a, float[3] b) => (float[2] y) { y = Add(a, b) }"))


def random(path):
    saved(path.parent, parsed("(float[2] x) => (float[2] y) { y = RandomNormalLike(x) }"))


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (truncated, "truncated"),
        (without_data, "is missing"),
        (escaping, "outside the model's folder"),
        (invalid, "is invalid"),
        (random, "draws random numbers"),
        (with_inputs(ids=np.zeros((1, 2))), "but the model takes"),
        (with_inputs(ids=np.array([{}])), "not an .npz file of plain arrays"),
        (lambda path: ["--dim", "batch=99999999999"], "limit of 65,536"),
        (lambda path: ["--dim", "batch=60000", "--dim", "length=60000"], "the limit is"),
        (lambda path: ["--dim", "width=2"], "['batch', 'length']"),
        (lambda path: ["--input-sets", "0"], "from 1 to 100"),
    ],
)
def test_bad_input_gets_one_line_and_no_run(tmp_path, capsys, spoil, words):
    path = saved(tmp_path, embedding(), external=True)
    assert check(path, *(spoil(path) or [])) == 2
    [line] = capsys.readouterr().err.splitlines()
    assert words in line
    assert not (tmp_path / "store").exists()


def test_small_inputs_that_make_huge_tensors_are_refused(tmp_path):
    path = saved(tmp_path, parsed("(float[n, 1] a, float[1, n] b) => (float[n, n] y) { y = Add(a, b) }"))
    feeds = {"a": np.ones((60000, 1), np.float32), "b": np.ones((1, 60000), np.float32)}
    assert "limit of 2 GiB" in Inspection(path, True).vet(feeds, False)


def test_model_and_data_may_be_links_into_one_folder(tmp_path):
    blobs, snapshot = tmp_path / "blobs", tmp_path / "snapshot"
    blobs.mkdir()
    snapshot.mkdir()
    saved(blobs, embedding(), external=True)
    for file in blobs.iterdir():
        (snapshot / file.name).symlink_to(file)
    [table] = load_with_data(snapshot / "model.onnx").graph.initializer
    assert np.array_equal(numpy_helper.to_array(table), np.ones((5, 8)))


QUANTIZING = """(float[4] x) => (float[4] y) {
    scaled = Mul(x, gain)
    q = QuantizeLinear(scaled, scale)
    y = DequantizeLinear(q, scale)
}"""
CONSTANTS = {"gain": np.array(1.1, np.float32), "scale": np.array(0.5, np.float32)}
NEAR_A_TIE = np.array([1.25 / 1.1, 1, 2, 3], np.float32)


@pytest.mark.parametrize(("step", "wrong"), [(0, []), (1, ["q"])])
def test_audit_judges_each_tensor_by_the_targets_own_inputs(tmp_path, step, wrong):
    service = Inspection(saved(tmp_path, parsed(QUANTIZING, **CONSTANTS)), True)
    scaled = NEAR_A_TIE * CONSTANTS["gain"]
    scaled[0] = np.nextafter(scaled[0], np.float32(9))
    q = (np.rint(scaled * 2) + step).astype(np.uint8)
    verdicts = service.audit(
        {"x": NEAR_A_TIE}, {"scaled": scaled, "q": q, "y": q / np.float32(2)}, Precision()
    )
    assert [name for name, verdict in verdicts.items() if verdict.status is not Status.PASS] == wrong


def alter_target(monkeypatch, alter):
    """`alter` is given each model's graph, and its outputs by name to change. Any option turns it off."""
    real = Executor.run

    def run(executor, steps, more=None):
        if executor.toggle.options:
            return real(executor, steps, more)
        outcomes = []
        for step, outcome in zip(steps, real(executor, steps, more), strict=True):
            graph = step.cases[0].model().graph
            outputs = {y.name: np.array(x) for y, x in zip(graph.output, outcome.outputs, strict=True)}
            alter(graph, outputs)
            outcomes.append(dataclasses.replace(outcome, outputs=list(outputs.values())))
        return outcomes

    monkeypatch.setattr(Executor, "run", run)


def test_a_rounding_flip_is_explained_and_passes(tmp_path, monkeypatch, capsys):
    def flip(graph, outputs):
        for name, value in {
            "scaled": np.nextafter(np.float32(1.25), np.float32(9)),
            "q": 3,
            "y": 1.5,
        }.items():
            if len(graph.node) > 1 and name in outputs:
                outputs[name][0] = value

    alter_target(monkeypatch, flip)
    path = saved(tmp_path, parsed(QUANTIZING, **CONSTANTS))
    assert check(path, *with_inputs(x=NEAR_A_TIE)(path)) == 0
    printed = capsys.readouterr().out
    assert (
        "QuantizeLinear 'q': 1 of 4, by up to 1; at [0] the oracle rounds 2.5 and the target 2.50" in printed
    )
    assert printed.splitlines()[-1] == "model.onnx on reference: pass"


def test_a_fault_that_needs_two_nodes_is_cut_out_of_the_model(tmp_path, monkeypatch, capsys):
    def fuse_badly(graph, outputs):
        if {"Neg", "Abs"} <= {node.op_type for node in graph.node}:
            for name in outputs.keys() & {"c", "y"}:
                outputs[name] += 1

    alter_target(monkeypatch, fuse_badly)
    graph = "(float[32] x) => (float[32] y) { a = Add(x, w) b = Neg(a) c = Abs(b) y = Relu(c) }"
    path = saved(tmp_path, parsed(graph, w=np.ones(32, np.float32)), external=True)
    assert check(path, "--target", "ort", "--input-sets", 1) == 1
    printed = capsys.readouterr().out
    assert "Abs 'c' is wrong inside the model" in printed
    assert "right without the optimiser" in printed
    [finding] = dataset(tmp_path / "store", "findings").itertuples()
    with zipfile.ZipFile(io.BytesIO(finding.evidence)) as evidence:
        nodes = onnx.load_model_from_string(evidence.read("step_0/model.onnx")).graph.node
    assert [node.op_type for node in nodes] == ["Neg", "Abs"]
    assert "model.onnx" in finding.case_ids


def test_a_collision_between_a_models_nodes_is_one_small_finding(tmp_path, capsys):
    graph = """(float[2, 32] x, bool[3, 4] a, bool[3, 1] b) => (float[2, 32] y, bool[3, 4] p, bool[3, 4] q) {
        y = Add(x, w)
        p = And(a, b)
        q = And(b, a)
    }"""
    path = saved(tmp_path, parsed(graph, w=np.ones(32, np.float32)), external=True)
    a, b = np.tile([True, False, False, True], (3, 1)), np.ones((3, 1), bool)
    inputs = with_inputs(x=np.ones((2, 32), np.float32), a=a, b=b)(path)
    assert check(path, "--target", "ort@0.5.0", *inputs) == 1
    printed = capsys.readouterr().out
    assert "right on its own (cold)" in printed
    assert printed.splitlines()[-1] == "model.onnx on ort@0.5.0: mismatch (cold), with 1 finding(s)"
    [finding] = dataset(tmp_path / "store", "findings").itertuples()
    assert (finding.kind, finding.op) == ("collision", "And")
    out = tmp_path / "report"
    assert main(["repro", finding.finding_id, "--out", str(out), "--store", str(tmp_path / "store")]) == 0
    assert [len(onnx.load(file).graph.node) for file in out.glob("step_*/model.onnx")] == [1, 1]
