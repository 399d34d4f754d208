"""Makes a failure small enough to report, and keeps its signature while it does."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence

from gpuconform.analysis import signatures
from gpuconform.core.trial import Step
from gpuconform.core.verdict import Result
from gpuconform_cases.case import Case

RunLast = Callable[[Sequence[Step], Case], Result | None]
"""Runs steps from a cold cache, and gives a case's result in the last."""
_Candidate = tuple[Sequence[Step], Case]

_CASES_TRIED = 12


def shrunk(result: Result, run_last: RunLast, *, cases_too: bool = True) -> Result:
    """Take the first candidate that fails in the same way, until none does."""
    signature = signatures.of(result)
    if result.alone and signatures.of(result.alone) == signature:
        result = result.alone
    while True:
        candidates = itertools.chain(_fewer_steps(result), _simpler_cases(result) if cases_too else ())
        tried = filter(None, itertools.starmap(run_last, candidates))
        alike = (r for r in tried if r.status is result.status and signatures.of(r) == signature)
        if (smaller := next(alike, None)) is None:
            return result
        result = smaller


def _fewer_steps(result: Result) -> Iterator[_Candidate]:
    """Down to the step that poisons the victim, each as plain as can be."""
    (*history, victim), case = result.steps, result.case
    if len(victim.cases) > 1:
        yield from (([Step.of(other), Step.of(case)], case) for other in victim.cases if other != case)
    if victim.captured and (own := [step for step in history if step.slot == victim.slot]) != history:
        yield [*own, victim], case
    yield from (([*fewer, victim], case) for fewer in _parts_of(history))
    if len(history) <= 1 and not victim.captured and all(len(step.cases) == 1 for step in result.steps):
        plain = tuple(Step.of(step.case) for step in result.steps)
        if plain != result.steps:
            yield plain, case


def _simpler_cases(result: Result) -> Iterator[_Candidate]:
    (*history, victim), case = result.steps, result.case
    if len(history) > 1 or victim.captured or any(len(step.cases) > 1 for step in result.steps):
        return
    tries = _CASES_TRIED // 3 if history else _CASES_TRIED
    for poison in history:
        yield from (([poison.only(c), victim], case) for c in itertools.islice(poison.case.simpler(), tries))
    yield from (([*history, victim.only(c)], c) for c in itertools.islice(case.simpler(), tries))


def _parts_of(history: list[Step]) -> Iterable[list[Step]]:
    """Each half, then all but each quarter."""
    if len(history) > 1:
        half, quarter = len(history) // 2, -(-len(history) // 4)
        yield from (history[:half], history[half:])
        yield from (history[:start] + history[start + quarter :] for start in range(0, len(history), quarter))
