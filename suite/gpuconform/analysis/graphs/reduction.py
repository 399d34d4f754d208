"""Names the rewrite that a graph's failure needs, and deletes the nodes that it does not."""

import bisect
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from gpuconform.analysis import signatures
from gpuconform.core.status import Status
from gpuconform.core.verdict import Flaw, Verdict
from gpuconform_cases.graphs import edits
from gpuconform_cases.graphs.case import GraphCase

_NO_REWRITE = "none"
_LAST_NAME = re.compile(r"(?<=output): \w+\.$")


class Manner(NamedTuple):
    """How a graph fails, less all that changes as it shrinks."""

    status: Status
    detail: str

    @staticmethod
    def of(verdict: Verdict) -> "Manner | None":
        if not verdict.status.fails:
            return None
        if verdict.status is Status.ERROR:
            return Manner(verdict.status, signatures.gist(_LAST_NAME.sub("", verdict.message)))
        if verdict.status.kills_worker:
            return Manner(
                verdict.status, verdict.message.partition(";")[0] if verdict.status is Status.CRASH else ""
            )
        is_misshapen = any(flaw is Flaw.SHAPE for _, flaw in verdict.flaws)
        return Manner(verdict.status, Flaw.SHAPE.value if is_misshapen else Flaw.VALUE.value)


# A tensor of the wrong shape makes the nodes after it fail in any manner.
_MISSHAPEN = Manner(Status.MISMATCH, Flaw.SHAPE.value)

Probe = Callable[[GraphCase, tuple[str, ...]], Manner | None]
"""How a graph fails, if it does, with these rewrites disabled."""


@dataclass(frozen=True)
class Reduced:
    case: GraphCase
    manner: Manner
    rewrite: str
    """Disabling it cures the graph. Empty if no one rewrite does."""


@dataclass(frozen=True)
class Reducer:
    probe: Probe
    rewrites: Sequence[str]
    values: Callable[[GraphCase], edits.Values | None]

    def reduced(self, case: GraphCase) -> Reduced | None:
        """None if it does not fail."""
        if (manner := self.probe(case, ())) is None:
            return None
        found = self._shrunk(Reduced(case, manner, self.cure(case)))
        # With two faults in a graph, no one rewrite cures it until the other is gone.
        return found if found.rewrite else Reduced(found.case, found.manner, self.cure(found.case))

    def cure(self, case: GraphCase) -> str:
        """The first rewrite whose disabling is enough, found by disabling ever more of them."""

        def is_cured_by_first(count: int) -> bool:
            return self.probe(case, tuple(self.rewrites[:count])) is None

        if not self.rewrites or not is_cured_by_first(len(self.rewrites)):
            return ""
        place = bisect.bisect_left(range(1, len(self.rewrites)), True, key=is_cured_by_first)
        # A failure that comes and goes would seem cured by anything, so it has to show a second time.
        is_steady = self.probe(case, (_NO_REWRITE,)) is not None
        return self.rewrites[place] if is_steady and self.probe(case, (self.rewrites[place],)) is None else ""

    def _shrunk(self, found: Reduced) -> Reduced:
        """An edit that was in vain is tried again only when no other is left."""
        in_vain: set[edits.Edit] = set()
        while values := self.values(found.case):
            candidates = sorted(edits.smaller(found.case.sketch, values), key=lambda c: c[0] in in_vain)
            for edit, sketch in candidates:
                if smaller := self._alike(found, GraphCase(sketch)):
                    found = smaller
                    break
                in_vain.add(edit)
            else:
                break
        return found

    def _alike(self, found: Reduced, case: GraphCase) -> Reduced | None:
        if self.values(case) is None:
            return None
        manner = self.probe(case, ())
        if manner is None or manner not in (found.manner, _MISSHAPEN if found.rewrite else None):
            return None
        if found.rewrite and self.probe(case, (found.rewrite,)):
            return None
        return Reduced(case, manner, found.rewrite)
