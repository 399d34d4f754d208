"""Lines up two parts' verdicts, and says how each check changed: one case in one mode under one toggle."""

import functools
from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import replace
from enum import Enum, auto
from typing import Any, NamedTuple

import pyarrow as pa

from gpuconform.core.configuration import DEFAULT
from gpuconform.core.finding import COLLISION, Signature
from gpuconform.core.sameness import is_regression
from gpuconform.core.status import Mode, Status
from gpuconform.store.files import Row
from gpuconform.store.parts import Part
from gpuconform.store.reader import Reader
from gpuconform.store.sql import FAILING_STATUSES, query

# An error drifts if it has grown by this share of its bound, and has reached that share.
DRIFT_GROWTH, DRIFT_LEVEL = 0.1, 0.5

_NO_RESULT = frozenset({Status.ERROR, Status.CRASH, Status.TIMEOUT})


class Change(Enum):
    """A case takes the first that any of its checks has."""

    BROKE = auto()
    SPREAD = auto()
    WORSE = auto()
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


class Seen(NamedTuple):
    """The verdicts of one check in one part."""

    status: str
    """A failure if there is one, and else a pass if there is one."""
    statuses: list[str]
    """Of the steps that do not pass."""
    signatures: list[str]
    """Of the steps that fail, as JSON. The first release stored none, so there each is only a status."""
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


class Check(NamedTuple):
    case_id: str
    op: str
    mode: str
    toggle: str
    before: Seen | None
    after: Seen | None
    change: Change


class Survey(NamedTuple):
    """The cases, sorted by a quick look at their verdicts. Most are in neither set, since they still pass."""

    possibly_changed: set[str]
    failing_alike: set[str]
    """They fail on both sides, with the same signatures in the same modes and toggles."""
    in_common: int
    """How many both parts ran in the same way, and at least one judged."""


# Trials that mix ops are a batch of their own, which another shard runs, so they count as a mode.
_BOTH = """
    WITH verdicts AS (
        SELECT * REPLACE (if(mixed, 'mixed', mode) AS mode),
            status = 'pass' AS passes, status IN $failing AS fails
        FROM (SELECT *, false AS is_later FROM a UNION ALL SELECT *, true FROM b)
        WHERE toggle NOT IN (SELECT unnest($skipped_toggles::TEXT[]))
    )
"""

_SURVEY = """
    , checks AS (
        SELECT case_id, bool_or(is_later) AS after, NOT bool_and(is_later) AS before,
            bool_or(fails) AS fails, bool_or(fails OR passes) AS is_judged,
            max(error_ratio) FILTER (is_later AND passes)
                >= greatest($level, max(error_ratio) FILTER (NOT is_later) + $growth) AS drifts
        FROM verdicts GROUP BY case_id, mode, toggle
    ), one_sided AS (
        SELECT case_id FROM verdicts WHERE NOT passes
        GROUP BY case_id, mode, toggle, status, signature, expected
        HAVING bool_and(is_later) OR NOT bool_or(is_later)
            OR (mode = 'cold' AND 2 * count(*) FILTER (is_later) <> count(*))
    )
    SELECT case_id, bool_or(fails), bool_or(before AND after AND is_judged),
        case_id IN (FROM one_sided) OR NOT (bool_or(before) AND bool_or(after)) OR bool_or(drifts) IS TRUE
    FROM checks GROUP BY 1
"""

_CHECKS = """
    SELECT is_later, case_id, op, mode, toggle,
        coalesce(min(status) FILTER (fails), min(status) FILTER (passes), max(status)),
        coalesce(list(status) FILTER (NOT passes), []),
        coalesce(list(coalesce(signature, status)) FILTER (fails), []),
        count(*) FILTER (passes), count(error_ratio) FILTER (passes), count(*) FILTER (passes OR fails),
        count(*), bool_and(expected), coalesce(max(error_ratio), 0),
        coalesce(min(message) FILTER (fails), max(message) FILTER (NOT passes), '')
    FROM verdicts WHERE case_id IN (FROM cases)
    GROUP BY 1, 2, 3, 4, 5
    WINDOW of_case AS (PARTITION BY case_id)
    -- One check is enough to say that a case without a failure was added, or is gone.
    QUALIFY bool_or(is_later) OVER of_case <> bool_and(is_later) OVER of_case
        OR bool_or(bool_or(fails)) OVER of_case
        OR row_number() OVER (of_case ORDER BY mode <> 'cold', toggle <> 'default', toggle, mode) = 1
    ORDER BY case_id, toggle <> 'default', toggle, mode <> 'cold', mode
"""

