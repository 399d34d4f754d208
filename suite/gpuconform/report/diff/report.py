"""Compares two runs as wholes."""

from dataclasses import dataclass

from gpuconform.core.errors import BadInput
from gpuconform.report.diff import pairing
from gpuconform.report.diff.changes import Comparison
from gpuconform.report.diff.wording import counted, title
from gpuconform.store.parts import Part
from gpuconform.store.reader import Reader


@dataclass(frozen=True)
class Diff:
    comparisons: list[Comparison]
    """Those in which something broke come first."""
    left_out: list[str]
    """A sentence for each part that could not be compared."""

    @property
    def broken_cases(self) -> int:
        return sum(comparison.broken_cases for comparison in self.comparisons)

    @property
    def headline(self) -> str:
        if self.broken_cases:
            return f"{counted(self.broken_cases, 'case')} broke"
        words = "Nothing broke among what could be compared" if self._is_partial else "Nothing broke"
        if new := {found.row["finding_id"] for each in self.comparisons for found in each.new_faults}:
            return f"{words}, but {counted(len(new), 'new fault')} {'is' if len(new) == 1 else 'are'} open"
        return words

    @property
    def is_all_well(self) -> bool:
        return not (
            self.broken_cases or self._is_partial or any(each.new_faults for each in self.comparisons)
        )

    @property
    def _is_partial(self) -> bool:
        return bool(self.left_out) or any(
            each.is_partial or each.before.scope != each.after.scope for each in self.comparisons
        )


def _require_whole(reader: Reader, later: list[Part]) -> None:
    for part in later:
        if gaps := reader.gaps(part):
            hint = " Name a target that is whole, as in RUN:TARGET." if len(later) > 1 else ""
            raise BadInput(f"the later run, {part.run_id}, is not whole on {part.target}: {gaps}.{hint}")


def _why_nothing_is_in_common(later: Part) -> str:
    if later.selection.affected and not later.counts.total():
        return "every case traces as it does on the baseline, so none ran"
    return "the runs have no judged case in common"


def compare_runs(reader: Reader, before: list[Part], after: list[Part]) -> Diff:
    """It refuses whatever would let "Nothing broke" mislead."""
    _require_whole(reader, after)
    paired = pairing.pair(before, after)
    if same := [a for a, b in paired.pairs if a is b]:
        raise BadInput(f"both sides are {same[0].target} in run {same[0].run_id}; name two runs")
    every = [Comparison(reader, a, b) for a, b in paired.pairs]
    left_out = pairing.unpaired(paired)
    left_out += [f"{title(c)}: {_why_nothing_is_in_common(c.after)}." for c in every if not c.cases_in_common]
    if not (useful := [c for c in every if c.cases_in_common]):
        hint = [] if every else ["Name one target on each side, as in RUN:TARGET."]
        unread = [f"{path} is unreadable." for path in reader.damaged]
        raise BadInput(" ".join(["nothing can be compared.", *left_out, *hint, *unread]))
    return Diff(sorted(useful, key=lambda comparison: not comparison.broken_cases), left_out)
