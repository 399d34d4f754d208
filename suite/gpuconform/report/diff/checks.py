"""Lines up two parts' verdicts. A check is one case in one mode under one toggle."""

import functools
from collections.abc import Collection
from dataclasses import dataclass, replace
from enum import Enum, auto

import pyarrow as pa
import pyarrow.compute as pc

from gpuconform.core.configuration import DEFAULT
from gpuconform.core.selection import Selection
from gpuconform.core.status import Mode, Status
from gpuconform.store.files import Row
from gpuconform.store.parts import Part
from gpuconform.store.reader import Reader
from gpuconform.store.sql import query

# An error drifts if it has grown by this share of its bound, and has reached that share.
DRIFT_GROWTH, DRIFT_LEVEL = 0.1, 0.5

_NO_RESULT = frozenset({Status.ERROR, Status.CRASH, Status.TIMEOUT})


class Change(Enum):
    """A case takes the first that any of its checks has."""

    BROKE = auto()
    SPREAD = auto()
    STILL_FAILING = auto()
    FIRST_FAILURE = auto()
    UNSUPPORTED = auto()
    UNJUDGED = auto()
    NOT_RECHECKED = auto()
    FIXED = auto()
    INCOMPARABLE = auto()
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
    signatures: list[str]
    """Of the steps that fail."""
    passes: int
    measured: int
    """The passes that come of numbers, and not of refusing an invalid model."""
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


# Whatever does not pass in such a case does so on both sides, in the same mode, toggle and way.
_FAILING_ALIKE = """
    SELECT case_id FROM (
        SELECT case_id, status, bool_or(is_later) AND NOT bool_and(is_later) AS is_on_both
        FROM (SELECT *, false AS is_later FROM a UNION ALL SELECT *, true FROM b)
        SEMI JOIN toggles USING (toggle)
        WHERE status <> 'pass'
        GROUP BY case_id, mode, mixed, toggle, status, signature, expected
    )
    GROUP BY 1 HAVING bool_and(is_on_both) AND bool_or(status NOT IN $unjudged)
"""

# Most cases pass on both sides, far from their bounds, or are unsupported on both. They need no closer look.
_STIRRING_CASES = """
    SELECT case_id FROM (
        SELECT case_id, toggle, status, 0 AS ratio, false AS is_later FROM a
        UNION ALL SELECT case_id, toggle, status, error_ratio, true FROM b
    ) SEMI JOIN toggles USING (toggle)
    GROUP BY 1
    HAVING bool_and(is_later) OR NOT bool_or(is_later) OR max(ratio) >= $level
        OR NOT (bool_and(status = 'pass') OR bool_and(status = 'unsupported'))
"""

# Trials that mix ops are a batch of their own, which another shard runs, so they count as a mode.
_CHECKS = """
    SELECT case_id, op, if(mixed, 'mixed', mode) AS mode, toggle, {
        status: coalesce(min(status) FILTER (rank = 0), min(status) FILTER (rank = 1), max(status)),
        statuses: coalesce(list(status) FILTER (rank <> 1), []),
        signatures: coalesce(list(DISTINCT coalesce(signature, status)) FILTER (rank = 0), []),
        passes: count(*) FILTER (status = 'pass'),
        measured: count(error_ratio) FILTER (status = 'pass'),
        judged: count(*) FILTER (rank < 2),
        steps: count(*),
        expected: bool_and(expected),
        error_ratio: coalesce(max(error_ratio), 0),
        message: coalesce(min(message) FILTER (rank = 0), max(message) FILTER (rank = 2), '')
    } AS seen
    FROM (
        SELECT *, CASE WHEN status = 'pass' THEN 1 WHEN status IN $unjudged THEN 2 ELSE 0 END AS rank
        FROM results SEMI JOIN toggles USING (toggle)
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
"""

_OF_NOTE = """
    FROM lined_up
    WHERE before.passes < before.steps OR after.passes < after.steps OR NOT (ran_before AND ran_after)
        OR after.error_ratio >= greatest($level, before.error_ratio + $growth)
    ORDER BY case_id, toggle <> 'default', toggle, mode
"""

