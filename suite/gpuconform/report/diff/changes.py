"""Says what became of each finding and each case between two parts."""

import functools
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass

from gpuconform.core.configuration import DEFAULT
from gpuconform.core.status import Mode
from gpuconform.report.diff.checks import Change, Check, Checks, cases_in_common
from gpuconform.store.files import Row
from gpuconform.store.parts import Part
from gpuconform.store.reader import Reader

_NOW_PASSES = {Change.FIXED, Change.SUPPORTED}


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
        first = max(self.checks, key=_ratio_after) if self.change is Change.DRIFTING else self.checks[0]
        places = [c.mode if c.toggle == DEFAULT else c.toggle for c in self.checks]
        before, after = (
            f"{seen.error_ratio:.0%} of bound"
            if seen and self.change is Change.DRIFTING
            else seen.status
            if seen
            else "not run"
            for seen in (first.before, first.after)
        )
        message = first.after.message if first.after else ""
        return first.case_id, ", ".join(dict.fromkeys(places)), before, after, message


def _is_one_sided(case: CaseChange) -> bool:
    return not any(check.before and check.after for check in case.checks)


def _ratio_after(check: Check) -> float:
    return check.after.error_ratio if check.after else 0


class Comparison:
    def __init__(self, reader: Reader, before: Part, after: Part) -> None:
        self._reader, self.before, self.after = reader, before, after
        self._had, self._has = reader.findings(before), reader.findings(after)
        self._checks = Checks(reader, before, after)
        self._every_check: list[Check] | None = None

    @property
    def is_migration(self) -> bool:
        return self.before.kind != self.after.kind

    @property
    def spans_rules(self) -> bool:
        return self.before.rules != self.after.rules

    @property
    def is_partial(self) -> bool:
        return self.spans_rules or any(map(self._reader.gaps, (self.before, self.after)))

    @functools.cached_property
    def cases_in_common(self) -> int:
        return cases_in_common(self._reader, self.before, self.after)

    @functools.cached_property
    def failing_alike(self) -> set[str]:
        """Most failing cases. They are still failing, and only counted, since a closer look is slow."""
        rows = self._had | self._has
        in_question = {case for id_ in self._had.keys() ^ self._has.keys() for case in rows[id_]["case_ids"]}
        return self._checks.failing_alike() - in_question

    @property
    def counts(self) -> Counter[Change]:
        """Of cases."""
        listed = Counter({change: len(cases) for change, cases in self.cases.items()})
        return listed + Counter({Change.STILL_FAILING: len(self.failing_alike)})

    @functools.cached_property
    def cases(self) -> dict[Change, list[CaseChange]]:
        """All but `failing_alike`, in the order of `Change`, and only the changes that some case has."""
        lasting = {c for id_ in self._had.keys() & self._has.keys() for c in self._has[id_]["case_ids"]}
        cases: dict[Change, list[CaseChange]] = {change: [] for change in Change}
        self._every_check = self._checks.of_note(self._checks.stirring() - self.failing_alike)
        for case_id, checks in _by_case(self._every_check).items():
            change = min((check.change for check in checks), key=lambda change: change.value)
            showing = [check for check in checks if check.change is change]
            # Which cases a known collision spoils depends on the order, and so on the seed.
            if change is Change.BROKE and case_id in lasting and _all_expected(showing):
                change = Change.SPREAD
            cases[change].append(CaseChange(change, showing))
        return {change: sorted(found, key=_is_one_sided) for change, found in cases.items() if found}

    @property
    def broken_cases(self) -> int:
        return sum(self._broke(case) for cases in self.cases.values() for case in cases)

    def _broke(self, case: CaseChange) -> bool:
        is_red = not _all_expected(case.checks)
        match case.change:
            case Change.UNSUPPORTED | Change.UNJUDGED:
                # Another provider is not bound to support the same ops.
                passed = any(check.before and not check.before.fails for check in case.checks)
                return is_red or (passed and not self.is_migration)
            case Change.FIRST_FAILURE:
                had_its_chance = self.before.scope == self.after.scope and not self._reader.gaps(self.before)
                return is_red and had_its_chance
        return case.change is Change.BROKE

    @functools.cached_property
    def findings(self) -> list[FindingChange]:
        """It reads no verdict while both parts have the same findings."""
        came = [row for id_, row in self._has.items() if id_ not in self._had]
        checks = self._checks_covering(came)
        found = [
            *(
                FindingChange(Change.STILL_FAILING, r, self.after)
                for i, r in self._has.items()
                if i in self._had
            ),
            *(self._arrival(row, checks) for row in came),
            *self.departures,
        ]
        return sorted(found, key=_news_first)

    @property
    def departures(self) -> list[FindingChange]:
        """Of `findings`, those that only the earlier part has."""
        return self._departures(self._had.keys())

    def is_clean_of(self, finding_id: str) -> bool:
        """Whether the later part shows that it does not have this finding of the earlier."""
        return any(found.change is Change.FIXED for found in self._departures([finding_id]))

    def _departures(self, among: Collection[str]) -> list[FindingChange]:
        went = [row for id_, row in self._had.items() if id_ in among and id_ not in self._has]
        checks = self._checks_covering(went)
        return list(filter(None, (self._departure(row, checks) for row in went)))

    def _checks_covering(self, findings: Iterable[Row]) -> dict[str, list[Check]]:
        if not (cases := {case for row in findings for case in row["case_ids"]}):
            return _by_case([])
        return _by_case(self._every_check or self._checks.of_note(cases))

    def _arrival(self, row: Row, checks: dict[str, list[Check]]) -> FindingChange:
        changes = {
            check.change
            for case in row["case_ids"]
            for check in checks[case]
            if check.after and set(check.after.statuses) & set(row["statuses"])
        }
        if changes & {Change.BROKE, Change.UNSUPPORTED}:
            return FindingChange(Change.BROKE, row, self.after)
        if Change.STILL_FAILING in changes:
            return FindingChange(Change.STILL_FAILING, row, self.after, "its cases failed before too")
        if self.spans_rules:
            return FindingChange(Change.INCOMPARABLE, row, self.after, "only the later run has it")
        return FindingChange(Change.FIRST_FAILURE, row, self.after, "its cases were not judged before")

    def _departure(self, row: Row, checks: dict[str, list[Check]]) -> FindingChange | None:
        """None if a finding of the later part has merely taken its place."""
        cases = [checks[case] for case in row["case_ids"]]
        # A collision's victim may have a fault of its own, which outlives the collision.
        can_tell = row["kind"] == "collision" and not (
            self.after.gaps or self.is_migration or self.spans_rules
        )
        telling = [case for case in cases if not (can_tell and _fails_only_as_when_cold(case))]
        showed = [
            [c for c in case if c.before and set(c.before.statuses) & set(row["statuses"])]
            for case in telling
        ]
        if self._differs_only_in_seed:
            showed = [again for case in showed if (again := [check for check in case if check.after])]
        fates = [{check.change for check in case} for case in showed]
        passing = sum(bool(fate) and fate <= _NOW_PASSES for fate in fates)
        aside = {"failing even cold": len(cases) - len(telling), "not drawn again": len(telling) - len(fates)}
        note = f"cases that pass: {passing} of {len(cases)}"
        note += "".join(f"; {why}: {count}" for why, count in aside.items() if count)
        if passing == len(fates) and (passing or len(telling) < len(cases)):
            return FindingChange(Change.FIXED, row, self.before, note)
        changes = set().union(*fates)
        if changes & {Change.BROKE, Change.STILL_FAILING}:
            taken_over = any(set(row["case_ids"]) & set(other["case_ids"]) for other in self._has.values())
            if taken_over and not passing:
                return None
            return FindingChange(Change.STILL_FAILING, row, self.before, f"{note}; others still fail")
        if self.spans_rules:
            return FindingChange(Change.INCOMPARABLE, row, self.before, "only the earlier run has it")
        change = Change.UNSUPPORTED if Change.UNSUPPORTED in changes else Change.NOT_RECHECKED
        return FindingChange(change, row, self.before, note)

    @property
    def _differs_only_in_seed(self) -> bool:
        """Then what the later part did not run is what its seed did not draw."""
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


def _news_first(found: FindingChange) -> tuple[object, ...]:
    return (
        found.change is Change.STILL_FAILING,
        found.change.value,
        found.row["expected"],
        found.row["finding_id"],
    )


def _fails_only_as_when_cold(case: list[Check]) -> bool:
    cold = {
        status
        for check in case
        if check.mode == Mode.COLD and check.change is Change.STILL_FAILING and check.after
        for status in check.after.statuses
    }
    return bool(cold) and all(check.after and set(check.after.statuses) <= cold for check in case)


def _all_expected(checks: Iterable[Check]) -> bool:
    return all(check.after and check.after.expected for check in checks)


def _by_case(checks: Iterable[Check]) -> dict[str, list[Check]]:
    grouped = defaultdict(list)
    for check in checks:
        grouped[check.case_id].append(check)
    return grouped
