"""Saves a graph in ONNX's test layout, which `run --cases` and `check` read."""

import re
from collections.abc import Sequence
from pathlib import Path

import onnx
from onnx import numpy_helper

from gpuconform.core.errors import BadInput
from gpuconform.system import outputs
from gpuconform_cases.case import Array, Case

_DATA_SET = "test_data_set_0"


def root(path: Path) -> Path:
    try:
        path.expanduser().mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise BadInput(f"--keep cannot make the folder {path}: {error.strerror}") from None
    return path.expanduser()


def save(parent: Path, name: str, case: Case, expected: Sequence[Array]) -> None:
    # A user's known fault may have any name.
    folder, feeds = parent / re.sub(r"[^\w-]", "_", name), case.feeds(0)
    tensors = {f"input_{n}.pb": named for n, named in enumerate(feeds.items())}
    tensors |= {f"output_{n}.pb": named for n, named in enumerate(zip(case.outputs, expected, strict=False))}
    with outputs.staged(folder) as draft:
        (draft / _DATA_SET).mkdir(parents=True)
        onnx.save(case.model(), draft / "model.onnx")
        for file, (tensor, values) in tensors.items():
            onnx.save_tensor(numpy_helper.from_array(values, tensor), draft / _DATA_SET / file)
    for earlier in (folder / _DATA_SET).glob("*put_*.pb"):
        if earlier.name not in tensors:
            earlier.unlink()