_IN_COMMON = """
    SELECT count(DISTINCT case_id) AS cases FROM (
        SELECT case_id FROM (SELECT *, false AS is_later FROM a UNION ALL SELECT *, true FROM b)
        GROUP BY case_id, mode, toggle
        HAVING bool_or(is_later) AND NOT bool_and(is_later) AND bool_or(status NOT IN $unjudged)
    )
"""

_UNJUDGED = {"unjudged": [status.value for status in Status if not status.is_judged]}


def cases_in_common(reader: Reader, before: Part, after: Part) -> int:
    """Those that both parts ran in the same way, and at least one judged."""
    found = query(_IN_COMMON, _UNJUDGED, a=reader.verdicts(before), b=reader.verdicts(after))
    return int(found["cases"][0].as_py())


@dataclass(frozen=True)
class Checks:
    _reader: Reader
    _before: Part
    _after: Part

    def failing_alike(self) -> set[str]:
        """The cases that fail just as they did."""
        found = query(_FAILING_ALIKE, _UNJUDGED, toggles=self._toggles, **self._sides)
        return set(found["case_id"].to_pylist())

    def stirring(self) -> set[str]:
        """The cases that may have a check of note."""
        found = query(_STIRRING_CASES, {"level": DRIFT_LEVEL}, toggles=self._toggles, **self._sides)
        return set(found["case_id"].to_pylist())

    def of_note(self, cases: Collection[str]) -> list[Check]:
        """Those of these cases that do not pass on both sides as they did."""
        drift = {"level": DRIFT_LEVEL, "growth": DRIFT_GROWTH}
        rows = query(_OF_NOTE, drift, lined_up=self._lined_up(cases)).to_pylist()
        checks = list(filter(None, map(self._check, rows)))
        return (
            _less_echoes_of_cold_fixes(checks) if self._planned_alike(self._after, self._before) else checks
        )

    @property
    def _sides(self) -> dict[str, pa.Table]:
        return {"a": self._reader.verdicts(self._before), "b": self._reader.verdicts(self._after)}

    @functools.cached_property
    def _toggles(self) -> pa.Table:
        """Different kinds of target are compared under the toggles that both have."""
        a, b = (set(side["toggle"].unique().to_pylist()) for side in self._sides.values())
        toggles = a | b if self._before.kind == self._after.kind else a & b
        return pa.table({"toggle": pa.array(toggles, pa.string())})

    def _lined_up(self, cases: Collection[str]) -> pa.Table:
        before, after = self._before, self._after
        among = pa.array(cases, pa.string())
        return query(
            _LINED_UP, a=self._checks_of(before, after, among), b=self._checks_of(after, before, among)
        )

    def _check(self, row: Row) -> Check | None:
        was, now = (Seen(**row[side]) if row[side] else None for side in ("before", "after"))
        same_rules = self._before.rules == self._after.rules
        change = (self._change if same_rules else _across_rules)(was, now, row["mode"])
        if change is None and not (row["ran_before"] and row["ran_after"]):
            change = (Change.GONE if was else Change.ADDED) if same_rules else Change.INCOMPARABLE
        return change and Check(row["case_id"], row["op"], row["mode"], row["toggle"], was, now, change)

    def _checks_of(self, part: Part, other: Part, cases: pa.Array) -> pa.Table:
        verdicts = self._reader.verdicts(part)
        results = verdicts.filter(pc.is_in(verdicts["case_id"], cases))
        checks = query(_CHECKS, _UNJUDGED, results=results, toggles=self._toggles)
        if not self._planned_alike(part, other):
            return checks
        colliding = [
            case
            for row in self._reader.findings(other).values()
            # Another choice of ops may leave out a poisoner that is of another op than its victim.
            if row["kind"] == "collision" and (part.scope == other.scope or _is_within_one_op(row))
            for case in row["case_ids"]
        ]
        return query(_WITH_STAND_INS, {"colliding": colliding}, checks=checks) if colliding else checks

    def _planned_alike(self, part: Part, other: Part) -> bool:
        """Whether it is whole, and treats each of its ops as the other does."""
        return not self._reader.gaps(part) and _apart_from_ops(part) == _apart_from_ops(other)

    def _ran_out(self, part: Part) -> bool:
        """Whether a check that it has at all has every step that was planned."""
        return part.finished and not any(f"/{part.run_id}/" in path for path in self._reader.damaged)

    def _change(self, was: Seen | None, now: Seen | None, mode: str) -> Change | None:
        # Under another profile other cases went before this one, so its pass says nothing of its failure.
        same_history = mode == Mode.COLD or self._before.profile == self._after.profile
        if now and now.fails:
            if was and was.fails:
                return Change.BROKE if self._is_worse(was, now) else Change.STILL_FAILING
            comparable = was and same_history and (was.passes or was.status == Status.UNSUPPORTED)
            return Change.BROKE if comparable else Change.FIRST_FAILURE
        if was and now and _stopped_passing(was, now, mode):
            return Change.UNSUPPORTED if Status.UNSUPPORTED in now.statuses else Change.UNJUDGED
        if was and now and was.fails and now.status == Status.UNSUPPORTED:
            return Change.UNSUPPORTED
        if was and was.fails:
            reran = now and (
                now.passes >= was.judged or (now.passes == now.steps and self._ran_out(self._after))
            )
            return Change.FIXED if reran and same_history else Change.NOT_RECHECKED
        if was and now and now.passes:
            if was.status == Status.UNSUPPORTED:
                return Change.SUPPORTED
            if was.passes and now.error_ratio >= max(DRIFT_LEVEL, was.error_ratio + DRIFT_GROWTH):
                return Change.DRIFTING
        return None

    def _is_worse(self, was: Seen, now: Seen) -> bool:
        """A known fault that now fails in a way that nobody expects, as by a crash."""
        is_new_way = was.expected and not now.expected and not set(now.signatures) <= set(was.signatures)
        return is_new_way and self._before.kind == self._after.kind


