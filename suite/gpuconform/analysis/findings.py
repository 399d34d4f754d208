"""Groups failures by cause, and shrinks the simplest of each group."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from gpuconform.analysis import shrinking
from gpuconform.core.finding import Assessment, Finding
from gpuconform.core.verdict import Result
from gpuconform.planning.modes import differences


def group(assessments: Iterable[Assessment], run_last: shrinking.RunLast) -> Iterator[Finding]:
    by_cause = defaultdict(list)
    for assessment in sorted(assessments, key=_new_and_simple_first):
        if assessment.cause:
            by_cause[assessment.cause].append(assessment)
    for cause, members in by_cause.items():
        first = members[0]
        assert first.symptom
        # A known fault has its witness, so no time goes on a smaller case of it.
        smallest = shrinking.shrunk(first.result, run_last, cases_too=not first.expected)
        yield Finding(cause, first.symptom.signature, smallest, tuple(members), _parameter(smallest))


def _new_and_simple_first(assessment: Assessment) -> tuple[int, ...]:
    result = assessment.result
    case = result.case
    return assessment.expected, result.index, len(result.step.cases), len(case.changes), case.elements


def _parameter(victim: Result) -> str:
    others = [case for step in victim.steps for case in step.cases if case != victim.case]
    return ", ".join(differences(others[0], victim.case)) if len(others) == 1 else ""
