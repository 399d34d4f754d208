"""Groups failures by cause, and shrinks the simplest of each group."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence

from gpuconform.analysis import shrinking
from gpuconform.core.finding import WORSE, Assessment, Cause, Finding
from gpuconform.core.verdict import Result
from gpuconform.planning.modes import differences
from gpuconform_cases.case import Case


def by_cause(assessments: Iterable[Assessment]) -> dict[Cause, list[Assessment]]:
    grouped = defaultdict(list)
    for assessment in sorted(assessments, key=_new_and_simple_first):
        if assessment.cause:
            grouped[assessment.cause].append(assessment)
    return grouped


def of(
    members: Sequence[Assessment], run_last: shrinking.RunLast, is_clean: Callable[[Case], bool]
) -> Finding:
    """A case `is_clean` if a sound build passes it. Only such a case makes a report that anyone can check."""
    first = members[0]
    assert first.cause
    if first.cause.reason:
        # A known fault has its witness, so no time goes on a smaller case of it.
        smallest = shrinking.shrunk(first.result, run_last, lambda case: False)
    else:
        first = next((each for each in members if is_clean(each.result.case)), first)
        smallest = shrinking.shrunk(first.result, run_last, is_clean)
    assert first.cause
    assert first.symptom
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
