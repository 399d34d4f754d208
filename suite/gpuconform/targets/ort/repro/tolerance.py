"""One tolerance in place of a bound for each element, as most test harnesses want it."""

import numpy as np

from gpuconform.core.distance import distance
from gpuconform.core.evidence import Evidence
from gpuconform_cases.case import Array


def bounds_of(evidence: Evidence) -> list[Array]:
    """Of the victim's outputs, in their shapes, and wide enough for a subnormal to be flushed to zero."""
    bounds = []
    for expected, given in zip(evidence.expected, evidence.bounds, strict=True):
        bound = np.broadcast_to(given if np.shape(given) in ((), expected.shape) else 0.0, expected.shape)
        if expected.dtype.kind == "f":
            size = np.abs(expected)
            bound = np.maximum(bound, np.where(size < np.finfo(expected.dtype).tiny, size, 0))
        bounds.append(np.asarray(bound, np.float64))
    return bounds


def uniform(evidence: Evidence) -> list[float] | None:
    """The largest bound of each output, unless an element is left open or that would hide the fault."""
    largest = [float(bound.max(initial=0)) for bound in bounds_of(evidence)]
    # Rounded up, to two digits.
    tolerances = [float(f"{1.05 * bound:.2g}") for bound in largest]
    return tolerances if np.isfinite(tolerances).all() and shows_under(evidence, tolerances) else None


def shows_under(evidence: Evidence, tolerances: list[float]) -> bool:
    """Whether what the target gave, if anything, is still wrong."""
    return not evidence.actual or any(
        (got.dtype, got.shape) != (due.dtype, due.shape) or (distance(got, due) > tolerance).any()
        for got, due, tolerance in zip(evidence.actual, evidence.expected, tolerances, strict=False)
    )
