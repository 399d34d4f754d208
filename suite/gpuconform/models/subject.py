"""The model that is being checked, with all that does not depend on a target."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import onnx

from gpuconform.core.errors import BadInput
from gpuconform.core.trial import Step
from gpuconform.models import pinning, preparing
from gpuconform.models.case import InputSet, ModelCase
from gpuconform.models.decoder import Decoder, recognise
from gpuconform.models.inputs.sets import gather
from gpuconform.models.request import Request
from gpuconform.numerics.gaps import VISIBLE
from gpuconform.oracle.client import Oracle
from gpuconform.oracle.flat_run import FlatRun
from gpuconform.oracle.inspector import Inspector
from gpuconform.system import outputs
from gpuconform_cases.folders import FolderCase


@dataclass(frozen=True)
class Subject:
    file: Path
    """The user's own. The case may be a copy."""
    case: ModelCase
    inspector: Inspector
    flat_run_of: Callable[[Step], FlatRun]
    own_names: frozenset[str]
    opset: int
    random_nodes: int
    decoder: Decoder | None


def of_request(request: Request, oracle: Oracle, scratch: Path) -> Subject:
    folder = FolderCase(request.path, request.path.name) if request.path.is_dir() else None
    file = folder.file if folder else request.path
    if request.fix:
        beside = request.path.rglob("*.pb") if folder else ()
        outputs.vet_file(request.fix, "--fix", [*preparing.files_of(file), *beside, *request.inputs])

    def sets(model: onnx.ModelProto, inspector: Inspector) -> Sequence[InputSet]:
        if request.generate and not recognise(model):
            raise BadInput(
                "--generate needs a decoder, with token ids, and `past` inputs that `present` outputs extend"
            )
        return gather(request, model, folder, inspector)

    return of_file(file, request.path.name, sets, oracle, scratch)


def of_file(
    file: Path,
    name: str,
    sets: Callable[[onnx.ModelProto, Inspector], Sequence[InputSet]],
    oracle: Oracle,
    scratch: Path,
) -> Subject:
    model = preparing.read(file)
    checked = preparing.checked_file(file, model, scratch)
    inspector = Inspector(oracle, checked, scratch)
    level = VISIBLE["float16" if preparing.uses_f16(model) else "float32"]

    @functools.cache
    def flat_run_of(step: Step) -> FlatRun:
        assert isinstance(step.case, ModelCase)
        each, label = step.case.sets[step.draw], f"{step.case.id}@{step.draw}" if step.draw else step.case.id
        return replace(each.flat, name=label) if each.flat else inspector.flat_run(label, each.feeds)

    outline = model if checked == file else preparing.read(checked)
    case = ModelCase(checked, outline, name, sets(model, inspector), level)
    inspector.unload()
    own_names, opset = preparing.own_names(model), preparing.opset_of(model)
    return Subject(
        file,
        case,
        inspector,
        flat_run_of,
        own_names,
        opset,
        len(pinning.random_nodes(model)),
        recognise(model),
    )
