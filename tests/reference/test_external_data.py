import tracemalloc

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import TensorProto

from gpuconform_ref import backend
from gpuconform_ref.errors import InvalidModel
from gpuconform_ref.runtime.context import Context
from reference_helpers import parse_model

VALUES = np.float32([1, 2, 3, 4])


def external(name, dims, data_type=TensorProto.FLOAT, **entries):
    tensor = TensorProto(name=name, dims=dims, data_type=data_type, data_location=TensorProto.EXTERNAL)
    for key, value in entries.items():
        tensor.external_data.add(key=key, value=str(value))
    return tensor


def save_model(path, dims=(4,), **entries):
    model = parse_model("g () => (float[] y) { y = Identity(w) }")
    model.graph.initializer.append(external("w", dims, **entries))
    path.write_bytes(model.SerializeToString())
    return path


def run(source):
    return backend.run_model(source, [], context=Context())[0]


@pytest.fixture
def folder(tmp_path):
    """A model's folder with its data, and a file of the same bytes outside it."""
    (tmp_path / "model/data").mkdir(parents=True)
    for name in ("outside.bin", "model/w.bin", "model/data/w.bin"):
        VALUES.tofile(tmp_path / name)
    return tmp_path / "model"


@pytest.mark.parametrize("location", ["w.bin", "./w.bin", "data/w.bin"])
def test_a_byte_range_is_read(folder, location):
    path = save_model(folder / "m.onnx", [2], location=location, offset=4, length=8)
    np.testing.assert_array_equal(run(path), VALUES[1:3], strict=True)


def test_packed_and_empty_tensors_are_read(folder):
    (folder / "q.bin").write_bytes(b"\x21\x0f")
    packed = run(save_model(folder / "m.onnx", [3], data_type=TensorProto.INT4, location="q.bin"))
    np.testing.assert_array_equal(packed, np.array([1, 2, -1], ml_dtypes.int4), strict=True)
    assert run(save_model(folder / "m.onnx", [0, 2], location="w.bin", offset=16)).shape == (0, 2)


@pytest.mark.parametrize(
    ("entries", "problem"),
    [
        ({"location": "gone.bin"}, "no file 'gone.bin'"),
        ({"location": "data"}, "no file 'data'"),
        ({}, "no file ''"),
        ({"location": "../outside.bin"}, "leaves the model's folder"),
        ({"location": "data/../../outside.bin"}, "leaves the model's folder"),
        ({"location": "..\\outside.bin"}, "leaves the model's folder"),
        ({"location": "w.bin", "offset": 4}, "ends before the data does"),
        ({"location": "w.bin", "dims": [2**40, 2**40]}, "ends before the data does"),
        ({"location": "w.bin", "dims": [-4]}, "negative extent"),
        ({"location": "w.bin", "offset": -4}, "not a count"),
        ({"location": "w.bin", "length": 12}, "12 bytes are declared"),
    ],
)
def test_bad_entries_are_refused(folder, entries, problem):
    with pytest.raises(InvalidModel, match=f"initializer 'w': .*{problem}"):
        run(save_model(folder / "m.onnx", **entries))


def test_an_absolute_location_is_refused_even_inside_the_folder(folder):
    with pytest.raises(InvalidModel, match="leaves the model's folder"):
        run(save_model(folder / "m.onnx", location=folder / "w.bin"))


def test_a_link_out_of_the_folder_is_refused(folder):
    (folder / "link.bin").symlink_to("../outside.bin")
    with pytest.raises(InvalidModel, match="a link that leaves"):
        run(save_model(folder / "m.onnx", location="link.bin"))


def test_a_snapshot_of_links_into_one_folder_of_blobs_loads(tmp_path):
    blobs, snapshot = tmp_path / "blobs", tmp_path / "snapshots/main"
    for made in (blobs, snapshot):
        made.mkdir(parents=True)
    VALUES.tofile(blobs / "2")
    (snapshot / "m.onnx").symlink_to(save_model(blobs / "1", location="m.onnx_data"))
    (snapshot / "m.onnx_data").symlink_to("../../blobs/2")
    np.testing.assert_array_equal(run(snapshot / "m.onnx"), VALUES)


def test_a_model_without_a_path_is_told_to_give_one(folder):
    with pytest.raises(InvalidModel, match="pass the model's path"):
        run(save_model(folder / "m.onnx", location="w.bin").read_bytes())


def test_host_memory_follows_the_largest_tensor(tmp_path, record_property):
    """1 GiB in 16 tensors over three sparse files, the last past 2**31. Each is marked at both ends."""
    count, size = 16, 64 << 20
    picks = "  ".join(f"p{n} = Gather(w{n}, ends)" for n in range(count))
    joined = f"y = Concat<axis = 0>({', '.join(f'p{n}' for n in range(count))})"
    model = parse_model(f"g () => (float[] y) <int64[3] ends = {{0, 1, -1}}> {{ {picks}  {joined} }}")
    for n in range(count):
        location, offset = f"part{n % 3}.bin", n // 3 * size + (2**31 + 12) * (n == count - 1)
        (tmp_path / location).touch()
        with (tmp_path / location).open("r+b") as file:
            for at, mark in ((offset, n + 1), (offset + size - 4, -n - 1)):
                file.seek(at)
                file.write(np.float32(mark).tobytes())
        model.graph.initializer.append(external(f"w{n}", [size // 4], location=location, offset=offset))
    onnx.save(model, tmp_path / "m.onnx")
    context = Context()

    tracemalloc.start()
    try:
        prepared = backend.prepare(tmp_path / "m.onnx", context=context)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()

    record_property("peak_bytes", peak)
    assert size <= peak < 200e6
    assert prepared.run([])[0].tolist() == [mark for n in range(1, count + 1) for mark in (n, 0, -n)]
