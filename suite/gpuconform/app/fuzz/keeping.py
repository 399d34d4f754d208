"""Saves a graph in ONNX's test layout, which `run --cases` and `check` read."""

import re
from collections.abc import Sequence
from pathlib import Path

import onnx
from onnx import numpy_helper

from gpuconform.core.errors import BadInput
from gpuconform.system import outputs
from gpuconform_cases.case import Array, Case


def folder(path: Path) -> Path:
    try:
        path.expanduser().mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise BadInput(f"--keep cannot make the folder {path}: {error.strerror}") from None
    return path.expanduser()


def save(root: Path, name: str, case: Case, expected: Sequence[Array]) -> None:
    # A user's known fault may have any name.
    place = root / re.sub(r"[^\w-]", "_", name)
    with outputs.staged(place) as draft:
        (data_set := draft / "test_data_set_0").mkdir(parents=True)
        onnx.save(case.model(), draft / "model.onnx")
        for role, tensors in (
            ("input", case.feeds(0).items()),
            ("output", zip(case.outputs, expected, strict=False)),
        ):
            for number, (tensor_name, x) in enumerate(tensors):
                onnx.save_tensor(numpy_helper.from_array(x, tensor_name), data_set / f"{role}_{number}.pb")
        written = {file.name for file in data_set.iterdir()}
    for earlier in (place / data_set.name).glob("*put_*.pb"):
        if earlier.name not in written:
            earlier.unlink()
