"""Saves a graph in ONNX's test layout, which `run --cases` and `check` read."""

import re
from collections.abc import Sequence
from pathlib import Path

import onnx
from onnx import numpy_helper

from gpuconform.core.errors import BadInput
from gpuconform_cases.case import Array, Case


def folder(path: Path) -> Path:
    try:
        path.expanduser().mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise BadInput(f"--keep cannot make the folder {path}: {error.strerror}") from None
    return path.expanduser()


def save(root: Path, name: str, case: Case, expected: Sequence[Array]) -> None:
    # A user's known fault may have any name.
    data_set = root / re.sub(r"[^\w-]", "_", name) / "test_data_set_0"
    data_set.mkdir(parents=True, exist_ok=True)
    for earlier in data_set.glob("*put_*.pb"):
        earlier.unlink()
    onnx.save(case.model(), data_set.with_name("model.onnx"))
    for role, tensors in (
        ("input", case.feeds(0).items()),
        ("output", zip(case.outputs, expected, strict=False)),
    ):
        for place, (tensor_name, values) in enumerate(tensors):
            onnx.save_tensor(numpy_helper.from_array(values, tensor_name), data_set / f"{role}_{place}.pb")
