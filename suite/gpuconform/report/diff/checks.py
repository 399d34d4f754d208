"""Lines up two parts' verdicts. A check is one case in one mode under one toggle."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from enum import Enum, auto

import pyarrow as pa

from gpuconform.core.selection import Selection
from gpuconform.core.status import Mode, Status
from gpuconform.store.files import Row
from gpuconform.store.parts import Part
from gpuconform.store.reader import Reader
from gpuconform.store.sql import query

# An error drifts if it has grown by this share of its bound, and has reached that share.
DRIFT_GROWTH, DRIFT_LEVEL = 0.1, 0.5


class Change(Enum):
    """A case takes the first that any of its checks has."""

    BROKE = auto()
    SPREAD = auto()
    STILL_FAILING = auto()
    FIRST_FAILURE = auto()
    UNSUPPORTED = auto()
    NOT_RECHECKED = auto()
    FIXED = auto()
    SUPPORTED = auto()
    DRIFTING = auto()
    GONE = auto()
    ADDED = auto()


@dataclass(frozen=True)
class Seen:
    """The verdicts of one check in one part."""

    status: str
    """A failure if there is one, and else a pass if there is one."""
    statuses: list[str]
    """Of the steps that do not pass."""
    passes: int
    judged: int
    steps: int
    expected: bool
    error_ratio: float
    message: str

    @property
    def fails(self) -> bool:
        return self.passes < self.judged


@dataclass(frozen=True)
class Check:
    case_id: str
    op: str
    mode: str
    toggle: str
    before: Seen | None
    after: Seen | None
    change: Change


# Trials that mix ops are a batch of their own, which another shard runs, so they count as a mode.
_CHECKS = """
    SELECT case_id, op, if(mixed, 'mixed', mode) AS mode, toggle, {
        status: coalesce(min(status) FILTER (rank = 0), min(status) FILTER (rank = 1), max(status)),
        statuses: coalesce(list(status) FILTER (rank <> 1), []),
        passes: count(*) FILTER (status = 'pass'),
        judged: count(*) FILTER (rank < 2),
        steps: count(*),
        expected: bool_and(expected),
        error_ratio: coalesce(max(error_ratio), 0),
        message: coalesce(min(message) FILTER (rank = 0), max(message) FILTER (rank = 2), '')
    } AS seen
    FROM (
        SELECT *, CASE WHEN status = 'pass' THEN 1 WHEN status IN $unjudged THEN 2 ELSE 0 END AS rank
        FROM results
        WHERE target = $target AND environment = $environment
            AND ($cases::TEXT[] IS NULL OR case_id IN (SELECT unnest($cases::TEXT[])))
    )
    GROUP BY 1, 2, 3, 4
"""

# The hunt pairs cases only while they collide. Where it ran and did not, their cold verdicts stand in.
_WITH_STAND_INS = """
    FROM checks
    UNION ALL
    SELECT * REPLACE ('paired' AS mode) FROM checks
    WHERE mode = 'cold' AND case_id IN (SELECT unnest($colliding::TEXT[]))
        AND (case_id, toggle) NOT IN (SELECT (case_id, toggle) FROM checks WHERE mode = 'paired')
"""

_LINED_UP = """
    SELECT case_id, coalesce(a.op, b.op) AS op, mode, toggle, a.seen AS before, b.seen AS after,
        bool_or(a.seen IS NOT NULL) OVER (PARTITION BY case_id) AS ran_before,
        bool_or(b.seen IS NOT NULL) OVER (PARTITION BY case_id) AS ran_after
    FROM a FULL JOIN b USING (case_id, mode, toggle)
    WHERE $any_toggle OR toggle IN (SELECT toggle FROM a INTERSECT SELECT toggle FROM b)
"""

_OF_NOTE = """
    FROM lined_up
    WHERE before.passes < before.steps OR after.passes < after.steps OR NOT (ran_before AND ran_after)
        OR after.error_ratio >= greatest($level, before.error_ratio + $growth)
    ORDER BY case_id, toggle <> 'default', toggle, mode
"""

_IN_COMMON = """
    SELECT count(DISTINCT case_id) AS cases FROM lined_up WHERE before.judged + after.judged > 0
