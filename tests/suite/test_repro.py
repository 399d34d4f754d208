"""What `repro` writes, on the real provider and on evidence that is made up."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from onnx import helper, numpy_helper

from gpuconform.core.evidence import Evidence
from gpuconform.core.program import Drop, Load, Program, Put, Read, Run
from gpuconform.report import repro
from gpuconform.store import evidence as stored
from gpuconform.store.files import Store
from gpuconform.store.scan import Scanner
from gpuconform.targets import registry
from gpuconform.targets.ort.repro import jsonc, literals, op_tester
from suite_helpers import run_in_process

FIXTURES = Path(__file__).parents[1] / "fixtures"
HEADER = '<ir_version: 10, opset_import: ["": 21]>'


def reproduction(folder, store=None, **settings):
    if store is None:
        run_in_process(store := folder / "store", shipped_expectations=False, **settings)
    [finding] = Scanner(Store(store)).read("findings").to_pylist()
    return written(folder / "out", repro.files(finding))


def written(folder, files):
    for name, data in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)
    return folder


def exit_status(script, release="0.5.0", **variables):
    """Of the script alone, in a process that cannot import gpuconform."""
    alone = (
        f"import sys; sys.modules['gpuconform'] = None; sys.argv.pop(0); exec(open({str(script)!r}).read())"
    )
    library = registry.resolve(f"ort@{release}").build.library
    command = [sys.executable, "-c", f"__file__ = {str(script)!r}; {alone}", script, library]
    done = subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)
    assert "NameError" not in done.stderr
    assert "SyntaxError" not in done.stderr
    return done.returncode


def made_up(text, feeds, expected, *, bounds=None, actual=(), status="mismatch", **more):
    model = onnx.parser.parse_model(HEADER + text) if isinstance(text, str) else text
    outputs = {y.name: y.name for y in model.graph.output}
    instructions = (
        *(Put(name, values) for name, values in feeds.items()),
        Load("m", model.SerializeToString(), frozenset(node.op_type for node in model.graph.node)),
        Run("m", {name: name for name in feeds}, outputs),
        Read(tuple(outputs), "the step"),
    )
    facts = {"must_reject": False, "first_output": 0, "second_opinion": [], "oracle": "cpu", "adapter": ""}
    return Evidence(
        **{"program": Program({}, instructions), **facts, "versions": {}, "environment": {}} | more,
        status=status,
        expected=expected,
        bounds=bounds or [np.zeros(())] * len(expected),
        actual=list(actual),
    )


def script_of(evidence, folder):
    files = stored.files_of(evidence) | registry.resolve("ort@0.5.0").reproduction(evidence, "")
    return written(folder, files) / "repro.py"


def test_a_collision_of_the_first_release_is_one_short_file_that_tells_the_releases_apart(tmp_path):
    out = reproduction(tmp_path, FIXTURES / "store-format-1")
    script = shutil.copy(out / "repro.py", tmp_path)
    text, report = (out / "repro.py").read_text(), (out / "README.md").read_text(encoding="utf-8")
    assert len(text.splitlines()) <= 40
    assert "onnxruntime-ep-webgpu==0.4.0" in text
    assert text in report
    assert report.count("= DequantizeLinear (") == 4
    assert "`shape`" in report.splitlines()[0]
    for model in out.rglob("*.onnx"):
        onnx.checker.check_model(model, full_check=True)
    assert [exit_status(script, release) for release in ("0.4.0", "0.5.0")] == [1, 0]
    assert exit_status(script, "0.4.0", VK_DRIVER_FILES=str(tmp_path / "none.json")) == 2


def test_a_crash_exits_1_and_its_report_has_the_validation_message(tmp_path):
    out = reproduction(tmp_path, targets=("ort@0.5.0",), replay=("MatMul/plain:k=0",))
    report = (out / "README.md").read_text(encoding="utf-8")
    assert exit_status(out / "repro.py") == 1
    assert "Binding entry buffer not set" in report
    assert "### ONNX Runtime Version or Commit ID" in report


def test_the_models_of_a_contrib_op_pass_the_checker(tmp_path):
    steps = ("BiasAdd/channels", "BiasAdd/channels:channels=1")
    models = list(reproduction(tmp_path, targets=("ort@0.5.0",), replay=steps).rglob("*.onnx"))
    assert len(models) == 2
    for model in models:
        onnx.checker.check_model(model, full_check=True)


def test_a_fault_of_graph_capture_shows_only_while_the_script_captures(tmp_path):
    steps = tuple(f"ScatterND/scatter_slices{draw} #captured" for draw in ("", " #1"))
    script = reproduction(tmp_path, targets=("ort@0.5.0",), replay=steps) / "repro.py"
    assert exit_status(script) == 1
    script.write_text(script.read_text().replace("capture=True", "capture=False"))
    assert exit_status(script) == 0


def test_a_node_on_the_cpu_is_neither_a_pass_nor_a_fault(tmp_path):
    text = "g (float[2,2] x) => (float y) { r = Relu(x) y = Det(r) }"
    evidence = made_up(text, {"x": np.eye(2, dtype="f")}, [np.ones((), "f")])
    assert exit_status(script_of(evidence, tmp_path)) == 2


@pytest.mark.parametrize(("off", "status"), [(0, 0), (1, 1)])
def test_large_tensors_come_from_files_and_open_elements_may_differ(tmp_path, off, status):
    x = np.random.default_rng(0).random(20_000, "f")
    expected, bound = -x, np.zeros(x.shape)
    expected[0], bound[0], expected[1] = np.nan, np.inf, expected[1] + off
    evidence = made_up("g (float[N] x) => (float[N] y) { y = Neg(x) }", {"x": x}, [expected], bounds=[bound])
    script = script_of(evidence, tmp_path)
    assert (script.stat().st_size < 4000, exit_status(script)) == (True, status)


@given(arrays.arrays(st.sampled_from("?efdbqQ"), arrays.array_shapes(min_dims=0, min_side=0, max_side=3)))
def test_a_tensor_comes_back_from_its_text(values):
    again = eval(literals.array(values), {"np": np})
    np.testing.assert_array_equal(again, values, strict=True)
    assert (np.signbit(again) == np.signbit(values))[values == 0].all()


@pytest.mark.parametrize("name", ["plain", "a'''); import os #\n\\"])
def test_a_model_comes_back_from_its_text_whatever_its_names(name):
    weights = np.array([[1, -2, 3]], ml_dtypes.int4)
    constants = [numpy_helper.from_array(weights, "w"), numpy_helper.from_array(np.float16(0.1), "s")]
    node = helper.make_node("DequantizeLinear", ["w", "s"], [name])
    graph = helper.make_graph([node], "g", [], [helper.make_tensor_value_info(name, 10, [1, 3])], constants)
    text = literals.model(helper.make_model(graph).SerializeToString())
    assert text or name != "plain"
    if text:
        again = onnx.parser.parse_model(eval(text, {"__builtins__": {}})).graph
        assert (numpy_helper.to_array(again.initializer[0]).tolist(), again.output[0].name) == (
            [[1, -2, 3]],
            name,
        )


def test_a_program_is_stored_whole():
    a, b = np.arange(3, dtype="f"), np.ones(2, "i")
    run = Run("m", {"past": "cache", "x": "x"}, {"y": "y", "present": "cache"})
    load = Load("m", b"model", frozenset({"Op"}), resident=True)
    block = Put("x", a), Put("cache", b), Put("y", -a), Put("x", a + 1), load, run, Read(("y", "cache"), "s")
    program = Program({"k": "v"}, (*block, *block, Drop("m")))
    evidence = made_up("g () => () {}", {}, [b], program=program, first_output=1, others=[[a, b], [a]])
    again = stored.unpack(stored.files_in(stored.pack(evidence)))
    assert repr(again.program) == repr(program)
    assert repr([again.answer(0), again.answer(1)]) == repr([[a, b], [a, b]])


def one_node(values, **attributes):
    kind = helper.np_dtype_to_tensor_dtype(values.dtype)
    x, y = (helper.make_tensor_value_info(name, kind, values.shape) for name in "xy")
    graph = helper.make_graph([helper.make_node("Op", ["x"], ["y"], **attributes)], "g", [x], [y])
    return made_up(helper.make_model(graph), {"x": values}, [values], status="error")


ATTRIBUTES = {"i": -1, "f": 1e-12, "s": 'a"b', "ints": [1, 2], "floats": [0.5], "strings": ["a", "b"]}


@pytest.mark.skipif(not shutil.which("g++"), reason="needs g++")
def test_the_cpp_test_compiles_against_the_testers_declarations(tmp_path):
    tensors = [
        np.array([np.nan, -np.inf, 1e-40, 3], "f"),
        np.array(65504, "e"),
        np.zeros((0, 2), "?"),
        np.array([0], "?"),
        np.array([-(1 << 63), 0]),
        np.array([(1 << 64) - 1], "Q"),
        np.array([-8, 7, 1], ml_dtypes.int4),
    ]
    texts = [text for x in tensors for text in op_tester.files(one_node(x, **ATTRIBUTES)).values()]
    includes = {
        line.split('"')[1] for line in texts[0].decode().splitlines() if line.startswith('#include "')
    }
    written(tmp_path, {"tests.cc": b"".join(texts)} | dict.fromkeys(includes, b""))
    flags = ["-std=c++17", "-fsyntax-only", "-Werror", "-Wall", "-I.", "-include", FIXTURES / "op_tester.h"]
    done = subprocess.run(["g++", *flags, "tests.cc"], cwd=tmp_path, capture_output=True, text=True)
    assert (len(texts), done.stderr) == (len(tensors), "")


def test_the_web_test_has_the_fields_of_the_schema():
    [text] = jsonc.files(one_node(np.array([[1 << 60, -3]]), **ATTRIBUTES)).values()
    [test] = json.loads(text)
    tensor = {"data": [str(1 << 60), -3], "dims": [1, 2], "type": "int64"}
    assert test.keys() == {"name", "operator", "opset", "attributes", "cases"}
    assert test["cases"] == [{"name": "the step", "inputs": [tensor], "outputs": [tensor]}]
    assert {a["name"]: a["data"] for a in test["attributes"]} == ATTRIBUTES
    assert {a["type"] for a in test["attributes"]} == {"int", "ints", "float", "floats", "string", "strings"}


def test_no_upstream_test_is_written_that_would_miss_the_fault():
    x = np.ones(2, "f")
    slight = made_up("g (float[2] x) => (y) { y = Abs(x) }", {"x": x}, [x], actual=[x + np.float32(1e-4)])
    two_nodes = made_up("g (float[2] x) => (y) { n = Neg(x) y = Abs(n) }", {"x": x}, [x], actual=[-x])
    assert [bool(form.files(slight)) for form in (op_tester, jsonc)] == [True, False]
    assert [bool(form.files(two_nodes)) for form in (op_tester, jsonc)] == [False, False]
