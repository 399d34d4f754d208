"""From a model's cold results to its bad nodes. A visible difference passes only if rounding explains it."""

import itertools
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from gpuconform.analysis.localising import apart, flips
from gpuconform.analysis.localising.apart import Tried
from gpuconform.analysis.localising.audit import Audit, audits
from gpuconform.analysis.localising.explanations import Explainer
from gpuconform.analysis.localising.overflows import overflowing, overflows
from gpuconform.analysis.localising.records import BadNode, CheckContext, Rounding, Why
from gpuconform.core.status import Status
from gpuconform.core.trial import Step
from gpuconform.core.verdict import Result
from gpuconform.models.pieces import Piece
from gpuconform.numerics import gaps
from gpuconform.numerics.compare import held_to
from gpuconform.oracle.flat_run import ADDED, FlatRun
from gpuconform.oracle.inspector import CannotInspect
from gpuconform.planning.programs import feeds_of
from gpuconform_cases.case import Array

FlatRunOf = Callable[[Step], FlatRun]

# Showing tensors may undo a fusion. It is still the same run if that moves this little of the difference.
_SAME_RUN = 0.01
_NODES_CUT_OUT = 3


@dataclass(frozen=True)
class Diagnosis:
    colds: list[Result]
    """The model's, with the verdicts that hold now."""
    parts: list[Result] = field(default_factory=list)
    bad: list[BadNode] = field(default_factory=list)
    rounding: list[Rounding] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    """Of infinity or NaN that the oracle has too."""
    obstacle: str = ""
    """What kept the nodes from being examined."""


def diagnose(
    context: CheckContext, colds: Sequence[Result], flat_run_of: FlatRunOf, ops: Collection[str] = ()
) -> Diagnosis:
    """With `ops`, only such nodes run apart."""
    try:
        tried = nodes_apart(context, [c for c in colds if c.status.fails] or colds[:1], flat_run_of, ops)
        found = Diagnosis([], tried.results, tried.bad)
        # Only one set is looked into once a fault is known, so the one that is furthest off goes first.
        for cold in sorted(colds, key=lambda cold: -largest_error(cold)):
            found = _joined(found, _of_one_set(context, cold, flat_run_of, found))
    except CannotInspect as reason:
        return Diagnosis(list(colds), obstacle=str(reason))
    by_step = {cold.step: cold for cold in found.colds}
    return replace(found, colds=[by_step[cold.step] for cold in colds], bad=distinct(found.bad))


def largest_error(result: Result) -> float:
    """A failure that is not one of value, such as a crash or a NaN, counts as infinite."""
    verdict = result.verdict
    is_of_value = bool(verdict.sizes) and len(verdict.sizes) == len(verdict.flaws)
    return max(verdict.sizes) if is_of_value else np.inf if verdict.status.fails else 0.0


def nodes_apart(
    context: CheckContext, colds: Sequence[Result], flat_run_of: FlatRunOf, ops: Collection[str] = ()
) -> Tried:
    """All through one cache."""
    nodes = pieces_of(colds, flat_run_of)
    model_runs = all(cold.observation.outputs is not None for cold in colds)
    return apart.one_by_one(context, [p for p in nodes if not ops or p.op in ops], model_runs=model_runs)


def pieces_of(colds: Sequence[Result], flat_run_of: FlatRunOf) -> list[Piece]:
    """Each node that runs on WebGPU, once for each shape of the model's inputs."""
    by_shapes: dict[str, Result] = {}
    for cold in colds:
        by_shapes.setdefault(repr([x.shape for x in feeds_of(cold.step).values()]), cold)
    runs = ((flat_run_of(cold.step), cold) for cold in by_shapes.values())
    return [Piece(flat, [place]) for flat, cold in runs for place in apart.places_on_webgpu(flat, cold)]


def distinct(bad: Iterable[BadNode]) -> list[BadNode]:
    """The first account of each node."""
    first: dict[object, BadNode] = {}
    for node in bad:
        first.setdefault(node.node, node)
    return list(first.values())


