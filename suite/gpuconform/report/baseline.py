"""What a target does otherwise than its baseline, in one run of both."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from gpuconform.core.configuration import DEFAULT
from gpuconform.core.errors import one_line
from gpuconform.core.status import Status
from gpuconform.report import terminal
from gpuconform.report.diff.changes import CaseChange, Comparison
from gpuconform.report.diff.checks import Change, Check, Seen
from gpuconform.store.files import Row
from gpuconform.store.parts import Part
from gpuconform.store.reader import Reader

_BROKE, _FIXED = "BROKE", "FIXED"
_OTHERWISE, _LOST, _GAINED = "fails in another way", "no longer supported", "newly supported"
_CASES_SHOWN = 5


@dataclass(frozen=True)
class Difference:
    broke: bool
    lines: list[str]


def between(reader: Reader, baseline: Part, part: Part) -> Difference:
    comparison = Comparison(reader, baseline, part)
    grouped = defaultdict(list)
    for case in (case for cases in comparison.cases.values() for case in cases):
        if heading := _heading(case, comparison.is_migration):
            grouped[heading].append(case)
    broke = _BROKE in grouped
    lines = [
        *_by_finding(reader, _BROKE, grouped.pop(_BROKE, []), part),
        *_by_finding(reader, _FIXED, grouped.pop(_FIXED, []), baseline),
    ]
    for heading, cases in grouped.items():
        lines += [f"{heading}: {len(cases)} case(s)", *_listed(cases)]
    return Difference(broke, lines)


def _heading(case: CaseChange, is_migration: bool) -> str | None:
    if case.change in (Change.BROKE, Change.SPREAD) or any(map(_is_fatal, case.checks)):
        return _BROKE
    if case.change is Change.STILL_FAILING:
        return _OTHERWISE if _differing(case) else None
    if case.change is Change.UNSUPPORTED:
        # Another runtime is not bound to support the same ops.
        passed = any(check.before and not check.before.fails for check in case.checks)
        return _BROKE if passed and not is_migration else _LOST
    others = {
        Change.FIXED: _FIXED,
        Change.SUPPORTED: _GAINED,
        Change.FIRST_FAILURE: "fails, and was not judged",
    }
    return others.get(case.change)


def _outcome(seen: Seen | None) -> str:
    return "+".join(sorted({*seen.statuses})) or seen.status if seen else "not run"


def _differing(case: CaseChange) -> list[Check]:
    return [c for c in case.checks if c.before and c.after and _outcome(c.before) != _outcome(c.after)]


def _is_fatal(check: Check) -> bool:
    """Whether it now takes the process with it, and did not before."""
    was, now = (
        seen and any(Status(s).kills_worker for s in seen.statuses) for seen in (check.before, check.after)
    )
    return bool(now and not was)


def _by_finding(reader: Reader, heading: str, cases: list[CaseChange], part: Part) -> Iterator[str]:
    """`part` is the side on which they fail."""
    for finding_id, row in reader.findings(part).items():
        if its := [case for case in cases if _explains(row, case, heading)]:
            cases = [case for case in cases if case not in its]
            whole = reader.finding_in(part, finding_id)
            first, *details = terminal.describe_finding(whole | {"case_ids": its})
            yield f"{heading} {first}"
            yield from details if heading == _BROKE else [f"  {one_line(row['summary'], 200)}"]
            yield from _listed(its)
    if cases:
        yield from (f"{heading} {len(cases)} case(s)", *_listed(cases))


def _explains(finding: Row, case: CaseChange, heading: str) -> bool:
    sides = (check.after if heading == _BROKE else check.before for check in case.checks)
    statuses = {status for seen in sides if seen for status in seen.statuses}
    return case.checks[0].case_id in finding["case_ids"] and bool(statuses & {*finding["statuses"]})


def _listed(cases: list[CaseChange]) -> Iterator[str]:
    for case in cases[:_CASES_SHOWN]:
        checks = _differing(case) or case.checks
        where = ", ".join(dict.fromkeys(c.mode if c.toggle == DEFAULT else c.toggle for c in checks))
        first = checks[0]
        yield f"    {_outcome(first.before)} -> {_outcome(first.after)}: {one_line(first.case_id)} ({where})"
    if len(cases) > _CASES_SHOWN:
        yield f"    and {len(cases) - _CASES_SHOWN} more"
