"""The words for each change, which the summary and the dashboard share."""

from gpuconform.report.diff.changes import Comparison
from gpuconform.report.diff.checks import Change

CASE_COLUMNS = ("Case", "Where", "Before", "After", "Message")

OF_FINDING = {
    Change.BROKE: "new",
    Change.WORSE: "worse",
    Change.STILL_FAILING: "still failing",
    Change.FIRST_FAILURE: "first seen",
    Change.UNSUPPORTED: "now unsupported",
    Change.NOT_RECHECKED: "not rechecked",
    Change.FIXED: "fixed",
    Change.INCOMPARABLE: "not comparable",
}

# In the order of a report: what calls for action comes first.
_OF_CASES = {
    Change.BROKE: "Regressions",
    Change.FIRST_FAILURE: "Failing, and not judged before",
    Change.UNSUPPORTED: "Newly unsupported",
    Change.UNJUDGED: "Passed, and no longer judged",
    Change.FIXED: "Fixes",
    Change.SUPPORTED: "Newly supported",
    Change.DRIFTING: "Drifting toward the bound",
    Change.NOT_RECHECKED: "Not rechecked",
    Change.INCOMPARABLE: "Not comparable",
    Change.SPREAD: "Newly reached by a known fault",
    Change.WORSE: "Known to fail, but further off or in another way",
    Change.GONE: "Gone",
    Change.STILL_FAILING: "Still failing",
    Change.ADDED: "Added",
}
_IN_A_MIGRATION = {
    Change.BROKE: "Breaks",
    Change.UNSUPPORTED: "No longer supported",
    Change.FIXED: "Starts working",
    Change.STILL_FAILING: "Fails on both",
}


def headings(comparison: Comparison) -> dict[Change, str]:
    """For each change that some case has."""
    words = _OF_CASES | (_IN_A_MIGRATION if comparison.is_migration else {})
    return {change: heading for change, heading in words.items() if change in comparison.counts}


def title(comparison: Comparison) -> str:
    before, after = comparison.before, comparison.after
    if comparison.is_migration:
        return f"Migrating from {before.name} to {after.name}"
    if before.name == after.name:
        return after.name
    if before.target == after.target:
        return f"{after.target}: {before.edition} → {after.edition}"
    return f"{before.name} → {after.name}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