def _stopped_passing(was: Seen, now: Seen, mode: str) -> bool:
    """Only a cold check has the same steps in every run, so only there does the loss of one of them tell."""
    if was.fails or not was.passes:
        return False
    return not now.passes or (mode == Mode.COLD and now.steps == was.steps and now.passes < was.passes)


def _across_rules(was: Seen | None, now: Seen | None, mode: str) -> Change | None:
    """Oracles, bounds, trials and the meaning of a refusal may all differ.

    What holds under any rules is whether a valid model gave right numbers from a cold cache, or none at all.
    """
    if not (was and now):
        return Change.INCOMPARABLE if any(seen and seen.fails for seen in (was, now)) else None
    if was.fails and now.fails:
        return Change.STILL_FAILING
    if mode == Mode.COLD and was.measured == was.steps and _NO_RESULT.intersection(now.statuses):
        return Change.BROKE
    if mode == Mode.COLD and now.measured == now.steps and _NO_RESULT.issuperset(was.statuses) and was.fails:
        return Change.FIXED
    return None if was.status == now.status else Change.INCOMPARABLE


def _less_echoes_of_cold_fixes(checks: list[Check]) -> list[Check]:
    """A case that fails cold fails in any trial that holds it, so its cold pass answers for those."""
    fixed = {
        check.case_id: set(check.before.statuses)
        for check in checks
        if check.before and (check.change, check.mode, check.toggle) == (Change.FIXED, Mode.COLD, DEFAULT)
    }
    return [
        check
        for check in checks
        if check.after
        or not (check.before and set() < set(check.before.statuses) <= fixed.get(check.case_id, set()))
    ]


def _is_within_one_op(finding: Row) -> bool:
    return all(step.startswith(f"{finding['op']}/") for step in (*finding["trigger"], *finding["case_ids"]))


def _apart_from_ops(part: Part) -> tuple[str, Selection]:
    return part.profile, replace(part.selection, op=())
