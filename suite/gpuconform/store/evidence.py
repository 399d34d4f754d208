"""Evidence as one zip archive: a case folder for each step, and `trial.json` for the rest."""

import io
import json
import re
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import numpy_helper

from gpuconform.core.errors import BadInput
from gpuconform.core.evidence import Evidence
from gpuconform.core.program import Instruction, Load, Program, Put, Read, Run
from gpuconform_cases.case import Array

# Larger evidence is not stored; the finding's replay command still shows the fault.
MAX_BYTES = 96 << 20

_MANIFEST = "trial.json"
_NAME = re.compile(r"trial\.json|step_\d+/(model\.onnx|test_data_set_0/[a-z]+_\d+\.pb)")
_MAX_UNPACKED_BYTES = 1 << 30
_ROLES = {"output": "expected", "bound": "bounds", "second": "second_opinion", "actual": "actual"}
_FACTS = ("status", "must_reject", "first_output", "oracle", "adapter", "versions", "environment")


def pack(evidence: Evidence) -> bytes | None:
    files: dict[str, bytes] = {}
    steps: list[dict[str, str]] = []
    buffers: dict[str, Array] = {}
    for instruction in evidence.program.instructions:
        match instruction:
            case Load(slot, source):
                if not isinstance(source, bytes):
                    return None
                files[f"step_{len(steps)}/model.onnx"] = source
            case Put(buffer, values):
                buffers[buffer] = values
            case Run(slot, inputs):
                files |= _tensors(len(steps), "input", [buffers[b] for b in inputs.values()], list(inputs))
            case Read(_, name):
                steps.append({"name": name, "slot": slot})
    for role, field in _ROLES.items():
        files |= _tensors(len(steps) - 1, role, getattr(evidence, field))
    manifest = {name: getattr(evidence, name) for name in _FACTS} | {
        "steps": steps,
        "second_opinion": bool(evidence.second_opinion),
        "options": dict(evidence.program.options),
    }
    files[_MANIFEST] = json.dumps(manifest, indent=2).encode()
    return zipped(files) if sum(map(len, files.values())) <= MAX_BYTES else None


def zipped(files: Mapping[str, bytes]) -> bytes:
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as packed:
        for name, data in files.items():
            packed.writestr(zipfile.ZipInfo(name), data, zipfile.ZIP_DEFLATED)
    return archive.getvalue()


def files_in(archive: bytes) -> dict[str, bytes]:
    with zipfile.ZipFile(io.BytesIO(archive)) as packed:
        # A store may come from someone else, so only the names that we write are taken from it.
        entries = [entry for entry in packed.infolist() if _NAME.fullmatch(entry.filename)]
        if sum(entry.file_size for entry in entries) > _MAX_UNPACKED_BYTES:
            raise BadInput("the finding's evidence is larger than any that gpuconform writes")
        return {entry.filename: packed.read(entry) for entry in entries}


def unpack(files: Mapping[str, bytes]) -> Evidence:
    manifest = json.loads(files[_MANIFEST])
    steps = list(enumerate(manifest["steps"]))
    instructions = (i for number, step in steps for i in _instructions(files, number, step))
    tensors = {field: [x for _, x in _read(files, len(steps) - 1, role)] for role, field in _ROLES.items()}
    facts: dict[str, Any] = {name: manifest[name] for name in _FACTS} | tensors
    return Evidence(Program(manifest["options"], tuple(instructions)), **facts)


def _instructions(files: Mapping[str, bytes], number: int, step: Mapping[str, str]) -> Iterator[Instruction]:
    source, feeds = files[f"step_{number}/model.onnx"], dict(_read(files, number, "input"))
    inputs = {name: f"input {place}" for place, name in enumerate(feeds)}
    declared = onnx.load_model_from_string(source).graph.output
    outputs = {value.name: f"output {place}" for place, value in enumerate(declared)}
    yield from (Put(inputs[name], values) for name, values in feeds.items())
    yield Load(step["slot"], source)
    yield Run(step["slot"], inputs, outputs)
    yield Read(tuple(outputs.values()), step["name"])


def _path(step: int, role: str, place: int) -> str:
    return f"step_{step}/test_data_set_0/{role}_{place}.pb"


def _tensors(step: int, role: str, arrays: Sequence[Array], names: Sequence[str] = ()) -> dict[str, bytes]:
    protos = (
        numpy_helper.from_array(np.asarray(x), names[n] if names else None) for n, x in enumerate(arrays)
    )
    return {_path(step, role, n): proto.SerializeToString() for n, proto in enumerate(protos)}


def _read(files: Mapping[str, bytes], step: int, role: str) -> list[tuple[str, Array]]:
    tensors: list[tuple[str, Array]] = []
    while (path := _path(step, role, len(tensors))) in files:
        proto = onnx.load_tensor_from_string(files[path])
        tensors.append((proto.name, numpy_helper.to_array(proto)))
    return tensors
