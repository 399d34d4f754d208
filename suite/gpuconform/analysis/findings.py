"""Groups failures by cause, and shrinks the simplest of each group."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from gpuconform.analysis import shrinking
from gpuconform.core.finding import WORSE, Assessment, Cause, Finding
from gpuconform.core.verdict import Result
from gpuconform.planning.modes import differences


def by_cause(assessments: Iterable[Assessment]) -> dict[Cause, list[Assessment]]:
    grouped = defaultdict(list)
    for assessment in sorted(assessments, key=_new_and_simple_first):
        if assessment.cause:
            grouped[assessment.cause].append(assessment)
    return grouped


def of(members: Sequence[Assessment], run_last: shrinking.RunLast) -> Finding:
    first = members[0]
    assert first.cause
    assert first.symptom
    # A known fault has its witness, so no time goes on a smaller case of it.
    smallest = shrinking.shrunk(first.result, run_last, cases_too=not first.cause.reason)
    return Finding(first.cause, first.symptom.signature, smallest, tuple(members), _parameter(smallest))


def _new_and_simple_first(assessment: Assessment) -> tuple[int, ...]:
    result = assessment.result
    case = result.case
    is_no_worse = not assessment.differs.startswith(WORSE)
    return (
        assessment.expected,
        is_no_worse,
        result.index,
        len(result.step.cases),
        len(case.changes),
        case.elements,
    )


def _parameter(victim: Result) -> str:
    others = [case for step in victim.steps for case in step.cases if case != victim.case]
    return ", ".join(differences(others[0], victim.case)) if len(others) == 1 else ""
