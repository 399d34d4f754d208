"""Says what became of each case and each finding between two parts."""

import functools
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from enum import StrEnum

from gpuconform.core.configuration import DEFAULT
from gpuconform.report.diff.checks import Change, Check, Checks, Seen
from gpuconform.store.files import Row
from gpuconform.store.merging import is_worse
from gpuconform.store.parts import Part
from gpuconform.store.reader import Reader


@dataclass(frozen=True)
class FindingChange:
    change: Change
    row: Row
    part: Part
    """The later of the two that has it."""
    note: str = ""


@dataclass(frozen=True)
class CaseChange:
    change: Change
    checks: list[Check]
    """Those that show it."""

    @property
    def cells(self) -> tuple[str, str, str, str, str]:
        """Its id, where it shows, what it gave before and after, and the message."""
        drifts = self.change is Change.DRIFTING
        first = max(self.checks, key=lambda check: check.after.error_ratio if drifts and check.after else 0)

        def gave(seen: Seen | None) -> str:
            if not seen:
                return "not run"
            return f"{seen.error_ratio:.0%} of bound" if drifts else seen.status

        places = dict.fromkeys(c.mode if c.toggle == DEFAULT else c.toggle for c in self.checks)
        message = first.after.message if first.after else ""
        return first.case_id, ", ".join(places), gave(first.before), gave(first.after), message


class _Recheck(StrEnum):
    """What the later part shows of a case of a finding that it lacks. A case takes the first that applies."""

    NOT_RUN = "not run again"
    FAILS = "still failing"
    UNSUPPORTED = "now unsupported"
    OTHER_FAULT = "failing only by another fault"
    NOT_DRAWN = "not drawn again"
    PASSES = "pass"


def is_listed(finding: Row, part: Part) -> bool:
    """A run that ignores the expectations still gives a listed fault its reason, and says how it differs."""
    ignores_them = not part.heeds_expectations or bool(part.model)
    return bool(finding["expected"] or (ignores_them and finding["reason"] and not finding["differs"]))


