"""The model that is being checked, with all that does not depend on a target."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from onnx import helper

from gpuconform.core.trial import Step
from gpuconform.models import preparing, roles
from gpuconform.models.case import InputSet, ModelCase
from gpuconform.models.decoder import Decoder, recognise
from gpuconform.models.inputs.sets import gather
from gpuconform.models.request import Request
from gpuconform.models.selection import ModelFile
from gpuconform.numerics.gaps import VISIBLE
from gpuconform.oracle.client import Oracle
from gpuconform.oracle.flat_run import FlatRun
from gpuconform.oracle.inspector import Inspector
from gpuconform_cases.case import Array, Feeds


@dataclass(frozen=True)
class Subject:
    origin: ModelFile
    """The user's own file. The case may be a copy."""
    case: ModelCase
    inspector: Inspector
    flat_run_of: Callable[[Step], FlatRun]
    decoder: Decoder | None
    scratch: Path
    in_f32: Array | None = None
    """The main output for the first set of inputs, as the model's f32 variant gives it on the CPU."""

    @property
    def main_output(self) -> int:
        return self.case.outputs.index(roles.main_output(self.origin.outline))

    @property
    def main_answer(self) -> Array | None:
        """The oracle's main output for the first set of inputs."""
        outputs = self.case.sets[0].answer.outputs
        return outputs[self.main_output] if outputs else None

    @property
    def uses_f16(self) -> bool:
        return self.case.level == VISIBLE["float16"]

    @property
    def own_names(self) -> frozenset[str]:
        return preparing.own_names(self.origin.outline)


def of_request(
    request: Request,
    model: ModelFile,
    f32: ModelFile | None,
    encoded: Array | None,
    oracle: Oracle,
    scratch: Path,
) -> Subject:
    """`f32` is the model's f32 variant, and `encoded` the output of its encoder."""
    ready = of_file(model, lambda inspector: gather(request, model, inspector, encoded), oracle, scratch)
    if f32 is None:
        return ready
    twin = ready if f32 is model else with_feeds(f32, [_typed_for(f32, ready.case.feeds(0))], oracle, scratch)
    return replace(ready, in_f32=twin.main_answer)


def with_feeds(model: ModelFile, every: Sequence[Feeds], oracle: Oracle, scratch: Path) -> Subject:
    return of_file(
        model, lambda inspector: [InputSet(x, inspector.answer(x)) for x in every], oracle, scratch
    )


def of_file(
    model: ModelFile, sets: Callable[[Inspector], Sequence[InputSet]], oracle: Oracle, scratch: Path
) -> Subject:
    checked = preparing.checked_file(model.file, model.outline, scratch)
    inspector = Inspector(oracle, checked, scratch)
    level = VISIBLE["float16" if preparing.uses_f16(model.outline) else "float32"]

    @functools.cache
    def flat_run_of(step: Step) -> FlatRun:
        assert isinstance(step.case, ModelCase)
        each, label = step.case.sets[step.draw], f"{step.case.id}@{step.draw}" if step.draw else step.case.id
        return replace(each.flat, name=label) if each.flat else inspector.flat_run(label, each.feeds)

    outline = model.outline if checked == model.file else preparing.read(checked)
    case = ModelCase(checked, outline, model.name, sets(inspector), level)
    inspector.unload()
    return Subject(model, case, inspector, flat_run_of, recognise(model.outline), scratch)


def _typed_for(model: ModelFile, feeds: Feeds) -> Feeds:
    """Another variant's inputs may be of narrower types."""
    types = {value.name: value.type.tensor_type.elem_type for value in model.outline.graph.input}
    return {
        name: x.astype(helper.tensor_dtype_to_np_dtype(types[name]))
        for name, x in feeds.items()
        if name in types
    }