def _joined(before: Diagnosis, more: Diagnosis) -> Diagnosis:
    """`more` has every bad node that still stands."""
    colds, parts = before.colds + more.colds, before.parts + more.parts
    return Diagnosis(colds, parts, more.bad, before.rounding + more.rounding, before.notes + more.notes)


def _of_one_set(context: CheckContext, cold: Result, flat_run_of: FlatRunOf, before: Diagnosis) -> Diagnosis:
    outputs, bad = cold.observation.outputs, before.bad
    if not cold.status.fails:
        expected = (outputs and context.examiner.truth(cold.step).outputs) or []
        finite = [np.isfinite(y) for y in expected if y.dtype.kind == "f"]
        if all(map(np.all, finite)):
            return Diagnosis([cold], bad=bad)
        if len(finite) == len(expected) and not any(map(np.any, finite)):
            cold = _overruled(cold, Status.UNJUDGED, "no element of the oracle's outputs is finite")
        return _not_finite(cold, flat_run_of(cold.step), bad)
    # One look inside is enough once a fault is known, and there is none to be had without outputs.
    if bad and (outputs is None or any(earlier.status.fails for earlier in before.colds)):
        return Diagnosis([cold], bad=bad)
    flat = flat_run_of(cold.step)
    for audit in audits(context, flat, cold) if outputs is not None else ():
        if audit.wrong:
            return _wrong_inside(context, cold, flat, audit, bad)
        if bad:
            break
        if explained := _without_a_wrong_node(context, cold, audit):
            # Only a bound can tell a wrong fusion in a quiet band from noise there.
            is_in_doubt = explained.rounding and _strays_in_a_band(context, cold, audit)
            return fused if is_in_doubt and (fused := _neighbours(context, cold, flat)).bad else explained
    return Diagnosis([cold], bad=bad) if bad else _neighbours(context, cold, flat)


def _not_finite(cold: Result, flat: FlatRun, bad: list[BadNode]) -> Diagnosis:
    """The oracle's own outputs hold infinity or NaN. That is the inputs' doing, unless f16 overflowed."""
    place = next(overflows(flat), None)
    if place is None:
        return Diagnosis([cold], bad=bad)
    overflow, result = overflowing(flat, place), flat.tensors[flat.written_by(place)[0]]
    if result.dtype == np.float16 and not np.isnan(result).any():
        return _models_fault(cold, [overflow], bad)
    return Diagnosis([cold], bad=bad, notes=[f"at {overflow.node}, {overflow.verdict.message}"])


def _wrong_inside(
    context: CheckContext, cold: Result, flat: FlatRun, audit: Audit, bad: list[BadNode]
) -> Diagnosis:
    inside = {node.node for node in audit.wrong.values()}
    # Of two nodes that can poison each other, the one that ran first is right.
    standing = [node for node in bad if node.node in inside or node.poisoner not in inside]
    known = {node.node for node in standing}
    fresh = {place: node for place, node in audit.wrong.items() if node.node not in known}
    for place in list(fresh)[:_NODES_CUT_OUT]:
        if result := apart.least_failing(context, apart.ending_at(flat, place), Status.MISMATCH):
            fresh[place] = replace(fresh[place], result=result)
    parts = [node.result for node in fresh.values() if node.result]
    return Diagnosis([cold], parts, [*standing, *fresh.values()])


