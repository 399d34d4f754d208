"""Finds the fewest nodes to keep in f32 that cure an f16 model, and writes that model."""

import functools
import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import onnx

from gpuconform.analysis.localising.records import Lab
from gpuconform.app.check import preparing
from gpuconform.app.check.examination import Examination, examine
from gpuconform.app.check.model import InputSet, ModelCase
from gpuconform.app.check.request import Request
from gpuconform.app.check.subject import Subject, of_file
from gpuconform.app.check.widening import Halves, f16_nodes, widen
from gpuconform.core.errors import BadInput
from gpuconform.core.finding import Blame
from gpuconform.core.status import Status
from gpuconform.core.trial import Step
from gpuconform.numerics import gaps
from gpuconform.oracle.inspector import CannotInspect, Inspector
from gpuconform.oracle.trace import Trace
from gpuconform.planning.programs import feeds_of

_TRIES = 64


@dataclass(frozen=True)
class Fix:
    path: Path | None = None
    nodes: Sequence[str] = ()
    status: Status | None = None
    """Of the model that was written."""
    reason: str = ""
    """Why none was."""


def fix(lab: Lab, subject: Subject, request: Request, found: Examination, scratch: Path) -> Fix:
    assert request.fix
    if not found.status.fails:
        return Fix(reason="the model does not fail")
    try:
        nodes = _nodes_to_widen(lab, subject, found, scratch)
    except CannotInspect as reason:
        return Fix(reason=str(reason))
    if not nodes:
        return Fix(reason="no choice of f16 nodes to keep in f32 cures it")
    try:
        preparing.save(_widened(subject, nodes), request.fix)
    except OSError as error:
        raise BadInput(f"{request.fix} cannot be written: {error.strerror}") from None

    def same_inputs(model: onnx.ModelProto, inspector: Inspector) -> list[InputSet]:
        return [InputSet(each.feeds, inspector.answer(each.feeds)) for each in subject.case.sets]

    fixed = of_file(request.fix, f"{request.fix.name} (fixed)", same_inputs, lab.oracle, scratch)
    return Fix(
        request.fix, list(nodes), examine(replace(lab, inspector=fixed.inspector), fixed, request).status
    )


def _nodes_to_widen(lab: Lab, subject: Subject, found: Examination, scratch: Path) -> dict[str, Halves]:
    failed = [cold.step for cold in found.diagnosis.colds if cold.status.fails] or [Step.of(subject.case)]
    halves = {name: each for step in failed for name, each in f16_nodes(subject.trace_of(step)).items()}
    if not halves:
        return {}
    in_f32 = Inspector(lab.oracle, preparing.pinned_copy(_widened(subject, halves), scratch), scratch)
    sets = [InputSet(feeds, in_f32.answer(feeds)) for feeds in map(feeds_of, failed)]
    too_large = {name for each in sets for name in _beyond_f16(in_f32.trace("", each.feeds))}
    numbers = itertools.count()

    @functools.cache
    def cures(names: tuple[str, ...]) -> bool:
        if (number := next(numbers)) >= _TRIES:
            return False
        lab.progress(f"trying {len(names)} node(s) in f32")
        file = preparing.pinned_copy(_widened(subject, {name: halves[name] for name in names}), scratch)
        is_cured = _is_right(
            lab, ModelCase(file, preparing.read(file), f"candidate {number}", sets, lab.level)
        )
        for written in scratch.glob(f"{file.name}*"):
            written.unlink()
        return is_cured

    # A node that is wrong in f16 has to be among them, even where these inputs hide that.
    wrong = {bad.node.name for bad in found.diagnosis.bad if bad.why.blame is not Blame.MODEL} & halves.keys()
    likely = tuple(name for name in halves if name in too_large | wrong)
    start = next(filter(cures, filter(None, [likely, tuple(halves)])), ())
    return {name: halves[name] for name in _fewest(start, lambda names: wrong <= {*names} and cures(names))}


def _widened(subject: Subject, nodes: Mapping[str, Halves]) -> onnx.ModelProto:
    widen(model := preparing.named(subject.file), nodes)
    return model


def _beyond_f16(trace: Trace) -> Iterator[str]:
    """The nodes that write or read a value which f16 cannot hold."""
    for name, place in trace.writers.items():
        if trace.like(name).dtype == np.float32:
            size = np.abs(trace.tensors[name])
            if ((size > float(np.finfo(np.float16).max)) & np.isfinite(size)).any():
                yield from (trace.nodes[n].name for n in (place, *trace.readers[name]))


def _is_right(lab: Lab, case: ModelCase) -> bool:
    observations = lab.examiner.executor.run([Step.of(case, draw) for draw in range(case.draws)])
    return all(
        seen.outputs is not None
        and each.answer.outputs is not None
        and gaps.widest(seen.outputs, each.answer.outputs).share <= gaps.ALIKE * lab.level
        and all(y.dtype.kind != "f" or (y < np.inf).all() for y in seen.outputs)
        for seen, each in zip(observations, case.sets, strict=True)
    )


def _fewest(names: tuple[str, ...], cures: Callable[[tuple[str, ...]], bool]) -> tuple[str, ...]:
    """Leaves out ever shorter runs of them, for as long as the rest still cures."""
    length = len(names)
    while length > 1:
        length = -(-length // 2)
        for start in reversed(range(0, len(names), length)):
            if (fewer := names[:start] + names[start + length :]) and cures(fewer):
                names = fewer
    return names
