"""Names the rewrite that a graph's failure needs, and deletes the nodes that it does not."""

import bisect
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field

from gpuconform.analysis.shrinking import shrink
from gpuconform.core.finding import Signature
from gpuconform.core.sameness import is_same
from gpuconform.core.status import Status
from gpuconform.core.verdict import Flaw
from gpuconform_cases.graphs import edits
from gpuconform_cases.graphs.case import GraphCase
from gpuconform_cases.graphs.sketch import Sketch

Probe = Callable[[GraphCase, tuple[str, ...]], Signature | None]
"""How a graph fails, if it does, with these rewrites disabled."""


@dataclass(frozen=True)
class Reduced:
    case: GraphCase
    signature: Signature
    cure: str
    """The rewrite without which the graph is right, if there is one."""


@dataclass(frozen=True)
class Reducer:
    probe: Probe
    rewrites: Sequence[str]
    values: Callable[[GraphCase], edits.Values | None]
    cures_of_crashes: list[str] = field(default_factory=list)
    """They are tried first, since each probe that crashes costs a new worker."""

    def reduced(self, case: GraphCase) -> Reduced | None:
        """None if it does not fail."""
        if (signature := self.probe(case, ())) is None:
            return None
        found = self._shrunk(Reduced(case, signature, self.cure(case, signature)))
        if found.cure:
            return found
        # With two faults in a graph, no one rewrite cures it until the other is gone.
        return Reduced(found.case, found.signature, self.cure(found.case, found.signature))

    def cure(self, case: GraphCase, signature: Signature) -> str:
        """The first rewrite whose disabling is enough, found by disabling ever more of them."""

        def is_cured_by(*disabled: str) -> bool:
            return self.probe(case, disabled) is None

        usual = self.cures_of_crashes if signature.kind == Status.CRASH else []
        if cure := next(filter(is_cured_by, usual), ""):
            return cure
        if not self.rewrites or not is_cured_by(*self.rewrites):
            return ""
        counts = range(1, len(self.rewrites))
        cure = self.rewrites[bisect.bisect_left(counts, True, key=lambda n: is_cured_by(*self.rewrites[:n]))]
        if not is_cured_by(cure):
            return ""
        usual.append(cure)
        return cure

    def _shrunk(self, start: Reduced) -> Reduced:
        tried: set[edits.Edit] = set()

        def candidates(found: Reduced) -> Iterable[tuple[Reduced, Sketch]]:
            """An edit that was tried before comes last."""
            values = self.values(found.case)
            smaller = edits.smaller(found.case.sketch, values) if values else ()
            for edit, sketch in sorted(smaller, key=lambda candidate: candidate[0] in tried):
                tried.add(edit)
                yield found, sketch

        return shrink(start, candidates, lambda candidate: self._still_fails(*candidate))

    def _still_fails(self, found: Reduced, sketch: Sketch) -> Reduced | None:
        case = GraphCase(sketch)
        if self.values(case) is None or (signature := self.probe(case, ())) is None:
            return None
        # A tensor of the wrong shape makes the nodes after it fail in any way.
        is_its_cause = found.cure and Flaw.SHAPE in signature.flaws.values()
        if not (is_its_cause or is_same(found.signature, signature, one_case=False)):
            return None
        return (
            None if found.cure and self.probe(case, (found.cure,)) else Reduced(case, signature, found.cure)
        )
