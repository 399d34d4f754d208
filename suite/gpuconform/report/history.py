"""The history of one fault: the runs that have it, and the runs on either side that are clean of it."""

import bisect
import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from gpuconform.report.diff.changes import Comparison, FindingChange, is_listed
from gpuconform.report.diff.checks import Change
from gpuconform.store.parts import Part, version_order
from gpuconform.store.reader import Reader

# Each takes the verdicts of a run, and a page has to answer within a second.
_MOST_RUNS_READ = 5


@dataclass(frozen=True)
class Streak:
    """The runs that have a fault, unbroken by a whole run of the same cases that lacks it."""

    finding_id: str
    bad: list[Part]
    earlier: Sequence[Part]
    """The runs before the first bad one. They and `later` are in the order in which they were given."""
    later: Sequence[Part]

    @staticmethod
    def around(reader: Reader, finding_id: str, part: Part, runs: Sequence[Part]) -> "Streak":
        """`part` has the finding, and is one of `runs`."""
        seen, here = set(reader.sightings(finding_id)), runs.index(part)
        scopes = {run.scope for run in runs if run in seen}

        def bad_places(places: Iterable[int]) -> list[int]:
            unbroken = itertools.takewhile(lambda n: not ends_it(runs[n]), places)
            return [n for n in unbroken if runs[n] in seen]

        def ends_it(run: Part) -> bool:
            has_the_cases = run.is_whole and run.scope in scopes and not run.selection.affected
            return run not in seen and has_the_cases and run.rules == part.rules

        places = [*bad_places(range(here, -1, -1))[::-1], *bad_places(range(here + 1, len(runs)))]
        return Streak(finding_id, [runs[n] for n in places], runs[: places[0]], runs[places[-1] + 1 :])

    @property
    def latest_of_each_scope(self) -> list[Part]:
        """An unfinished run does not replace a whole one."""
        latest = set({(run.scope, run.gaps): run for run in self.bad}.values())
        return [run for run in self.bad if run in latest]

    def widest(self, reader: Reader) -> Part:
        """The bad run that shows the fault in most cases. Those are the cases that a fix has to pass."""

        def width(run: Part) -> tuple[bool, int]:
            row = reader.findings(run).get(self.finding_id)
            # A replay may hold a shrunk case, which no other run has.
            return not run.selection.replay, len(row["case_ids"]) if row else 0

        return max(reversed(self.latest_of_each_scope), key=width)

    def last_good(self, reader: Reader) -> Part | None:
        first_of_scope, widest = {run.scope: run for run in reversed(self.bad)}, self.widest(reader)
        for run in self._worth_reading(reader, widest, reversed(self.earlier)):
            fate = Comparison(reader, first_of_scope.get(run.scope, widest), run).fate_of(self.finding_id)
            if fate and fate.change is Change.FIXED:
                return run
        return None

    def became_new(self, reader: Reader, part: Part) -> tuple[Part, Part] | None:
        """For a known fault that `part` shows as new: the last run that had it as listed, and the next."""

        def is_new(run: Part) -> bool:
            row = reader.findings(run).get(self.finding_id)
            return not (row and is_listed(row, run))

        runs = [run for run in self.bad[: self.bad.index(part) + 1] if run.scope == part.scope]
        if is_new(runs[0]) or not is_new(part):
            return None
        edge = bisect.bisect(runs, False, key=is_new)
        return runs[edge - 1], runs[edge]

    def rechecks(self, reader: Reader) -> Iterator[tuple[Part, FindingChange | None]]:
        """What each later run says of the fault. None means that another finding has taken its place."""
        widest = self.widest(reader)
        for run in self._worth_reading(reader, widest, self.later):
            yield run, Comparison(reader, widest, run).fate_of(self.finding_id)

    def fixed_in(self, reader: Reader) -> Part | None:
        fixes = (run for run, fate in self.rechecks(reader) if fate and fate.change is Change.FIXED)
        return next(fixes, None)

    def _worth_reading(self, reader: Reader, bad: Part, runs: Iterable[Part]) -> list[Part]:
        """The nearest whole run of each scope that can hold the fault's cases. The rest would only agree."""
        row = reader.findings(bad).get(self.finding_id)
        nearest: dict[object, Part] = {}
        for run in runs:
            if row and run.is_whole and _may_hold(run, bad, row["op"], row["case_ids"]):
                # The traces of `--baseline` choose other cases in each run.
                nearest.setdefault(run if run.selection.affected else (run.scope, run.seed == bad.seed), run)
        likeliest = sorted(nearest.values(), key=lambda run: (run.selection.affected, run.scope != bad.scope))
        return [run for run in nearest.values() if run in likeliest[:_MOST_RUNS_READ]]


def _may_hold(run: Part, bad: Part, op: str, case_ids: Sequence[str]) -> bool:
    selection = run.selection
    if run.scope == bad.scope:
        return True
    if selection.option != bad.selection.option:
        # A pass under another option is a workaround, and no fix.
        return False
    if selection.replay:
        return all(any(case_id in step for step in selection.replay) for case_id in case_ids)
    if selection.case:
        return selection.case in case_ids
    if selection.models:
        return any(model in case_ids for model in selection.models)
    return selection.cases == bad.selection.cases and op in (selection.op or [op])


def across_editions(reader: Reader, finding_id: str, part: Part) -> Streak:
    """On the part's device. Releases stand by version, and local builds follow their release, by time."""
    runs = [run for run in reader.parts if (run.kind, run.device) == (part.kind, part.device)]
    if part.is_local_build:
        # A build that ran beside this one, such as its baseline, is neither its past nor its future.
        own = [run.started_at for run in runs if run.target == part.target]
        runs = [
            run
            for run in runs
            if run.target == part.target or not (run.is_local_build and own[0] < run.started_at <= own[-1])
        ]
    order = {version: version_order(version) for version in {run.version for run in runs}}
    runs.sort(key=lambda r: (order[r.version], r.is_local_build, r.started_at, r.target == part.target))
    return Streak.around(reader, finding_id, part, runs)
