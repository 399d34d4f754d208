"""How far a model's outputs are from the oracle's, in the terms of someone who uses them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gpuconform.core.distance import distance
from gpuconform_cases.case import Array

VISIBLE = {"float32": 1e-4, "float16": 4e-3}
"""By a model's narrowest float: the part of an element by which it may be off before that needs a reason."""
ALIKE = 4
"""Two runs that round in other places end up about as far from the oracle, within this factor."""

# An element that is right and this large is a mask, which must not set the scale for the others.
_MASK = 1e4
_SAMPLE = 1 << 16


@dataclass(frozen=True)
class Gap:
    output: int = 0
    share: float = 0.0
    """Of the output's norm or of its largest element, whichever is more. Of integers, how many differ."""
    largest: float = 0.0
    cosine: float | None = None
    rows: int = 0
    """Along the last axis."""
    argmax_changes: int = 0
    shapes: tuple[tuple[int, ...], tuple[int, ...]] | None = None
    """As it is and as it is due, if they differ."""


def visible_bounds(due: Array, level: float) -> Array:
    """Each element's own size counts, and so does the size that most stay below. Only a NaN is left open."""
    if due.dtype.kind != "f":
        return np.zeros(())
    size = np.abs(due, dtype=np.float32)
    sample = size.reshape(-1)[:: size.size // _SAMPLE | 1]
    counted = sample[(sample > 0) & np.isfinite(sample)]
    unmasked = counted[counted < _MASK]
    usual = np.quantile(unmasked if unmasked.size else counted, 0.9) if counted.size else np.float32(0)
    bounds = np.float32(level) * (size + usual)
    return np.asarray(np.nan_to_num(bounds, nan=np.inf, posinf=0.0))


def is_visible(got: Array, due: Array, level: float) -> bool:
    if got.shape != due.shape:
        return True
    if np.array_equal(got, due):
        return False
    return bool((distance(got, due) > np.nan_to_num(visible_bounds(due, level), posinf=0.0)).any())


def widest(actual: Sequence[Array], expected: Sequence[Array]) -> Gap:
    gaps = (gap_of(got, due, place) for place, (got, due) in enumerate(zip(actual, expected, strict=False)))
    return max(gaps, key=lambda gap: gap.share, default=Gap())


def gap_of(got: Array, due: Array, place: int = 0) -> Gap:
    if got.shape != due.shape:
        return Gap(place, np.inf, np.inf, shapes=(got.shape, due.shape))
    error = distance(got, due)
    if not (largest := float(error.max(initial=0))):
        return Gap(place)
    if due.dtype.kind != "f":
        return Gap(place, np.count_nonzero(error) / error.size, largest)
    if np.isinf(largest):
        return Gap(place, np.inf, np.inf)
    counts = (error > 0) | (np.abs(due) < _MASK)
    a, b = got[counts].astype(np.float64), due[counts].astype(np.float64)
    norm, tiny = float(np.linalg.norm(b)), float(np.finfo(np.float32).tiny)
    share = max(float(np.linalg.norm(error)) / max(norm, tiny), largest / max(float(np.abs(b).max()), tiny))
    cosine = float(a @ b) / max(float(np.linalg.norm(a)) * norm, tiny**2)
    if not due.ndim or due.shape[-1] == 1:
        return Gap(place, share, largest, cosine)
    changed = got.argmax(-1) != due.argmax(-1)
    return Gap(place, share, largest, cosine, changed.size, int(np.count_nonzero(changed)))
