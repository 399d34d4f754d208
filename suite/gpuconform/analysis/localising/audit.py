"""Has the target show the tensors inside a model, and judges each given the target's own values before it."""

import itertools
import tempfile
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from gpuconform.analysis.localising import apart, flips
from gpuconform.analysis.localising.pieces import Exposed, Piece, is_plain
from gpuconform.analysis.localising.records import BadNode, Lab, Why
from gpuconform.core.status import Status
from gpuconform.core.trial import Step
from gpuconform.core.verdict import Result, Verdict
from gpuconform.numerics import gaps
from gpuconform.numerics.compare import held_to
from gpuconform.oracle.inspector import CannotInspect
from gpuconform.oracle.tensors import Tensors
from gpuconform.oracle.trace import Trace, subgraphs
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
    trace: Trace
    on_target: Trace
    """With the target's own value of each tensor that it showed."""
    changes_branch: bool


def audits(lab: Lab, trace: Trace, cold: Result) -> Iterator[Audit]:
    """With every tensor shown; then with only those around each rounding, which leaves most fusions alone."""
    jumping = [trace.nodes[place] for place in flips.jumping(trace)]
    rounded = {name for node in jumping for name in node.input}
    # A whole quotient must not cross an integer, so it is judged together with the node that rounds it.
    hidden = {node.output[0] for node in trace.nodes if node.op_type == "Div"} & rounded
    every = [name for name in trace.writers if name not in hidden and is_plain(trace.like(name))]
    around = rounded.union(*(node.output for node in jumping))
    exposures = [(every, 0.0)]
    if jumping and (few := [name for name in every if name in around]) != every:
        exposures.append((few, lab.level))
    for inner, level in exposures:
        with tempfile.TemporaryDirectory(dir=trace.tensors.folder) as folder:
            seen = Tensors(Path(folder))
            if _show_all(lab, trace, frozenset(inner), cold, seen):
                yield _judged(lab, trace, seen, level, cold)


def _show_all(lab: Lab, trace: Trace, inner: Collection[str], cold: Result, seen: Tensors) -> bool:
    """A stretch at a time, each fed what the target made in those before."""
    for start, stop in itertools.pairwise([*_starts(trace, inner, cold), len(trace.nodes)]):
        lab.progress(f"looking inside {cold.step} ({start} of {len(trace.nodes)})")
        if not _show(lab, Exposed(_as_seen(trace, seen), range(start, stop), inner), seen):
            return False
    return bool(seen)


def _as_seen(trace: Trace, seen: Tensors) -> Trace:
    values = Tensors(trace.tensors.folder, trace.tensors.entries | seen.entries)
    return replace(trace, name=f"{trace.name} as seen", tensors=values)


def _show(lab: Lab, exposed: Exposed, seen: Tensors) -> bool:
    [observation] = lab.examiner.executor.run([Step.of(exposed)])
    for name, values in zip(exposed.outputs, observation.outputs or [], strict=False):
        seen[name] = values
    return observation.outputs is not None


def _starts(trace: Trace, inner: Collection[str], cold: Result) -> Iterator[int]:
    """Of stretches that show few enough bytes. Each has a node on WebGPU, and hands on only plain tensors."""
    yield 0
    on_webgpu, held, earliest = apart.places_on_webgpu(trace, cold), 0, 0
    may_start = set(on_webgpu[1:])
    for place in range(len(trace.nodes)):
        written = trace.written_by(place)
        shown = sum(trace.like(name).nbytes for name in written if name in inner)
        if held and held + shown > _STRETCH_BYTES and place >= earliest and place in may_start:
            held = 0
            yield place
        held += shown
        exotic = (name for name in written if not is_plain(trace.like(name)))
        earliest = max([earliest, *(reader + 1 for name in exotic for reader in trace.readers[name])])


def _judged(lab: Lab, trace: Trace, seen: Tensors, level: float, cold: Result) -> Audit:
    on_target = _as_seen(trace, seen)
    values = on_target.tensors
    verdicts = dict(_verdicts(lab, on_target, seen, _strays(lab, trace, seen, level), cold))
    wrong = {
        n: BadNode(trace.node_name(n), Why.INSIDE, v) for n, (v, _) in verdicts.items() if v.status.fails
    }
    if inner := {n: bad for n, bad in wrong.items() if not subgraphs(trace.nodes[n])}:
        wrong = inner
    far = {n: v for n, (v, share) in verdicts.items() if share > _FAR and not v.status.fails}
    return Audit(
        [values[name] for name in trace.outputs],
        wrong,
        {n: BadNode(trace.node_name(n), Why.OPEN, v) for n, v in far.items() if not v.flaws and _is_open(v)},
        [f"{trace.node_name(n)}: {v.message}" for n, (v, _) in verdicts.items() if _is_in_doubt(v)],
        trace,
        on_target,
        any(not np.array_equal(values[name], trace.tensors[name]) for name in trace.conditions),
    )


def _strays(lab: Lab, trace: Trace, seen: Tensors, level: float) -> list[int]:
    """After a tensor whose shape is wrong, the oracle may be unable to go on."""
    try:
        return lab.inspector.strays(trace, seen, level)
    except CannotInspect:
        reshaped = [trace.writers[y] for y in seen if seen.entries[y].shape != trace.like(y).shape]
        if not reshaped:
            raise
        return [min(reshaped)]


def _is_open(verdict: Verdict) -> bool:
    return bool(verdict.open_elements) or not verdict.status.is_judged


def _is_in_doubt(verdict: Verdict) -> bool:
    return verdict.status is Status.ORACLE_SUSPECT and (bool(verdict.flaws) or verdict.error is None)


def _verdicts(
    lab: Lab, on_target: Trace, seen: Tensors, places: Sequence[int], cold: Result
) -> Iterator[tuple[int, tuple[Verdict, float]]]:
    """Each node's verdict, and the share by which its first result is off."""
    on_cpu = set(cold.observation.cpu_nodes)
    for number, place in enumerate(places):
        node = on_target.nodes[place]
        if f"{node.op_type} {node.name}" in on_cpu and not subgraphs(node):
            continue
        lab.progress(f"judging the tensors inside the model ({number} of {len(places)})")
        piece = Piece(on_target, on_target.leading_to(place, lambda name: name not in seen))
        piece.outputs = tuple(name for name in on_target.written_by(place) if name in seen)
        step, got = Step.of(piece), [seen[name] for name in piece.outputs]
        truth = lab.examiner.truth(step)
        lab.oracle.forget()
        yield place, (held_to(got, truth), gaps.widest(got[:1], truth.outputs or []).share)
