"""Where each target stands after its latest run: its new, known and fixed faults."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum

from gpuconform.core.finding import COLLISION
from gpuconform.core.status import Status
from gpuconform.report.diff.changes import Comparison
from gpuconform.report.diff.checks import Change
from gpuconform.store.files import Row
from gpuconform.store.parts import Part, likeness, previous, version_order
from gpuconform.store.reader import Reader

# A wrong number that nobody notices is worse than a failure that announces itself.
_WORST_FIRST = (
    COLLISION,
    Status.MISMATCH,
    Status.STATE_DEPENDENT,
    Status.FLAKY,
    Status.CRASH,
    Status.TIMEOUT,
)


class State(StrEnum):
    NEW = "new"
    """No expectation lists it, so it turns the run red."""
    FIXED = "fixed"
    KNOWN = "known"


@dataclass(frozen=True)
class Fault:
    state: State
    row: Row
    part: Part
    """The latest that has it."""
    since: Part
    """The first of the unbroken line of runs that have it; for a fixed one, the run that is without it."""

    @property
    def rank(self) -> tuple[object, ...]:
        kind = self.row["kind"]
        harm = _WORST_FIRST.index(kind) if kind in _WORST_FIRST else len(_WORST_FIRST)
        return list(State).index(self.state), -self.since.started_at.toordinal(), harm, self.row["finding_id"]


@dataclass(frozen=True)
class Standing:
    part: Part
    baseline: Part | None
    faults: list[Fault]

    def count(self, state: State) -> int:
        return sum(fault.state is state for fault in self.faults)

    @property
    def rank(self) -> tuple[object, ...]:
        """Lower for a target that is worse off."""
        is_sound = self.part.judged_any and not self.part.gaps
        return -self.count(State.NEW), not self.part.unexpected, is_sound, -self.count(State.KNOWN)


def standing(reader: Reader, part: Part) -> Standing:
    series = [p for p in reader.parts if p.series == part.series and p.started_at <= part.started_at]
    began = reader.streaks(series)
    faults = [
        Fault(State.KNOWN if row["expected"] else State.NEW, row, part, began.get(finding_id, part))
        for finding_id, row in reader.findings(part).items()
    ]
    if baseline := previous(part, series) or _release_before(part, reader.parts):
        changes = Comparison(reader, baseline, part).departures
        faults += [Fault(State.FIXED, c.row, baseline, part) for c in changes if c.change is Change.FIXED]
    return Standing(part, baseline, sorted(faults, key=lambda fault: fault.rank))


def _release_before(part: Part, parts: Sequence[Part]) -> Part | None:
    lower = (
        other
        for other in parts
        if (other.kind, other.scope) == (part.kind, part.scope)
        and not other.gaps
        and version_order(other.version) < version_order(part.version)
    )
    return max(lower, key=lambda p: (version_order(p.version), likeness(p, part), p.started_at), default=None)
