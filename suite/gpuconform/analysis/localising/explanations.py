"""Tells why one output is far from the oracle's, though every node is within its bound."""

import functools
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from gpuconform.analysis.localising import flips
from gpuconform.analysis.localising.audit import Audit
from gpuconform.analysis.localising.overflows import overflowing, overflows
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


class _Ruined(NamedTuple):
    tensor: str
    place: int
    share: float


class Explainer:
    """A model may have many outputs, so what it learns of the tensors inside serves them all."""

    def __init__(self, context: CheckContext, audit: Audit) -> None:
        self._context, self._audit, self._flat = context, audit, audit.flat
        self._overflows = functools.cache(lambda: list(overflows(audit.on_target)))
        self._comparisons = functools.cache(self._compared)
        self._leading_nowhere = set(range(len(audit.flat.nodes))) - self._leading_to(audit.flat.outputs)

    def explain(self, gap: gaps.Gap, got: Array, due: Array) -> Explanation | None:
        """None if nothing explains why one output is `got` and not `due`."""
        audit, flat, level = self._audit, self._flat, self._context.level
        is_ruined = gaps.band_shares(got, due, fewest=gaps.THICK).max(initial=gap.share) > RUINED
        if gap.share <= gaps.ALIKE * level and not is_ruined:
            return Explanation()
        is_small = _may_be_noise(flat, gap, level)
        # No tensor leads on from a loop's turns or from a condition, but they may have a say.
        behind = self._leading_nowhere | self._leading_to([flat.outputs[gap.output], *flat.conditions])
        if overflowed := [place for place in self._overflows() if place in behind]:
            return Explanation([overflowing(audit.on_target, overflowed[0])])
        if not is_small and (left_open := [bad for place, bad in audit.left_open.items() if place in behind]):
            return Explanation(left_open)
        # A flat run rounds each f16 tensor, as the target does. In a whole model the CPU keeps most in f32.
        for in_f32 in (False, True) if is_ruined else ():
            every_flip, every_ruined = self._comparisons(in_f32)
            for name, place, share in (each for each in every_ruined if each.place in behind):
                is_underflow = flat.like(name).dtype == np.float16 and not _SUMS.search(
                    flat.nodes[place].op_type
                )
                verdict = Verdict(Status.MISMATCH, f"its result is off by {share:.0%}")
                drift = BadNode(flat.node_name(place), Why.DRIFT, verdict)
                return Explanation([drift] if is_underflow or not is_small else [])
            if flipped := [flip for flip in every_flip if flip.place in behind]:
                return Explanation(flip=flipped[0])
        return Explanation() if is_small or gap.share <= RUINED else None

    def _leading_to(self, names: Iterable[str]) -> set[int]:
        flat = self._flat
        return {n for name in names if name in flat.writers for n in flat.leading_to(flat.writers[name])}

    def _compared(self, in_f32: bool) -> tuple[list[Flip], list[_Ruined]]:
        due, on_target = self._flat, self._audit.on_target
        if in_f32:
            if not any(due.like(name).dtype == np.float16 for name in due.writers):
                return [], []
            self._context.progress("running the model in f32")
            try:
                due = replace(due, tensors=self._context.inspector.in_f32(due))
            except CannotInspect:
                return [], []
        flipped = list(flips.flips(due, on_target.tensors))
        return flipped, list(_ruined(due, on_target, {flip.place for flip in flipped}))


def _may_be_noise(flat: FlatRun, gap: gaps.Gap, level: float) -> bool:
    """What is left of a sum that should cancel is small, however large its share. In f16 it is less so."""
    place = flat.writers.get(flat.outputs[gap.output])
    sums_to_zero = place is not None and _SUMS.search(flat.nodes[place].op_type) and gap.share > gaps.ALIKE
    return gap.largest <= (level if sums_to_zero else gaps.VISIBLE["float32"])


def _ruined(due: FlatRun, on_target: FlatRun, flipped: Collection[int]) -> Iterator[_Ruined]:
    """Of the tensors that no flip came before. Infinity is a mask here, since it is no overflow."""
    after_a_flip: set[str] = set()
    for name, place in due.writers.items():
        if place in flipped or after_a_flip.intersection(due.reads[place]):
            after_a_flip.add(name)
        elif not due.nodes[place].name.startswith(ADDED):
            share = gaps.gap_of(on_target.tensors[name], due.tensors[name]).share
            if RUINED < share < np.inf:
                yield _Ruined(name, place, share)
