"""Compares outputs with the oracle's, element by element."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from gpuconform.oracle.client import Truth
from gpuconform.status import Status
from gpuconform.targets.base import Outcome
from gpuconform_cases.case import Array

Bounds = Sequence[Array | float]
"""For each output, how far each element may be off. Infinity marks what the specifications leave open."""


@dataclass(frozen=True)
class Verdict:
    status: Status
    message: str = ""
    error: float | None = None
    """At the element that uses most of its bound."""
    bound: float | None = None
    wrong_elements: int = 0
    open_elements: int = 0
    """Elements that differ where WGSL leaves the result open: NaN, infinity and subnormals."""
    oracle: str = ""

    @property
    def error_ratio(self) -> float | None:
        if self.error is None or self.bound is None:
            return None
        return self.error / self.bound if self.bound else (float("inf") if self.error else 0.0)


def judge(outcome: Outcome, truth: Truth, *, must_reject: bool, wide_sums: bool) -> Verdict:
    if outcome.failure not in (None, Status.ERROR):
        return Verdict(outcome.failure or Status.ERROR, outcome.message)
    if must_reject:
        if outcome.outputs is None:
            return Verdict(Status.PASS, f"refused: {outcome.message}")
        return Verdict(Status.MISMATCH, "the model is invalid, yet it gave a result")
    answer = truth.answer
    if answer.outputs is None or (answer.refused and outcome.outputs is None):
        return Verdict(Status.ORACLE_SUSPECT, f"the oracle has no answer: {answer.problem}")
    if outcome.outputs is None:
        return Verdict(Status.ERROR, outcome.message)
    if not are_tensors(outcome.outputs):
        return Verdict(Status.ORACLE_SUSPECT, "an output is not a tensor")
    return replace(_against(outcome.outputs, answer.outputs, truth, wide_sums), oracle=answer.source)


def are_tensors(outputs: Sequence[object]) -> bool:
    return all(isinstance(output, np.ndarray | np.generic) for output in outputs)


def _against(actual: list[Array], expected: list[Array], truth: Truth, wide_sums: bool) -> Verdict:
    verdict = compare(actual, expected, [0.0] * len(expected))
    if verdict.status is Status.PASS and not verdict.open_elements:
        return verdict
    # Without an error the outputs differ in shape or type, which no bound excuses.
    if verdict.error is not None:
        bounds = truth.bounds(wide_sums)
        if isinstance(bounds, str):
            return Verdict(Status.ORACLE_SUSPECT, f"no error bound could be computed: {bounds}")
        verdict = compare(actual, expected, bounds)
    if verdict.status is Status.MISMATCH and _numpy_sides_with(actual, truth, wide_sums):
        message = f"numpy sides with the target against the oracle: {verdict.message}"
        return replace(verdict, status=Status.ORACLE_SUSPECT, message=message)
    return verdict


def _numpy_sides_with(actual: list[Array], truth: Truth, wide_sums: bool) -> bool:
    second = truth.second_opinion
    if second is None or truth.answer.outputs is None:
        return False
    alike = [y.shape for y in second] == [y.shape for y in truth.answer.outputs]
    bounds = truth.bounds(wide_sums, around_cpu=alike)
    return (
        compare(actual, second, [0.0] * len(second) if isinstance(bounds, str) else bounds).status
        is Status.PASS
    )


def compare(actual: Sequence[Array], expected: Sequence[Array], bounds: Bounds) -> Verdict:
    if len(actual) != len(expected):
        return Verdict(Status.MISMATCH, f"{len(actual)} outputs, expected {len(expected)}")
    for place, (got, wanted) in enumerate(zip(actual, expected, strict=True)):
        if (got.dtype, got.shape) != (wanted.dtype, wanted.shape):
            found, due = (f"{array.dtype}{list(array.shape)}" for array in (got, wanted))
            return Verdict(Status.MISMATCH, f"output {place} is {found}, expected {due}")
    with np.errstate(all="ignore"):
        each = [
            _compare_one(n, *triple) for n, triple in enumerate(zip(actual, expected, bounds, strict=True))
        ]
    severity = [Status.PASS, Status.ORACLE_SUSPECT, Status.MISMATCH]
    worst = max(each, key=lambda v: (severity.index(v.status), v.error_ratio or 0, v.open_elements))
    return replace(
        worst,
        wrong_elements=sum(verdict.wrong_elements for verdict in each),
        open_elements=sum(verdict.open_elements for verdict in each),
    )


def _compare_one(place: int, got: Array, wanted: Array, allowed: Array | float) -> Verdict:
    if got.tobytes() == wanted.tobytes() or not (error := distance(got, wanted).reshape(-1)).any():
        return Verdict(Status.PASS, error=0.0, bound=0.0)
    # A folder's own outputs may differ in shape from those that the bounds were computed around.
    fits = np.shape(allowed) in ((), wanted.shape)
    bound = np.broadcast_to(np.asarray(allowed if fits else 0.0, np.float64), wanted.shape).reshape(-1)
    is_open = np.isinf(bound) | _flushed(got, wanted).reshape(-1)
    judged_error = np.where(is_open, 0.0, error)
    wrong = judged_error > bound
    # Where the bound is zero every ratio is infinite, so the error itself ranks those.
    worst = int(np.argmax(np.where(judged_error > 0, judged_error / np.maximum(bound, 1e-150), 0.0)))
    verdict = Verdict(
        Status.MISMATCH if wrong.any() else Status.PASS,
        error=float(judged_error[worst]),
        bound=0.0 if is_open[worst] else float(bound[worst]),
        wrong_elements=int(wrong.sum()),
        open_elements=int((is_open & (error > 0)).sum()),
    )
    if wrong.any():
        index = [int(n) for n in np.unravel_index(worst, wanted.shape)]
        message = (
            f"output {place}{index} is {got.flat[worst]!s}, expected {wanted.flat[worst]!s}: error "
            f"{verdict.error:.3g} against a bound of {verdict.bound:.3g}; "
            f"{verdict.wrong_elements} of {error.size} elements are wrong"
        )
        return replace(verdict, message=message)
    if np.isinf(bound).all():
        return replace(verdict, status=Status.ORACLE_SUSPECT, message="WGSL leaves this result open")
    magnitude = np.where(is_open, 0.0, distance(np.zeros_like(wanted), wanted).reshape(-1))
    zeros_would_pass = magnitude.any() and (magnitude <= bound).all()
    if zeros_would_pass and judged_error.max() > magnitude.max() / 4:
        message = "rounding alone may swamp this result, so the difference cannot be judged"
        return replace(verdict, status=Status.ORACLE_SUSPECT, message=message)
    if verdict.open_elements:
        return replace(verdict, message=f"{verdict.open_elements} elements differ where WGSL leaves it open")
    return verdict


def distance(a: Array, b: Array) -> Array:
    """|a - b| in float64, zero only for equals. NaN equals NaN, and is infinitely far from the rest."""
    if a.dtype.kind in "iu":
        return (np.maximum(a, b).astype(np.uint64) - np.minimum(a, b).astype(np.uint64)).astype(np.float64)
    if a.dtype.kind in "OSU":
        return np.asarray(a != b, np.float64)
    a, b = a.astype(np.float64), b.astype(np.float64)
    with np.errstate(all="ignore"):
        gap = np.nan_to_num(np.abs(a - b), nan=np.inf, posinf=np.inf)
    return np.where((a == b) | (np.isnan(a) & np.isnan(b)), 0.0, gap)


def _flushed(got: Array, wanted: Array) -> Array:
    if wanted.dtype.kind != "f":
        return np.zeros(wanted.shape, bool)
    return np.asarray((got == 0) & (wanted != 0) & (np.abs(wanted) < np.finfo(wanted.dtype).tiny))
