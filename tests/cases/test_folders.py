import numpy as np
import onnx
import pytest

from gpuconform_cases import folders
from gpuconform_cases.errors import BadCase
from reference_helpers import parse_model
from suite_helpers import write_case

X = np.float32([1, -2, 3])


@pytest.fixture
def folder(tmp_path):
    model = parse_model("g(float[3] x) => (float[3] y) <float[3] w = {1, 1, 1}> { y = Add(x, w) }")
    return write_case(tmp_path / "group" / "sum", model, [X], [X + 1])


def test_cases_are_found_at_any_depth_and_in_any_letter_case(folder, tmp_path):
    (folder / "model.onnx").rename(folder / "Model.ONNX")
    (folder / "test_data_set_0" / "input_0.pb").rename(folder / "test_data_set_0" / "Input_0.PB")
    [case] = folders.load_all(tmp_path).cases
    assert (case.id, case.op) == ("group/sum", "Add")
    np.testing.assert_array_equal(case.feeds(0)["x"], X)
    np.testing.assert_array_equal(case.expected(0)[0], X + 1)


def test_linked_folders_run_once_and_loops_end(folder, tmp_path):
    root = tmp_path / "root"
    root.mkdir()
    (root / "linked").symlink_to(folder.parent)
    (root / "twice").symlink_to(folder)
    (root / "broken").symlink_to(tmp_path / "gone")
    (folder.parent / "loop").symlink_to(root)
    cases, skipped = folders.load_all(root)
    assert [case.id for case in cases] == ["linked/sum"]
    assert sorted(line.partition(":")[0].rpartition("/")[2] for line in skipped) == [
        "broken",
        "loop",
        "twice",
    ]


@pytest.mark.parametrize("name", ["sum.onnx", "SUM.onnx", "sum-v2-7.onnx"])
def test_the_model_may_have_another_name(folder, name):
    (folder / "model.onnx").rename(folder / name)
    cases, skipped = folders.load_all(folder)
    assert ([case.file.name for case in cases], skipped) == ([name], [])


def test_models_and_data_that_are_not_run_are_named(folder, tmp_path):
    (folder / "other.onnx").touch()
    (tmp_path / "loose.onnx").touch()
    (tmp_path / "bare" / "test_data_set_0").mkdir(parents=True)
    named = {line.partition(": ")[0] for line in folders.load_all(tmp_path).skipped}
    assert named == {str(folder / "other.onnx"), str(tmp_path / "loose.onnx"), str(tmp_path / "bare")}


def truncate(path):
    path.write_bytes(path.read_bytes()[:-5])


def point_data_at(folder, location):
    model = onnx.load(folder / "model.onnx")
    model.graph.initializer[0].data_location = onnx.TensorProto.EXTERNAL
    model.graph.initializer[0].external_data.add(key="location", value=location)
    (folder / "model.onnx").write_bytes(model.SerializeToString())


def replace_input(folder, values):
    onnx.save_tensor(onnx.numpy_helper.from_array(values), folder / "test_data_set_0" / "input_0.pb")


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda folder: truncate(folder / "model.onnx"), "truncated"),
        (lambda folder: truncate(folder / "test_data_set_0" / "input_0.pb"), "truncated"),
        (lambda folder: (folder / "test_data_set_0" / "input_0.pb").unlink(), "has 1 inputs"),
        (lambda folder: replace_input(folder, X.astype(np.float64)), "is float64"),
        (lambda folder: replace_input(folder, X[:2]), r"has shape \[2\]"),
        (lambda folder: point_data_at(folder, "weights.bin"), "is missing"),
        (lambda folder: point_data_at(folder, "../weights.bin"), "outside the model's folder"),
    ],
)
def test_a_damaged_folder_is_refused_with_its_cause(folder, damage, cause):
    damage(folder)
    with pytest.raises(BadCase, match=cause):
        folders.load_all(folder)