class Comparison:
    def __init__(self, reader: Reader, before: Part, after: Part) -> None:
        self._reader, self.before, self.after = reader, before, after
        self._had, self._has = reader.findings(before), reader.findings(after)
        self._checks = Checks(reader, before, after)

    @property
    def is_migration(self) -> bool:
        return self.before.kind != self.after.kind

    @property
    def spans_rules(self) -> bool:
        return self.before.rules != self.after.rules

    @property
    def is_partial(self) -> bool:
        return self.spans_rules or any(map(self._reader.gaps, (self.before, self.after)))

    @property
    def cases_in_common(self) -> int:
        return self._checks.survey.in_common

    @property
    def failing_alike(self) -> set[str]:
        """Most failing cases. They are only counted, since a closer look is slow."""
        return self._checks.survey.failing_alike

    @property
    def counts(self) -> Counter[Change]:
        """Of cases."""
        listed = Counter({change: len(cases) for change, cases in self.cases.items()})
        return listed + Counter({Change.STILL_FAILING: len(self.failing_alike)})

    @functools.cached_property
    def cases(self) -> dict[Change, list[CaseChange]]:
        """All but `failing_alike`, in the order of `Change`, and only the changes that some case has."""
        cases: dict[Change, list[CaseChange]] = {change: [] for change in Change}
        for checks in filter(None, self._checks.of(sorted(self._checks.survey.possibly_changed)).values()):
            change = min((check.change for check in checks), key=lambda change: change.value)
            showing = [check for check in checks if check.change is change]
            if change is Change.BROKE and all(map(self._is_reached_by_a_known_fault, showing)):
                change = Change.SPREAD
            cases[change].append(CaseChange(change, showing))
        return {change: sorted(found, key=_is_one_sided) for change, found in cases.items() if found}

    def _is_reached_by_a_known_fault(self, check: Check) -> bool:
        """Which cases a known collision spoils depends on the order, and so on the seed."""
        return _all_expected([check]) and check.case_id in self._cases_of_lasting_findings

    @functools.cached_property
    def _cases_of_lasting_findings(self) -> set[str]:
        return {case for id_ in self._had.keys() & self._has.keys() for case in self._has[id_]["case_ids"]}

    @functools.cached_property
    def _cases_of_later_findings(self) -> set[str]:
        return {case for row in self._has.values() for case in row["case_ids"]}

    @functools.cached_property
    def broken_cases(self) -> int:
        return sum(self._broke(case) for cases in self.cases.values() for case in cases)

    def _broke(self, case: CaseChange) -> bool:
        match case.change:
            case Change.UNSUPPORTED | Change.UNJUDGED:
                # Another provider is not bound to support the same ops.
                passed = any(check.before and not check.before.fails for check in case.checks)
                return not _all_expected(case.checks) or (passed and not self.is_migration)
            case Change.FIRST_FAILURE:
                had_its_chance = self.before.scope == self.after.scope and not self._reader.gaps(self.before)
                return had_its_chance and not _all_expected(case.checks)
        return case.change is Change.BROKE

    @functools.cached_property
    def findings(self) -> list[FindingChange]:
        """The news first. It reads no verdict while both parts have the same findings."""
        rows = self._had | self._has
        # One query for all their cases is much quicker than one for each finding.
        self._checks.of({c for id_ in self._had.keys() ^ self._has.keys() for c in rows[id_]["case_ids"]})
        return sorted(filter(None, map(self.fate_of, rows)), key=_news_first)

    @property
    def new_faults(self) -> list[FindingChange]:
        """The findings that no expectation lists and that are not shown to be fixed, however old they are."""
        still_open = (found for found in self.findings if found.change is not Change.FIXED)
        return [found for found in still_open if not is_listed(found.row, found.part)]

    def fate_of(self, finding_id: str) -> FindingChange | None:
        """Of a finding of either part. None if a finding of the later one has merely taken its place."""
        if finding_id not in self._has:
            return self._departure(self._had[finding_id])
        if finding_id not in self._had:
            return self._arrival(self._has[finding_id])
        had, has = self._had[finding_id], self._has[finding_id]
        if is_worse(has) and not is_worse(had):
            return FindingChange(Change.WORSE, has, self.after)
        return FindingChange(Change.STILL_FAILING, has, self.after)

    def _arrival(self, row: Row) -> FindingChange:
        checks = (check for of_case in self._checks.of(row["case_ids"]).values() for check in of_case)
        changes = {check.change for check in checks if _shows(check.after, row)}
        if changes & {Change.BROKE, Change.UNSUPPORTED}:
            return FindingChange(Change.BROKE, row, self.after)
        if changes & {Change.STILL_FAILING, Change.WORSE}:
            return FindingChange(Change.STILL_FAILING, row, self.after, "its cases failed before too")
        if self.spans_rules:
            return FindingChange(Change.INCOMPARABLE, row, self.after, "only the later run has it")
        return FindingChange(Change.FIRST_FAILURE, row, self.after, "its cases were not judged before")

    def _departure(self, row: Row) -> FindingChange | None:
        # `check` runs a model's nodes alone only while the model fails.
        models = {*self.before.selection.models, self.before.model}.intersection(row["case_ids"])
        checks = self._checks.of(models or row["case_ids"])
        cases = Counter(self._recheck(row, of_case) for of_case in checks.values())
        passing, others = cases[_Recheck.PASSES], (fate for fate in cases if fate is not _Recheck.PASSES)
        note = f"cases that pass: {passing} of {cases.total()}"
        note += "".join(f"; {fate}: {cases[fate]}" for fate in others)
        if cases[_Recheck.FAILS]:
            if not (cases[_Recheck.NOT_RUN] or self._cases_of_later_findings.isdisjoint(checks)):
                return None
            return FindingChange(Change.STILL_FAILING, row, self.before, note)
        if cases[_Recheck.UNSUPPORTED]:
            return FindingChange(Change.UNSUPPORTED, row, self.before, note)
        if not cases[_Recheck.NOT_RUN] and (passing or cases[_Recheck.OTHER_FAULT]):
            return FindingChange(Change.FIXED, row, self.before, note)
        if self.spans_rules:
            return FindingChange(Change.INCOMPARABLE, row, self.before, "only the earlier run has it")
        return FindingChange(Change.NOT_RECHECKED, row, self.before, note)

    def _recheck(self, row: Row, checks: list[Check]) -> _Recheck:
        found = {self._recheck_one(row, check) for check in checks if _shows(check.before, row)}
        if len(found) > 1:
            found.discard(_Recheck.NOT_DRAWN)
        return next((fate for fate in _Recheck if fate in found), _Recheck.NOT_RUN)

    def _recheck_one(self, row: Row, check: Check) -> _Recheck:
        was, now = check.before, check.after
        if check.change in (Change.FIXED, Change.SUPPORTED):
            return _Recheck.PASSES
        if check.change is Change.UNSUPPORTED:
            return _Recheck.UNSUPPORTED
        if not now and self._differs_only_in_seed:
            return _Recheck.NOT_DRAWN
        if not (was and now and now.fails):
            return _Recheck.NOT_RUN
        # A regression also strikes cases that have a fault of their own, and so does a collision.
        is_back_to_listed = (
            now.expected and not was.expected and check.case_id in self._cases_of_later_findings
        )
        outlives_it = check.case_id in self._cases_of_lasting_findings and self._checks.is_collision(row)
        if (is_back_to_listed or outlives_it) and not (self.is_migration or self.spans_rules):
            return _Recheck.OTHER_FAULT if self._checks.is_regression(now, was, check.op) else _Recheck.FAILS
        return _Recheck.FAILS

    @functools.cached_property
    def _differs_only_in_seed(self) -> bool:
        """If so, what the later part did not run is what its seed did not draw."""
        before, after = self.before, self.after
        is_alike = (before.kind, before.scope) == (after.kind, after.scope)
        return is_alike and before.seed != after.seed and not self.is_partial

    def caveats(self) -> Iterator[str]:
        for name, part in (("earlier", self.before), ("later", self.after)):
            if gaps := self._reader.gaps(part):
                yield f"The {name} run is not whole: {gaps}."
        if self.spans_rules:
            yield (
                "These runs were judged by different releases of gpuconform, with other oracles, bounds and "
                "finding ids. Only a change between right numbers and an error, a crash or a timeout can be "
                "told; any other difference is listed as not comparable."
            )
        if self.before.scope != self.after.scope:
            yield f"The runs select different cases: {self.before.scope}, against {self.after.scope}."
        if self.before.environment != self.after.environment:
            yield f"The environment differs: it was {self.before.environment}."


def _shows(seen: Seen | None, finding: Row) -> bool:
    return bool(seen and {*seen.statuses} & {*finding["statuses"]})


def _is_one_sided(case: CaseChange) -> bool:
    return not any(check.before and check.after for check in case.checks)


def _all_expected(checks: Iterable[Check]) -> bool:
    return all(check.after and check.after.expected for check in checks)


def _news_first(found: FindingChange) -> tuple[object, ...]:
    listed = is_listed(found.row, found.part)
    is_old_news = found.change is Change.STILL_FAILING and listed
    return is_old_news, found.change.value, listed, found.row["finding_id"]
