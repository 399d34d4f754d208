"""Evidence as one zip archive: a case folder for each step, and `trial.json` for the program and the rest."""

import io
import json
import math
import re
import typing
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
from gpuconform_cases.seeded import Seeded

# Larger evidence is not stored; the finding's replay command still shows the fault.
MAX_BYTES = 96 << 20

_MANIFEST = "trial.json"
_NAME = re.compile(r"trial\.json|step_\d+/(model(_\d+)?\.onnx|test_data_set_0/[a-z]+_\d+\.pb)")
_MAX_UNPACKED_BYTES = 1 << 30
_ROLES = {"output": "expected", "bound": "bounds", "second": "second_opinion", "actual": "actual"}
_FACTS = ("status", "must_reject", "first_output", "oracle", "adapter", "versions", "environment", "machine")
_INSTRUCTIONS = {kind.__name__: kind for kind in typing.get_args(Instruction)}


def pack(evidence: Evidence) -> bytes | None:
    if any(isinstance(i, Load) and not isinstance(i.source, bytes) for i in evidence.program.instructions):
        return None
    files = files_of(evidence)
    return zipped(files) if sum(map(len, files.values())) <= MAX_BYTES else None


def files_of(evidence: Evidence) -> dict[str, bytes]:
    files: dict[str, bytes] = {}
    entries = []
    program = evidence.program
    for instruction, path, input_name in zip(
        program.instructions, paths_in(program), _input_names(program), strict=True
    ):
        entry = {"do": type(instruction).__name__, **vars(instruction)}
        match instruction:
            case Load(_, bytes(source)):
                files[path], entry["source"] = source, path
            case Put(buffer) if buffer in evidence.seeded:
                entry["values"] = vars(evidence.seeded[buffer])
            case Put(_, values):
                files[path], entry["values"] = _encoded(values, input_name), path
        entries.append(entry)
    last = _last_step(program)
    tensors = {(last, role): getattr(evidence, field) for role, field in _ROLES.items()}
    tensors |= {(step, _others_role(step, last)): others for step, others in enumerate(evidence.others)}
    for (step, role), arrays in tensors.items():
        files |= {tensor_path(step, role, place): _encoded(x) for place, x in enumerate(arrays)}
    manifest = {name: getattr(evidence, name) for name in _FACTS}
    manifest |= {"options": dict(program.options), "program": entries}
    return files | {_MANIFEST: json.dumps(manifest, indent=2, default=sorted).encode()}


def paths_in(program: Program) -> Iterator[str]:
    """For each instruction, the file of its model or tensor, if it has one."""
    for step, block in enumerate(program.blocks()):
        inputs = next((list(i.inputs.values()) for i in block if isinstance(i, Run)), [])
        taken: set[str] = set()
        for position, instruction in enumerate(block):
            match instruction:
                case Load():
                    usual, spare = f"step_{step}/model.onnx", f"step_{step}/model_{position}.onnx"
                case Put(buffer):
                    spare = tensor_path(step, "put", position)
                    usual = tensor_path(step, "input", inputs.index(buffer)) if buffer in inputs else spare
                case _:
                    usual = spare = ""
            yield spare if usual in taken else usual
            taken.add(usual)


def _input_names(program: Program) -> Iterator[str | None]:
    """For each instruction, the name of the input that it gives values, if it does."""
    for block in program.blocks():
        names = {buffer: name for i in block if isinstance(i, Run) for name, buffer in i.inputs.items()}
        yield from (names.get(i.buffer) if isinstance(i, Put) else None for i in block)


def tensor_path(step: int, role: str, place: int) -> str:
    return f"step_{step}/test_data_set_0/{role}_{place}.pb"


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
        _check_size(sum(entry.file_size for entry in entries))
        return {entry.filename: packed.read(entry) for entry in entries}


def unpack(files: Mapping[str, bytes]) -> Evidence:
    manifest = json.loads(files[_MANIFEST])
    seeded = _seeded_in(manifest.get("program", ()))
    if "program" in manifest:
        instructions = tuple(
            Put(entry["buffer"], seeded[entry["buffer"]].values())
            if entry.get("buffer") in seeded
            else _instruction(files, entry)
            for entry in manifest["program"]
        )
    else:
        instructions = tuple(_of_first_release(files, manifest["steps"]))
    program = Program(manifest["options"], instructions)
    last = _last_step(program)
    facts: dict[str, Any] = {name: manifest[name] for name in _FACTS if name in manifest}
    facts |= {field: _read(files, last, role) for role, field in _ROLES.items()}
    others = [_read(files, step, _others_role(step, last)) for step in range(last + 1)]
    return Evidence(program, **facts, others=others, seeded=seeded)


def _seeded_in(entries: Sequence[Mapping[str, Any]]) -> dict[str, Seeded]:
    """Only numbers and the name of a type are taken, since they are written into a script."""
    given = [(entry["buffer"], entry["values"]) for entry in entries if isinstance(entry.get("values"), dict)]
    tensors = [
        Seeded(
            int(x["seed"]),
            tuple(map(int, x["shape"])),
            np.dtype(x["dtype"]).name,
            int(x["low"]),
            int(x["high"]),
        )
        for _, x in given
    ]
    _check_size(sum(abs(math.prod(x.shape)) * np.dtype(x.dtype).itemsize for x in tensors))
    return {buffer: tensor for (buffer, _), tensor in zip(given, tensors, strict=True)}


def _check_size(unpacked_bytes: int) -> None:
    if unpacked_bytes > _MAX_UNPACKED_BYTES:
        raise BadInput("the finding's evidence is larger than any that gpuconform writes")


def _instruction(files: Mapping[str, bytes], entry: dict[str, Any]) -> Instruction:
    decoders: dict[str, Any] = {
        "source": files.__getitem__,
        "values": lambda path: _decoded(files[path]),
        "under_test": frozenset,
        "buffers": tuple,
    }
    kind = _INSTRUCTIONS[entry.pop("do")]
    instruction: Instruction = kind(**{k: decoders[k](v) if k in decoders else v for k, v in entry.items()})
    return instruction


def _of_first_release(
    files: Mapping[str, bytes], steps: Sequence[Mapping[str, str]]
) -> Iterator[Instruction]:
    """It kept no program: each step ran its folder's model on its folder's inputs."""
    for number, step in enumerate(steps):
        source, inputs = files[f"step_{number}/model.onnx"], {}
        for place, values in enumerate(_read(files, number, "input")):
            name = onnx.load_tensor_from_string(files[tensor_path(number, "input", place)]).name
            inputs[name] = f"input {place}"
            yield Put(inputs[name], values)
        declared = onnx.load_model_from_string(source).graph.output
        outputs = {value.name: f"output {place}" for place, value in enumerate(declared)}
        yield Load(step["slot"], source)
        yield Run(step["slot"], inputs, outputs)
        yield Read(tuple(outputs.values()), step["name"])


def _last_step(program: Program) -> int:
    return sum(isinstance(instruction, Read) for instruction in program.instructions) - 1


def _others_role(step: int, last: int) -> str:
    return "other" if step == last else "output"


def _encoded(values: Array, name: str | None = None) -> bytes:
    return bytes(numpy_helper.from_array(np.asarray(values), name).SerializeToString())


def _decoded(data: bytes) -> Array:
    return numpy_helper.to_array(onnx.load_tensor_from_string(data))


def _read(files: Mapping[str, bytes], step: int, role: str) -> list[Array]:
    tensors: list[Array] = []
    while (path := tensor_path(step, role, len(tensors))) in files:
        tensors.append(_decoded(files[path]))
    return tensors
