"""Where each target stands: its open faults, new or known, and those that were just fixed."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from enum import StrEnum

from gpuconform.core.finding import COLLISION
from gpuconform.core.status import Status
from gpuconform.report.diff.changes import Comparison, is_listed
from gpuconform.report.diff.checks import Change
from gpuconform.report.history import Streak
from gpuconform.store.files import Row
from gpuconform.store.nights import RETIRED_AFTER
from gpuconform.store.parts import Part, version_order
from gpuconform.store.reader import Reader

# A wrong number that nobody notices is worse than a failure that announces itself.
_WORST_FIRST = (
    COLLISION,
    Status.MISMATCH,
    Status.STATE_DEPENDENT,
    Status.FLAKY,
    Status.CRASH,
    Status.TIMEOUT,
    Status.HAZARD,
)


class State(StrEnum):
    NEW = "new"
    """It is open, and no expectation lists it."""
    FIXED = "fixed"
    KNOWN = "known"


@dataclass(frozen=True)
class Fault:
    state: State
    row: Row
    part: Part
    """The run that `row` is from."""
    since: Part
    """The first run in which it had this state."""
    note: str = ""
    """Why a later run that lacks the fault did not close it."""

    @property
    def rank(self) -> tuple[object, ...]:
        kind = self.row["kind"]
        harm = _WORST_FIRST.index(kind) if kind in _WORST_FIRST else len(_WORST_FIRST)
        return list(State).index(self.state), harm, -len(self.row["case_ids"]), self.row["finding_id"]


@dataclass(frozen=True)
class Standing:
    """Of one target."""

    latest: list[Part]
    """Its last run on each device, the newest last. A replay counts only where nothing else has run."""
    faults: list[Fault]
    """The worst first. A fault is here once for each device that has it."""

    def count(self, state: State) -> int:
        return len({fault.row["finding_id"] for fault in self.faults if fault.state is state})

    @property
    def red_without_a_fault(self) -> list[Part]:
        """A known fault that no longer shows turns a run red, and leaves no finding."""
        red = [part for part in self.latest if part.unexpected and part.heeds_expectations and not part.model]
        return [] if self.count(State.NEW) else red

    @property
    def rank(self) -> tuple[object, ...]:
        """Lower for a target that is worse off."""
        worst_new = [fault.rank for fault in self.faults[:1] if fault.state is State.NEW]
        is_whole = all(part.is_whole for part in self.latest)
        return not worst_new, worst_new, not self.red_without_a_fault, is_whole, -self.count(State.KNOWN)


def standings(reader: Reader) -> list[Standing]:
    """Of each target that is still being run, the worst off first."""
    targets: dict[str, dict[object, list[Part]]] = defaultdict(lambda: defaultdict(list))
    for part in reader.parts:
        targets[part.target][part.device].append(part)
    found = []
    for devices in targets.values():
        if lines := [runs for runs in devices.values() if _age(runs[-1], reader.parts) < RETIRED_AFTER]:
            latest = (max(reversed(runs), key=lambda run: not run.selection.replay) for runs in lines)
            faults = (fault for runs in lines for fault in _faults(reader, runs))
            found.append(Standing(sorted(latest, key=lambda part: part.started_at), _worst_first(faults)))
    return sorted(found, key=lambda standing: standing.rank)


def faults_of_run(reader: Reader, part: Part) -> list[Fault]:
    """Those that it has, and those that it showed to be fixed."""
    runs = [run for run in reader.parts if run.series == part.series and run.started_at <= part.started_at]
    has = reader.findings(part)
    return _worst_first(
        fault
        for fault in _faults(reader, runs)
        if (fault.since is part if fault.state is State.FIXED else fault.row["finding_id"] in has)
    )


def fault_on_target(reader: Reader, finding_id: str, part: Part) -> Fault | None:
    """What has become of a finding of this part, on its target and device. None if it has another id now."""
    runs = [run for run in reader.parts if (run.target, run.device) == (part.target, part.device)]
    seen = set(reader.sightings(finding_id))
    last = next(run for run in reversed(runs) if run in seen)
    return _fault(reader, Streak.around(reader, finding_id, last, runs))


def _faults(reader: Reader, runs: Sequence[Part]) -> list[Fault]:
    """`runs` are of one target on one device, oldest first."""
    among, found = set(runs), []
    for finding_id, seen in reader.all_sightings.items():
        last = next((run for run in reversed(seen) if run in among), None)
        if last and not _is_past(reader, finding_id, last, runs):
            found.append(_fault(reader, Streak.around(reader, finding_id, last, runs)))
    faults = [fault for fault in found if fault]
    # A replay is given none of the user's expectations, so it may show a listed fault under another id.
    triggers = {tuple(fault.row["trigger"]) for fault in faults if not fault.part.selection.replay}
    faults = [f for f in faults if not (f.part.selection.replay and tuple(f.row["trigger"]) in triggers)]
    ids = {fault.row["finding_id"] for fault in faults}
    return [*faults, *(f for f in _fixed_by_this_release(reader, runs) if f.row["finding_id"] not in ids)]


def _is_past(reader: Reader, finding_id: str, last_seen: Part, runs: Sequence[Part]) -> bool:
    """True if the same cases have run without the finding for so long that it is not worth a closer look."""
    later = (run for run in runs[runs.index(last_seen) + 1 :] if run.is_whole)
    without = (run for run in later if run.scope == last_seen.scope)
    if not (first := next(without, None)):
        return False
    if first.rules != last_seen.rules or _age(first, runs) >= RETIRED_AFTER:
        return True
    row = reader.findings(last_seen).get(finding_id)
    return not row or (is_listed(row, last_seen) and any(without))


def _fault(reader: Reader, streak: Streak) -> Fault | None:
    widest, sightings = streak.widest(reader), streak.latest_of_each_scope
    # A narrower run that came later may show the fault where it is not listed, but cannot excuse it.
    rows = {
        run: row
        for run in sightings[sightings.index(widest) :]
        if (run is widest or run.heeds_expectations) and (row := reader.findings(run).get(streak.finding_id))
    }
    if not rows:
        return None
    unlisted = [run for run, row in rows.items() if not is_listed(row, run)]
    part = unlisted[-1] if unlisted else next(iter(rows))
    turn = streak.became_new(reader, part) if unlisted else None
    fault = Fault(
        State.NEW if unlisted else State.KNOWN, rows[part], part, turn[1] if turn else streak.bad[0]
    )
    if streak.later and streak.later[-1].edition != streak.bad[-1].edition:
        fault = replace(fault, note=f"not rechecked on {streak.later[-1].edition}")
    for run, fate in streak.rechecks(reader):
        if fate and fate.change is Change.FIXED:
            return replace(fault, state=State.FIXED, since=run, note="")
        if fate:
            fault = replace(fault, note=f"in run {run.run_id}, {fate.note}")
        elif not run.selection.replay:
            # Its cases now fail under another id, and that finding is open in its place.
            return None
    return fault


def _fixed_by_this_release(reader: Reader, runs: Sequence[Part]) -> Iterator[Fault]:
    """A release that has had only one run of some scope is compared with the release before it."""
    scopes = Counter(run.scope for run in runs)
    for part in runs:
        is_first = scopes[part.scope] == 1 and _age(part, runs) < RETIRED_AFTER
        if is_first and (before := _release_before(part, reader.parts)):
            changes = Comparison(reader, before, part).findings
            yield from (Fault(State.FIXED, c.row, before, part) for c in changes if c.change is Change.FIXED)


def _release_before(part: Part, parts: Sequence[Part]) -> Part | None:
    lower = (
        other
        for other in parts
        if (other.kind, other.scope, other.device) == (part.kind, part.scope, part.device)
        and other.is_whole
        and not (other.is_local_build or part.is_local_build)
        and version_order(other.version) < version_order(part.version)
    )
    return max(lower, key=lambda other: (version_order(other.version), other.started_at), default=None)


def _age(part: Part, runs: Sequence[Part]) -> timedelta:
    return runs[-1].started_at - part.started_at


def _worst_first(faults: Iterator[Fault]) -> list[Fault]:
    return sorted(faults, key=lambda fault: fault.rank)
