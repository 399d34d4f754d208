"""Finds which of a case's changes a failure needs.

It only resets parameters to the base point. Trying other values would walk from a new fault into an old one.
"""

from collections.abc import Callable, Iterator

from gpuconform.core import signatures
from gpuconform.core.finding import Trigger
from gpuconform.core.sameness import is_same
from gpuconform.core.trial import Step
from gpuconform.core.verdict import Result
from gpuconform_cases.case import Case

RunAlone = Callable[[Step], Result]


def of(failed: Result, run_alone: RunAlone) -> Iterator[Trigger]:
    """One for each fault in a cold result: if it still fails with a trigger reset, there is another."""
    current: Result | None = failed
    while current and (current.status.fails or current.status is failed.status):
        least = minimal(current, run_alone)
        yield Trigger(least.case.id, signatures.of(least))
        cured = _without(current.case, list(least.case.changes))
        current = run_alone(current.step.only(cured)) if cured else None


def minimal(failed: Result, run_alone: RunAlone) -> Result:
    """The same failure, with every change reset that it can do without."""
    while True:
        signature, changes = signatures.of(failed), failed.case.changes.keys()
        # A case with one change is a declared one, and has mostly run already.
        all_but_one = [changes - {name} for name in changes if len(changes) > 2]
        resets = filter(None, map(failed.case.reset, [*all_but_one, *([name] for name in changes)]))
        tried = (run_alone(failed.step.only(case)) for case in resets)
        alike = (r for r in tried if is_same(signatures.of(r), signature, one_case=False))
        if (fewer := next(alike, None)) is None:
            return failed
        failed = fewer


def _without(case: Case, changes: list[str]) -> Case | None:
    """All of them reset, or any one if that makes no valid model."""
    choices = [changes, *([name] for name in changes)] if changes else []
    return next(filter(None, map(case.reset, choices)), None)
