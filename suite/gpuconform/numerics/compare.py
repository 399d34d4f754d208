"""Compares outputs with the oracle's, element by element."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from gpuconform.core.distance import distance
from gpuconform.core.status import Status
from gpuconform.core.verdict import Flaw, Truth, Verdict
from gpuconform.numerics.blocks import anywhere, blocks
from gpuconform_cases.case import Array

Bounds = Sequence[Array | float]
"""For each output, how far each element may be off. Infinity marks what the specifications leave open."""


def are_tensors(outputs: Sequence[object]) -> bool:
    return all(isinstance(output, np.ndarray | np.generic) for output in outputs)


def held_to(actual: Sequence[Array], truth: Truth, second_opinion: Truth | None = None) -> Verdict:
    if truth.outputs is None:
        return Verdict(Status.ORACLE_SUSPECT, f"the oracle has no answer: {truth.problem}")
    bounds: Bounds = truth.bounds or [0.0] * len(truth.outputs)
    actual = [truth.outputs[n] if n in truth.open_shapes else y for n, y in enumerate(actual)]
    verdict = compare(actual, truth.outputs, bounds)
    # Without an error the outputs differ in shape or type, which no bound excuses.
    if truth.bounds is None and verdict.error:
        return Verdict(Status.ORACLE_SUSPECT, f"no error bound could be computed: {truth.problem}")
    if verdict.flaws:
        if (other := second_opinion or truth.dissent) and held_to(actual, other).status is Status.PASS:
            message = f"numpy sides with the target against the CPU provider: {verdict.message}"
            return replace(verdict, status=Status.ORACLE_SUSPECT, message=message)
        return verdict
    filled = {
        n: _why_unjudged(y, bounds[n])
        for n, y in enumerate(truth.outputs)
        if y.size or n in truth.open_shapes
    }
    if unjudged := [f"output {place} {reason}" for place, reason in filled.items() if reason]:
        if len(unjudged) == len(filled):
            return replace(verdict, status=Status.UNJUDGED, message=unjudged[0])
        verdict = replace(verdict, message=f"{unjudged[0]}; the other outputs are right")
    if truth.dissent:
        message = f"the CPU provider sides with the target against numpy: {truth.dissent.problem}"
        return replace(verdict, status=Status.ORACLE_SUSPECT, message=message)
    return verdict


def _why_unjudged(wanted: Array, bound: Array | float) -> str:
    """It follows from the oracle alone, so that nothing a target does can bring it about."""
    if wanted.dtype.kind != "f" and not np.any(bound):
        return ""
    tiny = np.finfo(wanted.dtype).tiny if wanted.dtype.kind == "f" else 0
    widest = 1 if wanted.dtype.kind == "b" else np.inf

    def closed_magnitudes(values: Array, allowed: Array) -> Array:
        return np.where(allowed < widest, np.abs(values.astype(np.float64)), np.nan)

    if anywhere(
        lambda y, allowed: (closed_magnitudes(y, allowed) > allowed) & (abs(y) >= tiny), wanted, bound
    ):
        return ""
    if anywhere(lambda y, allowed: closed_magnitudes(y, allowed) > 0, wanted, bound):
        return "is swamped by rounding: zeros would be within its bounds"
    if anywhere(lambda y, allowed: closed_magnitudes(y, allowed) == 0, wanted, bound):
        return ""
    return "has no element that can be judged: each is NaN, or left open by WGSL or ONNX"


def compare(actual: Sequence[Array], expected: Sequence[Array], bounds: Bounds) -> Verdict:
    """A pass or a mismatch."""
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
    worst = max(each, key=lambda v: (bool(v.flaws), v.error_ratio or 0, v.open_elements))
    return replace(
        worst,
        wrong_elements=sum(verdict.wrong_elements for verdict in each),
        flaws=tuple(flaw for verdict in each for flaw in verdict.flaws),
        sizes=tuple(size for verdict in each for size in verdict.sizes),
        open_elements=sum(verdict.open_elements for verdict in each),
    )


def _compare_one(place: int, actual: Array, expected: Array, allowed: Array | float) -> Verdict:
    wrong_elements = open_elements = worst = 0
    worst_ratio = worst_error = worst_bound = size = 0.0
    for stretch, (got, wanted, bound) in blocks(actual, expected, allowed):
        if got.tobytes() == wanted.tobytes():
            continue
        error = distance(got, wanted)
        is_open = (error > 0) & (np.isinf(bound) | _past_the_range(got, wanted, bound))
        error[is_open] = 0.0
        wrong = error > bound
        wrong_elements += int(wrong.sum())
        open_elements += int(is_open.sum())
        size = max(size, float(error.max()))
        # Where the bound is zero every ratio is infinite, so the error itself ranks those.
        ratios = error / np.maximum(bound, 1e-150, dtype=np.float64)
        if ratios[n := int(np.argmax(ratios))] > worst_ratio:
            worst, worst_ratio = stretch.start + n, ratios[n]
            worst_error, worst_bound = float(error[n]), float(bound[n])
    verdict = Verdict(Status.PASS, "", worst_error, worst_bound, wrong_elements, open_elements)
    if wrong_elements:
        index = [int(n) for n in np.unravel_index(worst, expected.shape)]
        message = (
            f"output {place}{index} is {actual.flat[worst]!s}, expected {expected.flat[worst]!s}: error "
            f"{worst_error:.3g} against a bound of {worst_bound:.3g}; "
            f"{wrong_elements} of {expected.size} elements are wrong"
        )
        flaw, sizes = (Flaw.FINITENESS, ()) if np.isinf(size) else (Flaw.VALUE, (size,))
        return replace(verdict, status=Status.MISMATCH, message=message, flaws=((place, flaw),), sizes=sizes)
    if open_elements:
        return replace(verdict, message=f"{open_elements} elements differ where WGSL leaves it open")
    return verdict


def _past_the_range(got: Array, wanted: Array, bound: Array) -> Array:
    """A subnormal may be flushed, and a result within its bound of the largest number may overflow."""
    if wanted.dtype.kind != "f":
        return np.zeros(wanted.shape, bool)
    limits = np.finfo(wanted.dtype)
    flushed = (got == 0) & (np.abs(wanted) < limits.tiny)
    if not (infinite := np.isinf(got) | np.isinf(wanted)).any():
        return np.asarray(flushed)
    gap = distance(np.clip(got, limits.min, limits.max), np.clip(wanted, limits.min, limits.max))
    return np.asarray(flushed | (infinite & (gap < bound)))
