"""Has the target show the tensors inside a model, and judges each given the target's own values before it."""

import itertools
import tempfile
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from gpuconform.analysis.localising import apart, flips
from gpuconform.analysis.localising.records import BadNode, CheckContext, Why
from gpuconform.core.status import Status
from gpuconform.core.trial import Step
from gpuconform.core.verdict import Result, Verdict
from gpuconform.models.pieces import Exposed, Piece, is_plain
from gpuconform.numerics import gaps
from gpuconform.numerics.compare import held_to
from gpuconform.oracle.flat_run import FlatRun, subgraphs
from gpuconform.oracle.inspector import CannotInspect
from gpuconform.oracle.tensors import Tensors
from gpuconform_cases.case import Array

# Whatever WGSL allows, a node that is off by this share of its result is worth naming.
_FAR = 0.01
_STRETCH_BYTES = 128 << 20


@dataclass(frozen=True)
class Audit:
    outputs: list[Array]
    """Showing a tensor can undo a fusion, so these need not be the model's own."""
    wrong: dict[int, BadNode]
    left_open: dict[int, BadNode]
    doubts: list[str]
    """Why the oracle could not judge some node."""
    flat: FlatRun
    on_target: FlatRun
    """With the target's own value of each tensor that it showed."""
    changes_branch: bool


def audits(context: CheckContext, flat: FlatRun, cold: Result) -> Iterator[Audit]:
    """With every tensor shown; then with only those around each rounding, which leaves most fusions alone."""
    jumping = [flat.nodes[place] for place in flips.jumping(flat)]
    rounded = {name for node in jumping for name in node.input}
    # A whole quotient must not cross an integer, so it is judged together with the node that rounds it.
    hidden = {node.output[0] for node in flat.nodes if node.op_type == "Div"} & rounded
    every = [name for name in flat.writers if name not in hidden and is_plain(flat.like(name))]
    around = rounded.union(*(node.output for node in jumping))
    exposures = [(every, 0.0)]
    if jumping and (few := [name for name in every if name in around]) != every:
        exposures.append((few, context.level))
    for inner, level in exposures:
        with tempfile.TemporaryDirectory(dir=flat.tensors.folder) as folder:
            seen = Tensors(Path(folder))
            if _show_all(context, flat, frozenset(inner), cold, seen):
                yield _judged(context, flat, seen, level, cold)


def _show_all(
    context: CheckContext, flat: FlatRun, inner: Collection[str], cold: Result, seen: Tensors
) -> bool:
    """A stretch at a time, each fed what the target made in those before."""
    for start, stop in itertools.pairwise([*_starts(flat, inner, cold), len(flat.nodes)]):
        context.progress(f"looking inside {cold.step}", start, len(flat.nodes))
        if not _show(context, Exposed(_as_seen(flat, seen), range(start, stop), inner), seen):
            return False
    return bool(seen)


def _as_seen(flat: FlatRun, seen: Tensors) -> FlatRun:
    values = Tensors(flat.tensors.folder, flat.tensors.entries | seen.entries)
    return replace(flat, name=f"{flat.name} as seen", tensors=values)


def _show(context: CheckContext, exposed: Exposed, seen: Tensors) -> bool:
    [observation] = context.examiner.executor.run([Step.of(exposed)])
    for name, values in zip(exposed.outputs, observation.outputs or [], strict=False):
        seen[name] = values
    return observation.outputs is not None


def _starts(flat: FlatRun, inner: Collection[str], cold: Result) -> Iterator[int]:
    """Of stretches that show few enough bytes. Each has a node on WebGPU, and hands on only plain tensors."""
    yield 0
    on_webgpu, held, earliest = apart.places_on_webgpu(flat, cold), 0, 0
    may_start = set(on_webgpu[1:])
    for place in range(len(flat.nodes)):
        written = flat.written_by(place)
        shown = sum(flat.like(name).nbytes for name in written if name in inner)
        if held and held + shown > _STRETCH_BYTES and place >= earliest and place in may_start:
            held = 0
            yield place
        held += shown
        exotic = (name for name in written if not is_plain(flat.like(name)))
        earliest = max([earliest, *(reader + 1 for name in exotic for reader in flat.readers[name])])


def _judged(context: CheckContext, flat: FlatRun, seen: Tensors, level: float, cold: Result) -> Audit:
    on_target = _as_seen(flat, seen)
    values = on_target.tensors
    on_cpu = apart.places_on_cpu(flat, cold)
    strays = [n for n in _strays(context, flat, seen, level) if n not in on_cpu or subgraphs(flat.nodes[n])]
    verdicts = dict(_verdicts(context, on_target, seen, strays))
    wrong = {n: BadNode(flat.node_name(n), Why.INSIDE, v) for n, (v, _) in verdicts.items() if v.status.fails}
    if inner := {n: bad for n, bad in wrong.items() if not subgraphs(flat.nodes[n])}:
        wrong = inner
    far = {n: v for n, (v, share) in verdicts.items() if share > _FAR and not v.status.fails}
    return Audit(
        [values[name] for name in flat.outputs],
        wrong,
        {n: BadNode(flat.node_name(n), Why.OPEN, v) for n, v in far.items() if not v.flaws and _is_open(v)},
        [f"{flat.node_name(n)}: {v.message}" for n, (v, _) in verdicts.items() if _is_in_doubt(v)],
        flat,
        on_target,
        any(not np.array_equal(values[name], flat.tensors[name]) for name in flat.conditions),
    )


def _strays(context: CheckContext, flat: FlatRun, seen: Tensors, level: float) -> list[int]:
    """After a tensor whose shape is wrong, the oracle may be unable to go on."""
    try:
        return context.inspector.strays(flat, seen, level)
    except CannotInspect:
        reshaped = [flat.writers[y] for y in seen if seen.entries[y].shape != flat.like(y).shape]
        if not reshaped:
            raise
        return [min(reshaped)]


def _is_open(verdict: Verdict) -> bool:
    return bool(verdict.open_elements) or not verdict.status.is_judged


def _is_in_doubt(verdict: Verdict) -> bool:
    return verdict.status is Status.ORACLE_SUSPECT and (bool(verdict.flaws) or verdict.error is None)


def _verdicts(
    context: CheckContext, on_target: FlatRun, seen: Tensors, places: Sequence[int]
) -> Iterator[tuple[int, tuple[Verdict, float]]]:
    """Each node's verdict, and the share by which its first result is off."""
    for number, place in enumerate(places):
        context.progress("judging the tensors inside the model", number, len(places))
        piece = Piece(on_target, on_target.leading_to(place, lambda name: name not in seen))
        piece.outputs = tuple(name for name in on_target.written_by(place) if name in seen)
        step, got = Step.of(piece), [seen[name] for name in piece.outputs]
        truth = context.examiner.truth(step)
        context.oracle.forget()
        yield place, (held_to(got, truth), gaps.widest(got[:1], truth.outputs or []).share)
