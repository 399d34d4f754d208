"""Tells why one output is far from the oracle's, though every node is within its bound."""

import contextlib
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from gpuconform.analysis.localising import flips
from gpuconform.analysis.localising.audit import Audit
from gpuconform.analysis.localising.overflows import first_overflow, overflowing
from gpuconform.analysis.localising.records import BadNode, CheckContext, Flip, Why
from gpuconform.core.status import Status
from gpuconform.core.verdict import Verdict
from gpuconform.numerics import gaps
from gpuconform.oracle.flat_run import ADDED, FlatRun
from gpuconform.oracle.inspector import CannotInspect
from gpuconform_cases.case import Array

RUINED = 0.1
"""The share of a tensor by which it is off when nobody would call that rounding."""

_SUMS = re.compile("Add|Sub|Sum|Mean|MatMul|Gemm|Conv|Einsum|Average|Normalization")


@dataclass(frozen=True)
class Explanation:
    """Rounding, unless it holds a node that makes it the model's fault."""

    bad: Sequence[BadNode] = ()
    flip: Flip | None = None


def explain(context: CheckContext, audit: Audit, gap: gaps.Gap, got: Array, due: Array) -> Explanation | None:
    """None if nothing explains why one output is `got` and not `due`."""
    is_ruined = gaps.band_shares(got, due, fewest=gaps.THICK).max(initial=gap.share) > RUINED
    if gap.share <= gaps.ALIKE * context.level and not is_ruined:
        return Explanation()
    flat, is_small = audit.flat, _may_be_noise(audit.flat, gap, context.level)
    behind = _behind(flat, flat.outputs[gap.output])
    if (place := first_overflow(audit.on_target, behind)) is not None:
        return Explanation([overflowing(audit.on_target, place)])
    if not is_small and (left_open := [bad for place, bad in audit.left_open.items() if place in behind]):
        return Explanation(left_open)
    if not is_ruined:
        return Explanation()
    for baseline in _baselines(context, flat):
        flipped = [flip for flip in flips.flips(baseline, audit.on_target.tensors) if flip.place in behind]
        if drift := _first_ruined(baseline, audit.on_target, behind, {flip.place for flip in flipped}):
            name, bad = drift
            is_underflow = flat.like(name).dtype == np.float16 and not _SUMS.search(bad.node.op)
            return Explanation([bad] if is_underflow or not is_small else [])
        if flipped:
            return Explanation(flip=flipped[0])
    return Explanation() if is_small or gap.share <= RUINED else None


def _may_be_noise(flat: FlatRun, gap: gaps.Gap, level: float) -> bool:
    """What is left of a sum that should cancel is small, however large its share. In f16 it is less so."""
    place = flat.writers.get(flat.outputs[gap.output])
    sums_to_zero = place is not None and _SUMS.search(flat.nodes[place].op_type) and gap.share > gaps.ALIKE
    return gap.largest <= (level if sums_to_zero else gaps.VISIBLE["float32"])


def _behind(flat: FlatRun, output: str) -> set[int]:
    """The nodes that may have a say in it. No tensor leads on from a loop's turns, or from a condition."""

    def leading_to(names: Iterable[str]) -> set[int]:
        return {n for name in names if name in flat.writers for n in flat.leading_to(flat.writers[name])}

    return set(range(len(flat.nodes))) - leading_to(flat.outputs) | leading_to([output, *flat.conditions])


def _baselines(context: CheckContext, flat: FlatRun) -> Iterator[FlatRun]:
    """A flat run rounds each f16 tensor, as the target does. In a whole model the CPU keeps most in f32."""
    yield flat
    if any(flat.like(name).dtype == np.float16 for name in flat.writers):
        context.progress("running the model in f32")
        with contextlib.suppress(CannotInspect):
            yield replace(flat, tensors=context.inspector.in_f32(flat))


def _first_ruined(
    due: FlatRun, on_target: FlatRun, among: Collection[int], flipped: Collection[int]
) -> tuple[str, BadNode] | None:
    """Of the tensors that no flip came before. Infinity is a mask here, since it is no overflow."""
    after_a_flip: set[str] = set()
    for name, place in due.writers.items():
        if place in flipped or after_a_flip.intersection(due.reads[place]):
            after_a_flip.add(name)
        elif place in among and not due.nodes[place].name.startswith(ADDED):
            share = gaps.gap_of(on_target.tensors[name], due.tensors[name]).share
            if RUINED < share < np.inf:
                verdict = Verdict(Status.MISMATCH, f"its result is off by {share:.0%}")
                return name, BadNode(due.node_name(place), Why.DRIFT, verdict)
    return None