_PAIRED_FAILURES = "SELECT DISTINCT finding_id, op, signature FROM verdicts WHERE mode = 'paired' AND fails"

_Sides = list[Seen | None]
"""Of one check: the earlier part's verdicts, and the later's."""


class Checks:
    def __init__(self, reader: Reader, before: Part, after: Part) -> None:
        self._reader, self._before, self._after = reader, before, after
        self._of_case: dict[str, list[Check]] = {}

    @functools.cached_property
    def survey(self) -> Survey:
        rows = list(self._ask(_SURVEY, {"level": DRIFT_LEVEL, "growth": DRIFT_GROWTH}))
        return Survey(
            {case_id for case_id, _, _, differs in rows if differs},
            {case_id for case_id, fails, _, differs in rows if fails and not differs},
            sum(is_common for _, _, is_common, _ in rows),
        )

    def of(self, cases: Collection[str]) -> dict[str, list[Check]]:
        """For each case, the checks that changed or still fail."""
        if unread := [case_id for case_id in cases if case_id not in self._of_case]:
            lined_up: dict[str, dict[tuple[str, ...], _Sides]] = defaultdict(dict)
            rows = self._ask(_CHECKS, {}, cases=pa.table({"case_id": unread}))
            for is_later, case_id, op, mode, toggle, *seen in rows:
                lined_up[case_id].setdefault((op, mode, toggle), [None, None])[is_later] = Seen(*seen)
            for case_id in unread:
                self._of_case[case_id] = _drop_checks_fixed_cold([*self._checks(case_id, lined_up[case_id])])
        return {case_id: self._of_case[case_id] for case_id in cases}

    def is_regression(self, was: Seen, now: Seen, op: str) -> bool:
        """True if some step fails in another way than any did before, or is further off."""
        one_adapter = self._before.environment == self._after.environment
        earlier = [_signature(op, text) for text in set(was.signatures)]
        return any(
            all(is_regression(before, _signature(op, text), one_adapter=one_adapter) for before in earlier)
            for text in set(now.signatures) - set(was.signatures)
        )

    def is_collision(self, finding: Row) -> bool:
        """A finding has the kind of its smallest case: `mismatch`, if one graph collides with itself."""
        return finding["kind"] == COLLISION or finding["finding_id"] in self._findings_with_victims

    @functools.cached_property
    def _findings_with_victims(self) -> set[str]:
        failures = self._ask(_PAIRED_FAILURES, {})
        return {id_ for id_, op, stored in failures if stored and _signature(op, stored).kind == COLLISION}

    def _ask(self, sql: str, parameters: Row, **tables: pa.Table) -> Iterator[tuple[Any, ...]]:
        a, b = self._reader.verdicts(self._before), self._reader.verdicts(self._after)
        # Different kinds of target are compared under the toggles that both have.
        skipped = set() if self._before.kind == self._after.kind else _toggles(a) ^ _toggles(b)
        shared = {"failing": FAILING_STATUSES, "skipped_toggles": list(skipped)}
        found = query(_BOTH + sql, shared | parameters, a=a, b=b, **tables)
        return zip(*(column.to_pylist() for column in found.columns), strict=True)

    def _checks(self, case_id: str, lined_up: dict[tuple[str, ...], _Sides]) -> Iterator[Check]:
        is_on_both = all(any(sides[side] for sides in lined_up.values()) for side in (0, 1))
        same_rules = self._before.rules == self._after.rules
        for (op, mode, toggle), (was, now) in lined_up.items():
            if mode == Mode.PAIRED and not (was and now):
                # The hunt pairs cases only while they collide. Where it did not, the cold verdict stands in.
                cold = lined_up.get((op, Mode.COLD, toggle), [None, None])
                was = was or (cold[0] if case_id in self._not_paired[0] else None)
                now = now or (cold[1] if case_id in self._not_paired[1] else None)
            change = self._change(was, now, op, mode) if same_rules else _across_rules(was, now, mode)
            if not (change or is_on_both):
                change = (Change.GONE if was else Change.ADDED) if same_rules else Change.INCOMPARABLE
            if change:
                yield Check(case_id, op, mode, toggle, was, now, change)

    @functools.cached_property
    def _not_paired(self) -> tuple[set[str], set[str]]:
        """For each side, the victims of the other's collisions that its own hunt would have tried."""
        return self._hunted_by(self._before, self._after), self._hunted_by(self._after, self._before)

    def _hunted_by(self, part: Part, other: Part) -> set[str]:
        plans = {(side.profile, replace(side.selection, op=())) for side in (part, other)}
        if len(plans) > 1 or self._reader.gaps(part):
            return set()
        return {
            case_id
            for row in self._reader.findings(other).values()
            # Another choice of ops may leave out a poisoner that is of another op than its victim.
            if self.is_collision(row) and (part.scope == other.scope or _is_within_one_op(row))
            for case_id in row["case_ids"]
        }

    def _change(self, was: Seen | None, now: Seen | None, op: str, mode: str) -> Change | None:
        # Under another profile other cases went before this one, so its pass says nothing of its failure.
        same_history = mode == Mode.COLD or self._before.profile == self._after.profile
        if was and was.fails:
            if now and now.fails:
                return self._between_failures(was, now, op, mode)
            if now and now.status == Status.UNSUPPORTED:
                return Change.UNSUPPORTED
            return (
                Change.FIXED
                if now and same_history and self._passes_again(was, now)
                else Change.NOT_RECHECKED
            )
        if now and now.fails:
            had_its_chance = was and same_history and (was.passes or was.status == Status.UNSUPPORTED)
            return Change.BROKE if had_its_chance else Change.FIRST_FAILURE
        return _without_a_failure(was, now, mode) if was and now else None

    def _between_failures(self, was: Seen, now: Seen, op: str, mode: str) -> Change:
        if self._before.kind != self._after.kind or not self.is_regression(was, now, op):
            return Change.STILL_FAILING
        if not now.expected:
            return Change.BROKE
        # Expectations allow for chance and for rounding, so only a change of build is held to more.
        is_news = was.expected and mode == Mode.COLD and self._before.edition != self._after.edition
        return Change.WORSE if is_news else Change.STILL_FAILING

    def _passes_again(self, was: Seen, now: Seen) -> bool:
        """Fewer steps than before will do, unless the later run may have lost some."""
        is_damaged = any(f"/{self._after.run_id}/" in path for path in self._reader.damaged)
        return now.passes >= was.judged or (
            now.passes == now.steps and self._after.finished and not is_damaged
        )


