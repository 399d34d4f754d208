"""Makes a failure small enough to report, and keeps its signature while it does."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeVar

from gpuconform.core import signatures
from gpuconform.core.sameness import is_same
from gpuconform.core.status import Status
from gpuconform.core.trial import Step
from gpuconform.core.verdict import Result
from gpuconform_cases.case import Case

RunLast = Callable[[Sequence[Step], Case], Result | None]
"""Runs steps from a cold cache, and gives a case's result in the last."""
_Candidate = tuple[Sequence[Step], Case]
_Failure = TypeVar("_Failure")
_Smaller = TypeVar("_Smaller")

_CASES_TRIED = 12


def shrink(
    failure: _Failure,
    candidates: Callable[[_Failure], Iterable[_Smaller]],
    still_fails: Callable[[_Smaller], _Failure | None],
) -> _Failure:
    """Go on from the first smaller candidate that still fails, until none does.

    `still_fails` runs a candidate, and gives its failure only if that is the same failure.
    """
    while True:
        failures = (each for each in map(still_fails, candidates(failure)) if each is not None)
        if (smaller := next(failures, None)) is None:
            return failure
        failure = smaller


def shrunk(result: Result, run_last: RunLast, is_clean: Callable[[Case], bool] = lambda case: True) -> Result:
    """The same failure in the fewest steps and simplest cases. Each case that it moves to `is_clean`."""
    signature = signatures.of(result)
    if result.alone and is_same(signature, cold := signatures.of(result.alone)) and is_same(cold, signature):
        result = result.alone

    def candidates(failed: Result) -> Iterable[_Candidate]:
        return itertools.chain(_fewer_steps(failed), (c for c in _simpler_cases(failed) if is_clean(c[1])))

    def still_fails(candidate: _Candidate) -> Result | None:
        if (again := run_last(*candidate)) is None or again.status is not result.status:
            return None
        seen = signatures.of(again)
        # A listed case that is worse after other work must not shrink to its listed size.
        is_alike = is_same(seen, signature) if seen.sizes and again.case == result.case else True
        return again if is_alike and is_same(signature, seen, one_case=False) else None

    return shrink(result, candidates, still_fails)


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
    # Each simpler case that hangs would cost the whole step timeout.
    if result.status is Status.TIMEOUT:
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