def _without_a_wrong_node(context: CheckContext, cold: Result, audit: Audit) -> Diagnosis | None:
    """None unless the run that was audited can speak for the model's own."""
    outputs, expected = cold.observation.outputs or [], context.examiner.truth(cold.step).outputs or []
    # A failure that is not visible broke the model's own bounds, so its small size is no excuse.
    is_visible = any(
        gaps.is_visible(got, due, context.level) for got, due in zip(outputs, expected, strict=True)
    )
    harmless = context.level if is_visible else 0.0
    if not (audit.changes_branch or _speaks_for(audit.outputs, outputs, expected, harmless)):
        return None
    if audit.doubts:
        return Diagnosis([_overruled(cold, Status.ORACLE_SUSPECT, audit.doubts[0])])
    # Output by output, so that what excuses one cannot excuse another.
    each = [gaps.gap_of(got, due, n) for n, (got, due) in enumerate(zip(outputs, expected, strict=True))]
    explainer = Explainer(context, audit)
    causes = {gap.output: explainer.explain(gap, outputs[gap.output], expected[gap.output]) for gap in each}
    if spoilt := {n: cause.bad for n, cause in causes.items() if cause and cause.bad}:
        return _models_fault(_only(context, cold, spoilt), distinct(itertools.chain(*spoilt.values())))
    if not all(causes.values()):
        return None
    first = flips.flips(audit.flat, audit.on_target.tensors)
    flip = next(
        itertools.chain((cause.flip for cause in causes.values() if cause and cause.flip), first), None
    )
    why = f"a rounding flip at {flip.node}" if flip else "rounding that grew"
    rounding = Rounding(cold.step, max(each, key=lambda gap: gap.share), flip)
    return Diagnosis([_overruled(cold, Status.PASS, why)], rounding=[rounding])


def _only(context: CheckContext, cold: Result, outputs: Collection[int]) -> Result:
    """With a message that speaks of one of these."""
    truth = context.examiner.truth(cold.step)
    pairs = enumerate(zip(cold.observation.outputs or [], truth.outputs or [], strict=True))
    verdict = held_to([got if n in outputs else due for n, (got, due) in pairs], truth)
    return replace(cold, verdict=verdict) if verdict.flaws else cold


def _speaks_for(audited: list[Array], own: list[Array], expected: list[Array], harmless: float) -> bool:
    """Output by output, it is the same run, or one that strays about as far."""
    for shown, got, due in zip(audited, own, expected, strict=True):
        gap, legal = gaps.gap_of(got, due), gaps.gap_of(shown, due).share
        is_same = gaps.gap_of(shown, got).share <= _SAME_RUN * min(gap.share, 1)
        is_alike = gap.share <= gaps.ALIKE * max(harmless, legal if legal <= gaps.ALIKE * gap.share else 0)
        if not (is_same or (is_alike and gap.share < np.inf)):
            return False
    return True


def _strays_in_a_band(context: CheckContext, cold: Result, audit: Audit) -> bool:
    """True if some row, column or channel of an output is much further off than in the audited run."""
    expected = context.examiner.truth(cold.step).outputs or []
    for shown, got, due in zip(audit.outputs, cold.observation.outputs or [], expected, strict=True):
        own, legal = gaps.band_shares(got, due), gaps.band_shares(shown, due)
        if own.shape == legal.shape and (own > gaps.ALIKE * np.maximum(legal, context.level)).any():
            return True
    return False


def _models_fault(cold: Result, nodes: list[BadNode], others: Sequence[BadNode] = ()) -> Diagnosis:
    first, *rest = nodes
    message = "; ".join(filter(None, [first.verdict.message, cold.verdict.message]))
    first = replace(first, verdict=replace(first.verdict, status=Status.MISMATCH, message=message))
    return Diagnosis(
        [_overruled(cold, Status.MISMATCH, f"{first.node}: {message}")], bad=[*others, first, *rest]
    )


def _neighbours(context: CheckContext, cold: Result, flat: FlatRun) -> Diagnosis:
    """No node fails by itself, so look for a few that fail as one graph."""
    result = apart.least_failing(context, apart.windows(flat), cold.status)
    if result is None:
        return Diagnosis([cold])
    names = [flat.node_name(place) for place in apart.piece_of(result).places]
    why = Why.TOGETHER if len(names) > 1 else Why.ALONE
    bad = [BadNode(name, why, result.verdict, result) for name in names if not name.name.startswith(ADDED)]
    return Diagnosis([cold], [result], bad)


def _overruled(cold: Result, status: Status, message: str) -> Result:
    verdict = replace(cold.verdict, status=status, message=message)
    return replace(
        cold, verdict=replace(verdict, flaws=(), wrong_elements=0) if status is Status.PASS else verdict
    )