def _toggles(verdicts: pa.Table) -> set[str]:
    return set(verdicts["toggle"].unique().to_pylist())


def _without_a_failure(was: Seen, now: Seen, mode: str) -> Change | None:
    if not was.passes:
        return Change.SUPPORTED if now.passes and was.status == Status.UNSUPPORTED else None
    # Only a cold check has the same steps in every run, so only there does the loss of one of them tell.
    if not now.passes or (mode == Mode.COLD and now.steps == was.steps and now.passes < was.passes):
        return Change.UNSUPPORTED if Status.UNSUPPORTED in now.statuses else Change.UNJUDGED
    return Change.DRIFTING if now.error_ratio >= max(DRIFT_LEVEL, was.error_ratio + DRIFT_GROWTH) else None


def _across_rules(was: Seen | None, now: Seen | None, mode: str) -> Change | None:
    """Between releases of gpuconform, oracles, bounds, trials and the meaning of a refusal may all differ.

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


def _drop_checks_fixed_cold(checks: list[Check]) -> list[Check]:
    """A case that fails cold fails in any trial that holds it, so its cold pass answers for those too."""
    fixed_cold = {
        status
        for check in checks
        if check.before and (check.change, check.mode, check.toggle) == (Change.FIXED, Mode.COLD, DEFAULT)
        for status in check.before.statuses
    }
    return [
        check
        for check in checks
        if not (
            check.change is Change.NOT_RECHECKED and check.before and fixed_cold >= {*check.before.statuses}
        )
    ]


@functools.lru_cache(maxsize=4096)
def _signature(op: str, stored: str) -> Signature:
    return Signature.from_json(stored) if stored.startswith("{") else Signature(op, stored)


def _is_within_one_op(finding: Row) -> bool:
    return all(step.startswith(f"{finding['op']}/") for step in (*finding["trigger"], *finding["case_ids"]))
