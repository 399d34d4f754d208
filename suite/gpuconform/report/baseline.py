"""What a target does otherwise than its baseline. One run has the same steps on both, and compares each."""

import shlex
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace

from gpuconform.analysis.expectations import Expectations
from gpuconform.analysis.known import VARIES
from gpuconform.core.configuration import DEFAULT, Description
from gpuconform.core.errors import one_line
from gpuconform.core.finding import Signature
from gpuconform.core.sameness import GROWTH_ON_ONE_ADAPTER, OF_A_SHADER, is_regression, is_same
from gpuconform.core.status import Status
from gpuconform.report import terminal
from gpuconform.store.files import Row
from gpuconform.store.parts import Part
from gpuconform.store.reader import Reader
from gpuconform.store.sql import query

_BROKE, _PASSES = "BROKE", "passes now, though its fault is not shown to be fixed"
_OTHER_NUMBERS, _OTHERWISE = "fails with other numbers", "fails in another way"
_LOST, _GAINED = "no longer supported", "newly supported"
_CASES_SHOWN = 5

_STEP = ("toggle", "trial_id", "step", "case_id")
_COLUMNS = (*_STEP, "mode", "status", "signature", "finding_id", "wrong_elements", "expected")
_NOT_PASSING_ON_BOTH = f"""
    SELECT if(a.status IS NULL, NULL, a) AS before, if(b.status IS NULL, NULL, b) AS after
    FROM a FULL JOIN b USING ({", ".join(_STEP)})
    WHERE case_id IN (SELECT case_id FROM (FROM a UNION ALL FROM b) WHERE status <> 'pass')
    ORDER BY coalesce(a.mode, b.mode) <> 'cold', toggle <> 'default', {", ".join(_STEP)}
"""


@dataclass(frozen=True)
class Difference:
    broke: bool
    lines: list[str]
    uncompared: int
    """The cases that one side or both could not judge."""


@dataclass(frozen=True)
class _Side:
    """One step on one target."""

    row: Row

    @property
    def status(self) -> Status:
        return Status(self.row["status"])

    @property
    def failure(self) -> Signature | None:
        if not self.status.fails:
            return None
        stored = self.row["signature"]
        return Signature.from_json(stored) if stored else Signature("", self.status)

    def __str__(self) -> str:
        sizes = ", ".join(f"{size:g}" for size in self.failure.sizes) if self.failure else ""
        return (
            f"{self.status} by {sizes} in {self.row['wrong_elements']} element(s)" if sizes else self.status
        )


_Pair = tuple[_Side, _Side]


def between(
    reader: Reader,
    baseline: Part,
    part: Part,
    known: Expectations,
    found: Description,
    new_toggles: Collection[str],
) -> Difference:
    """`found` describes the baseline. Only what varies there may pass or fail by chance.

    `new_toggles` are those that the baseline lacks, if the default toggle ran too.
    """
    listed = (failure for failure in known.listed() if failure.covers(baseline.target, found))
    varying = {c for failure in listed for c, sizes in failure.cases.items() if sizes == VARIES}
    grouped: defaultdict[str, dict[str, _Pair]] = defaultdict(dict)
    by_case = _steps_by_case(reader, baseline, part)
    on_baseline = {before.failure for pairs in by_case.values() for before, _ in pairs}
    of_shaders = [failure for failure in on_baseline if failure and failure.kind in OF_A_SHADER]
    for case_id, pairs in filter(lambda item: item[1], by_case.items()):
        varies = case_id in varying or any(before.failure and before.failure.varies for before, _ in pairs)
        for before, after in pairs:
            if after.row["toggle"] in new_toggles and _is_not_of_its_toggle(after, of_shaders):
                continue
            if heading := _heading(before, after, is_one_kind=baseline.kind == part.kind, varies=varies):
                grouped[heading].setdefault(case_id, (before, after))
    broken, passing = grouped.pop(_BROKE, {}), grouped.pop(_PASSES, {})
    lines = list(_broken(reader, baseline, part, list(broken.values())))
    has = reader.findings(part)
    for finding_id, row in reader.findings(baseline).items():
        its = [pair for pair in passing.values() if pair[0].row["finding_id"] == finding_id]
        witness = known.faults[finding_id].witness if finding_id in known.faults else ()
        is_gone = part.finished and finding_id not in has
        if its and is_gone and (not witness or _now_passes(witness, by_case)):
            passing = {case_id: pair for case_id, pair in passing.items() if pair not in its}
            lines += [f"FIXED {row['kind']} {finding_id}: {one_line(row['reason'] or row['summary'], 200)}"]
            lines += _listed(its)
    for heading, cases in {_PASSES: passing, **grouped}.items():
        if others := [pair for case_id, pair in cases.items() if case_id not in broken]:
            lines += [f"{heading}: {len(others)} case(s)", *_listed(others)]
    is_compared = (any(a.status.is_judged and b.status.is_judged for a, b in ps) for ps in by_case.values())
    return Difference(bool(broken), lines, sum(not each for each in is_compared))


