"""Finds the fewest nodes to keep in f32 that cure an f16 model, and writes that model."""

import functools
import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import onnx

from gpuconform.analysis.checking.examination import Examination, examine
from gpuconform.analysis.localising.records import CheckContext
from gpuconform.analysis.shrinking import shrink
from gpuconform.core.finding import Blame
from gpuconform.core.status import Status
from gpuconform.core.trial import Step
from gpuconform.models import preparing
from gpuconform.models.case import InputSet, ModelCase
from gpuconform.models.request import Request
from gpuconform.models.selection import ModelFile
from gpuconform.models.subject import Subject, with_feeds
from gpuconform.models.widening import Halves, f16_nodes, widen
from gpuconform.numerics import gaps
from gpuconform.oracle.flat_run import FlatRun
from gpuconform.oracle.inspector import CannotInspect, Inspector
from gpuconform.planning.programs import feeds_of
from gpuconform.system import outputs

_TRIES = 64


@dataclass(frozen=True)
class Fix:
    path: Path | None = None
    nodes: Sequence[str] = ()
    status: Status | None = None
    """Of the model that was written."""
    reason: str = ""
    """Why none was."""


def fix(context: CheckContext, subject: Subject, request: Request, found: Examination) -> Fix:
    assert request.fix
    if not found.status.fails:
        return Fix(reason="the model does not fail")
    try:
        nodes = _nodes_to_widen(context, subject, found)
    except CannotInspect as reason:
        return Fix(reason=str(reason))
    if not nodes:
        return Fix(reason="no choice of f16 nodes to keep in f32 cures it")
    with outputs.staged(request.fix) as draft:
        preparing.save(_widened(subject, nodes), draft)
    written = ModelFile.at(request.fix, f"{request.fix.name} (fixed)")
    fixed = with_feeds(written, [each.feeds for each in subject.case.sets], context.oracle, subject.scratch)
    return Fix(
        request.fix, list(nodes), examine(replace(context, inspector=fixed.inspector), fixed, request).status
    )


def _nodes_to_widen(context: CheckContext, subject: Subject, found: Examination) -> dict[str, Halves]:
    scratch = subject.scratch
    failed = [cold.step for cold in found.diagnosis.colds if cold.status.fails] or [Step.of(subject.case)]
    halves = {name: each for step in failed for name, each in f16_nodes(subject.flat_run_of(step)).items()}
    if not halves:
        return {}
    in_f32 = Inspector(context.oracle, preparing.pinned_copy(_widened(subject, halves), scratch), scratch)
    sets = [InputSet(feeds, in_f32.answer(feeds)) for feeds in map(feeds_of, failed)]
    too_large = {name for each in sets for name in _beyond_f16(in_f32.flat_run("", each.feeds))}
    numbers = itertools.count()

    @functools.cache
    def cures(names: tuple[str, ...]) -> bool:
        if (number := next(numbers)) >= _TRIES:
            return False
        context.progress(f"trying {len(names)} node(s) in f32")
        file = preparing.pinned_copy(_widened(subject, {name: halves[name] for name in names}), scratch)
        is_cured = _is_right(
            context, ModelCase(file, preparing.read(file), f"candidate {number}", sets, context.level)
        )
        for written in scratch.glob(f"{file.name}*"):
            written.unlink()
        return is_cured

    # A node that is wrong in f16 has to be among them, even where these inputs hide that.
    wrong = {bad.node.name for bad in found.diagnosis.bad if bad.why.blame is not Blame.MODEL} & halves.keys()
    likely = tuple(name for name in halves if name in too_large | wrong)
    start = next(filter(cures, filter(None, [likely, tuple(halves)])), ())
    fewest = shrink(start, _fewer, lambda names: names if wrong <= {*names} and cures(names) else None)
    return {name: halves[name] for name in fewest}


def _widened(subject: Subject, nodes: Mapping[str, Halves]) -> onnx.ModelProto:
    widen(model := preparing.named(subject.origin.file), nodes)
    return model


def _beyond_f16(flat: FlatRun) -> Iterator[str]:
    """The nodes that write or read a value which f16 cannot hold."""
    for name, place in flat.writers.items():
        if flat.like(name).dtype == np.float32:
            size = np.abs(flat.tensors[name])
            if ((size > float(np.finfo(np.float16).max)) & np.isfinite(size)).any():
                yield from (flat.nodes[n].name for n in (place, *flat.readers[name]))


def _is_right(context: CheckContext, case: ModelCase) -> bool:
    observations = context.examiner.executor.run([Step.of(case, draw) for draw in range(case.draws)])
    return all(
        seen.outputs is not None
        and each.answer.outputs is not None
        and gaps.widest(seen.outputs, each.answer.outputs).share <= gaps.ALIKE * context.level
        and all(y.dtype.kind != "f" or (y < np.inf).all() for y in seen.outputs)
        for seen, each in zip(observations, case.sets, strict=True)
    )


def _fewer(names: tuple[str, ...]) -> Iterator[tuple[str, ...]]:
    """Each with one run of them left out, the longest runs first."""
    length = len(names)
    while length > 1:
        length = -(-length // 2)
        yield from (names[:n] + names[n + length :] for n in reversed(range(0, len(names), length)))