"""


class Checks:
    def __init__(
        self, reader: Reader, before: Part, after: Part, cases: Collection[str] | None = None
    ) -> None:
        """Of these cases, or of all."""
        self._reader, self._before, self._after = reader, before, after
        self._cases = None if cases is None else list(cases)
        lined_up = query(
            _LINED_UP,
            {"any_toggle": before.kind == after.kind},
            a=self._checks_of(before, after),
            b=self._checks_of(after, before),
        )
        self._after_ran_out = self._ran_out(after)
        self.cases_in_common: int = query(_IN_COMMON, lined_up=lined_up)["cases"][0].as_py()
        self.of_note: list[Check] = []
        """All but those that pass on both sides as they did."""
        drift = {"level": DRIFT_LEVEL, "growth": DRIFT_GROWTH}
        for row in query(_OF_NOTE, drift, lined_up=lined_up).to_pylist():
            was, now = (Seen(**row[side]) if row[side] else None for side in ("before", "after"))
            change = self._change(was, now, row["mode"])
            if change is None and not (row["ran_before"] and row["ran_after"]):
                change = Change.GONE if was else Change.ADDED
            if change:
                self.of_note.append(
                    Check(row["case_id"], row["op"], row["mode"], row["toggle"], was, now, change)
                )

    def _checks_of(self, part: Part, other: Part) -> pa.Table:
        parameters = {
            "target": part.target,
            "environment": part.environment,
            "unjudged": [status.value for status in Status if not status.is_judged],
            "cases": self._cases,
        }
        checks = query(_CHECKS, parameters, results=self._reader.results(part.run_id))
        if part.lost_shards or not self._ran_out(part) or _apart_from_ops(part) != _apart_from_ops(other):
            return checks
        colliding = [
            case
            for row in self._reader.findings(other).values()
            # Another choice of ops may leave out a poisoner that is of another op than its victim.
            if row["kind"] == "collision" and (part.scope == other.scope or _is_within_one_op(row))
            for case in row["case_ids"]
        ]
        return query(_WITH_STAND_INS, {"colliding": colliding}, checks=checks)

    def _ran_out(self, part: Part) -> bool:
        """Whether a check that it has at all has every step that was planned."""
        return part.finished and not any(f"/{part.run_id}/" in path for path in self._reader.damaged)

    def _change(self, was: Seen | None, now: Seen | None, mode: str) -> Change | None:
        # Under another profile other cases went before this one, so its pass says nothing of its failure.
        same_history = mode == Mode.COLD or self._before.profile == self._after.profile
        if now and now.fails:
            if was and was.fails:
                return Change.BROKE if self._is_worse(was, now) else Change.STILL_FAILING
            comparable = was and same_history and was.status != Status.ORACLE_SUSPECT
            return Change.BROKE if comparable else Change.FIRST_FAILURE
        if was and now and was.judged and now.status == Status.UNSUPPORTED:
            return Change.UNSUPPORTED
        if was and was.fails:
            reran = now and (now.passes >= was.judged or (now.passes == now.steps and self._after_ran_out))
            return Change.FIXED if reran and same_history else Change.NOT_RECHECKED
        if was and now and now.passes:
            if was.status == Status.UNSUPPORTED:
                return Change.SUPPORTED
            if was.passes and now.error_ratio >= max(DRIFT_LEVEL, was.error_ratio + DRIFT_GROWTH):
                return Change.DRIFTING
        if was and now and was.passes and not now.judged:
            return Change.NOT_RECHECKED
        return None

    def _is_worse(self, was: Seen, now: Seen) -> bool:
        """A known fault that now fails in a way that nobody expects, as by a crash."""
        is_new_way = was.expected and not now.expected and not set(now.statuses) <= set(was.statuses)
        return is_new_way and self._before.kind == self._after.kind


def _is_within_one_op(finding: Row) -> bool:
    return all(step.startswith(f"{finding['op']}/") for step in finding["trigger"])


def _apart_from_ops(part: Part) -> tuple[str, Selection]:
    return part.profile, replace(part.selection, op=())
