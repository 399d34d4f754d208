"""Compares outputs with the oracle's, element by element."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from gpuconform.core.distance import distance
from gpuconform.core.status import Status
from gpuconform.core.verdict import Flaw, Truth, Verdict
from gpuconform_cases.case import Array

Bounds = Sequence[Array | float]
"""For each output, how far each element may be off. Infinity marks what the specifications leave open."""


def are_tensors(outputs: Sequence[object]) -> bool:
    return all(isinstance(output, np.ndarray | np.generic) for output in outputs)


def held_to(actual: Sequence[Array], truth: Truth, second_opinion: Truth | None = None) -> Verdict:
    if truth.outputs is None:
        return Verdict(Status.ORACLE_SUSPECT, f"the oracle has no answer: {truth.problem}")
    verdict = compare(actual, truth.outputs, truth.bounds or [0.0] * len(truth.outputs))
    # Without an error the outputs differ in shape or type, which no bound excuses.
    if truth.bounds is None and verdict.error:
        return Verdict(Status.ORACLE_SUSPECT, f"no error bound could be computed: {truth.problem}")
    if verdict.flaws and second_opinion and held_to(actual, second_opinion).status is Status.PASS:
        message = f"numpy sides with the target against the oracle: {verdict.message}"
        return replace(verdict, status=Status.ORACLE_SUSPECT, message=message)
    return verdict


def compare(actual: Sequence[Array], expected: Sequence[Array], bounds: Bounds) -> Verdict:
    if len(actual) != len(expected):
        return Verdict(
            Status.MISMATCH, f"{len(actual)} outputs, expected {len(expected)}", flaws=((0, Flaw.SHAPE),)
        )
    for place, (got, wanted) in enumerate(zip(actual, expected, strict=True)):
        if (got.dtype, got.shape) != (wanted.dtype, wanted.shape):
            found, due = (f"{array.dtype}{list(array.shape)}" for array in (got, wanted))
            return Verdict(
                Status.MISMATCH, f"output {place} is {found}, expected {due}", flaws=((place, Flaw.SHAPE),)
            )
    with np.errstate(all="ignore"):
        each = [
            _compare_one(n, *triple) for n, triple in enumerate(zip(actual, expected, bounds, strict=True))
        ]
    severity = [Status.PASS, Status.ORACLE_SUSPECT, Status.MISMATCH]
    worst = max(each, key=lambda v: (severity.index(v.status), v.error_ratio or 0, v.open_elements))
    return replace(
        worst,
        wrong_elements=sum(verdict.wrong_elements for verdict in each),
        flaws=tuple(flaw for verdict in each for flaw in verdict.flaws),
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
        flaw = Flaw.FINITENESS if np.isinf(error[wrong]).any() else Flaw.VALUE
        return replace(verdict, message=message, flaws=((place, flaw),))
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


def _flushed(got: Array, wanted: Array) -> Array:
    if wanted.dtype.kind != "f":
        return np.zeros(wanted.shape, bool)
    return np.asarray((got == 0) & (wanted != 0) & (np.abs(wanted) < np.finfo(wanted.dtype).tiny))