def _steps_by_case(reader: Reader, baseline: Part, part: Part) -> dict[str, list[_Pair]]:
    """The steps of each case that does not always pass, with the cold ones first."""
    a, b = (reader.scanner.results_of(p, reader.run(p.run_id), _COLUMNS) for p in (baseline, part))
    lined_up = [
        tuple(row and _Side(row) for row in pair.values())
        for pair in query(_NOT_PASSING_ON_BOTH, a=a, b=b).to_pylist()
    ]
    on_baseline = defaultdict(list)
    for side in (before for before, _ in lined_up if before):
        is_shared = side.failure and side.failure.kind in OF_A_SHADER
        on_baseline[None if is_shared else (side.row["case_id"], side.row["toggle"])].append(side)
    by_case: dict[str, list[_Pair]] = {(after or before).row["case_id"]: [] for before, after in lined_up}
    for before, after in lined_up:
        # The hunt pairs cases only where it suspects them, so another step of the baseline stands in.
        if after and after.failure and not before and baseline.finished:
            own = on_baseline[after.row["case_id"], after.row["toggle"]]
            alike = (s for s in (*own, *on_baseline[None]) if s.failure and is_same(s.failure, after.failure))
            before = next(alike, own[0] if own else _Side(after.row | {"status": Status.UNSUPPORTED}))
        if before and after:
            by_case[after.row["case_id"]].append((before, after))
    return by_case


def _is_not_of_its_toggle(side: _Side, of_shaders: Sequence[Signature]) -> bool:
    """A build that gains an option has its old faults under it too. The default toggle compares those."""
    failure = side.failure
    if failure is None:
        return False
    if failure.kind in OF_A_SHADER:
        return any(is_same(other, failure) for other in of_shaders)
    return not failure.needs and side.status not in (Status.STATE_DEPENDENT, Status.FLAKY)


def _heading(before: _Side, after: _Side, *, is_one_kind: bool, varies: bool) -> str | None:
    """Another kind of target is not bound to support the same ops, nor to fail alike."""
    was, now = before.failure, after.failure
    if not after.status.is_judged:
        if before.status is Status.PASS and is_one_kind:
            return _BROKE
        return _LOST if before.status.is_judged else None
    if not before.status.is_judged:
        return _BROKE if now else _GAINED
    if varies and _may_be_by_chance(was, now, is_listed=after.row["expected"]):
        return None
    if was is None or now is None:
        return _BROKE if now else _PASSES if was else None
    has_spread = after.row["wrong_elements"] > GROWTH_ON_ONE_ADAPTER * before.row["wrong_elements"]
    is_worse = is_regression(was, now, one_adapter=True) or (has_spread and now.kind not in OF_A_SHADER)
    if (is_worse and is_one_kind) or (after.status.kills_worker and not before.status.kills_worker):
        return _BROKE
    if before.status is not after.status or (now.kind in OF_A_SHADER and not is_same(was, now)):
        return _OTHERWISE
    return _OTHER_NUMBERS if is_one_kind and str(before) != str(after) else None


def _may_be_by_chance(was: Signature | None, now: Signature | None, *, is_listed: bool) -> bool:
    """A case that varies may pass, or have any numbers in the outputs that it gets wrong."""
    if not all(side is None or side.flaws for side in (was, now)):
        return False
    return not (was and now) or is_listed or is_same(replace(was, varies=True), now)


def _now_passes(witness: Sequence[str], by_case: dict[str, list[_Pair]]) -> bool:
    """True if the witness of a fault failed on the baseline, and passes now."""
    step = {"trial_id": " ; ".join(witness), "step": len(witness) - 1}
    last = (pair for pairs in by_case.values() for pair in pairs if step.items() <= pair[1].row.items())
    return any(before.failure and after.status is Status.PASS for before, after in last)


def _broken(reader: Reader, baseline: Part, part: Part, pairs: list[_Pair]) -> Iterator[str]:
    by_finding = defaultdict(list)
    for pair in pairs:
        by_finding[pair[1].row["finding_id"]].append(pair)
    for finding_id, its in by_finding.items():
        if finding_id in reader.findings(part):
            row: Row = reader.finding_in(part, finding_id) | {"case_ids": its}
            if all(before.failure for before, _ in its):
                # These cases fail on the baseline too, so only the comparison shows what broke.
                row["replay"] += f" --baseline {shlex.quote(baseline.target)}"
            headline, *details = terminal.describe_finding(row)
            yield from (f"{_BROKE} {headline}", *details)
        else:
            yield f"{_BROKE} {len(its)} case(s)"
        yield from _listed(its)


def _listed(pairs: list[_Pair]) -> Iterator[str]:
    for before, after in pairs[:_CASES_SHOWN]:
        where = after.row["mode" if after.row["toggle"] == DEFAULT else "toggle"]
        sides = (before, after) if before.status is after.status else (before.status, after.status)
        yield f"    {sides[0]} -> {sides[1]}: {one_line(after.row['case_id'])} ({where})"
    if len(pairs) > _CASES_SHOWN:
        yield f"    and {len(pairs) - _CASES_SHOWN} more"
