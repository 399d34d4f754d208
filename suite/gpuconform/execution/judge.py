"""From observations to a status. Each decision is a table, of which the first row that holds decides."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np

from gpuconform.core.observation import Ending, Observation
from gpuconform.core.signatures import gist_of_ending
from gpuconform.core.simulation import summary_of
from gpuconform.core.status import Status
from gpuconform.core.trace import Shader
from gpuconform.core.verdict import Truth, Verdict
from gpuconform.numerics.compare import are_tensors, compare, held_to

_Facts = TypeVar("_Facts")
_Table = Sequence[tuple[Callable[[_Facts], object], Callable[[_Facts], Verdict]]]


@dataclass(frozen=True)
class Answer:
    """One observation, beside what it should have been."""

    seen: Observation
    truth: Truth
    must_reject: bool = False

    @property
    def is_error(self) -> bool:
        return self.seen.failure is Status.ERROR


@dataclass(frozen=True)
class History:
    """An observation that came after other work, beside the same step from a cold cache."""

    own: Verdict
    cold: Verdict
    difference: str
    """How the two observations differ, if they do."""
    cold_variation: str = ""
    """How two cold runs differ, if a second was made and they do."""

    @property
    def is_right_when_cold(self) -> bool:
        # Where only the oracle's numbers are in doubt, the target can still be held to its own.
        return self.cold.status is Status.PASS or (not self.cold.status.is_judged and bool(self.cold.oracle))


def _as_it_ended(answer: Answer) -> Verdict:
    assert answer.seen.failure
    return Verdict(answer.seen.failure, answer.seen.full_message)


def _refused(answer: Answer) -> Verdict:
    return Verdict(Status.PASS, f"refused: {answer.seen.message}")


def _not_refused(answer: Answer) -> Verdict:
    return Verdict(Status.MISMATCH, "the model is invalid, yet it gave a result")


def _no_oracle(answer: Answer) -> Verdict:
    return Verdict(Status.ORACLE_SUSPECT, f"the oracle has no answer: {answer.truth.problem}")


def _not_tensors(answer: Answer) -> Verdict:
    return Verdict(Status.ORACLE_SUSPECT, "an output is not a tensor")


def _by_its_numbers(answer: Answer) -> Verdict:
    verdict = held_to(answer.seen.outputs or [], answer.truth)
    return replace(verdict, oracle=answer.truth.source)


def _with_its_hazards(answer: Answer) -> Verdict:
    verdict, hazards = _by_its_numbers(answer), summary_of(answer.seen.hazards)
    if verdict.status.fails:
        return replace(verdict, message=f"{verdict.message}; {hazards}")
    return replace(verdict, status=Status.HAZARD, message=hazards)


def _flaky(history: History) -> Verdict:
    return replace(
        history.own, status=Status.FLAKY, message=f"two cold runs differ: {history.cold_variation}"
    )


def _state_dependent(history: History) -> Verdict:
    own = history.own
    detail = own.message if own.status.fails else f"not bit for bit the same: {history.difference}"
    message = f"right when cold, but not after other work: {detail}"
    return replace(own, status=Status.STATE_DEPENDENT, message=message)


# fmt: off
AGAINST_THE_ORACLE: _Table[Answer] = (
    (lambda a: a.seen.failure and not a.is_error,                                  _as_it_ended),
    (lambda a: a.must_reject and a.seen.ending in (Ending.REFUSAL, Ending.LIMIT),  _refused),
    (lambda a: a.must_reject and a.is_error,                                       _as_it_ended),
    (lambda a: a.must_reject,                                                      _not_refused),
    (lambda a: a.truth.outputs is None,                                            _no_oracle),
    (lambda a: a.is_error and a.truth.refused,                                     _no_oracle),
    (lambda a: a.is_error,                                                         _as_it_ended),
    (lambda a: not are_tensors(a.seen.outputs or []),                              _not_tensors),
    (lambda a: a.seen.hazards,                                                     _with_its_hazards),
    (lambda a: True,                                                               _by_its_numbers),
)

AFTER_OTHER_WORK: _Table[History] = (
    (lambda h: not h.difference,                                                   lambda h: h.cold),
    (lambda h: h.own.status.kills_worker,                                          lambda h: h.own),
    (lambda h: not h.is_right_when_cold,                                           lambda h: h.own),
    (lambda h: h.cold_variation and h.own.status is Status.MISMATCH,               lambda h: h.own),
    (lambda h: h.cold_variation,                                                   _flaky),
    (lambda h: True,                                                               _state_dependent),
)
# fmt: on


def decide(table: _Table[_Facts], facts: _Facts) -> Verdict:
    return next(verdict(facts) for holds, verdict in table if holds(facts))


def difference(seen: Observation, cold: Observation, truth: Truth) -> str:
    """How two runs of one step differ, if they do anywhere that the result is specified."""
    if seen.outputs is None or cold.outputs is None:
        now, then = ending_of(seen), ending_of(cold)
        return "" if now == then else f"{now} in place of {then}"
    if not are_tensors(seen.outputs):
        return ""
    verdict = compare(seen.outputs, cold.outputs, [0.0] * len(cold.outputs))
    has_its_shapes = [y.shape for y in cold.outputs] == [y.shape for y in truth.outputs or []]
    if verdict.status is Status.MISMATCH and truth.bounds is not None and has_its_shapes:
        if seen.sums_in_any_order and not any(held_to(y, truth).flaws for y in (seen.outputs, cold.outputs)):
            return ""
        open_only = [np.where(np.isinf(bound), np.inf, 0.0) for bound in truth.bounds]
        verdict = compare(seen.outputs, cold.outputs, open_only)
    return verdict.message if verdict.status is Status.MISMATCH else ""


def ending_of(seen: Observation) -> str:
    """How a step ended, in words that are equal for two runs which end alike."""
    if seen.failure in (None, Status.UNSUPPORTED):
        return seen.failure or "a result"
    return f"{seen.ending.name.lower()} ({gist_of_ending(seen)})"


def clash(seen: Observation, cold: Observation) -> tuple[Shader, Shader] | None:
    """A shader that a step was handed and the one that it compiles when cold, if they share a key.

    Of several, the pair that differs most, since a shader may also differ in lines that it never uses.
    """
    due = {shader.key: shader for shader in cold.shaders if shader.key}
    pairs = [(s, due[s.key]) for s in seen.shaders if s.key in due and s.source != due[s.key].source]
    return max(pairs, key=_lines_apart, default=None)


def _lines_apart(pair: tuple[Shader, Shader]) -> int:
    first, second = (set(shader.source.splitlines()) for shader in pair)
    return len(first ^ second)
