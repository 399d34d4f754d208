"""How far a model's outputs are from the oracle's, in the terms of someone who uses them."""

import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from gpuconform.core.distance import distance
from gpuconform.numerics.blocks import anywhere, blocks, blockwise
from gpuconform_cases.case import Array

VISIBLE = {"float32": 1e-4, "float16": 4e-3}
"""By a model's narrowest float: the part of an element by which it may be off before that needs a reason."""
ALIKE = 4
"""Two runs that round in other places end up about as far from the oracle, within this factor."""
THICK = 8
"""A band of this many elements is seldom small by chance."""

_SHORT_AXIS = 64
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
    """Each element is held to its own size plus that of its surroundings. Only a NaN is left open."""
    if due.dtype.kind != "f":
        return np.zeros(())
    return blockwise(functools.partial(_bounds, level, of_nan=np.inf), due, _surroundings(due))


def is_visible(got: Array, due: Array, level: float) -> bool:
    if got.shape != due.shape:
        return True
    if np.array_equal(got, due):
        return False
    if due.dtype.kind != "f":
        return anywhere(distance, got, due)
    return anywhere(
        lambda a, b, near: distance(a, b) > _bounds(level, b, near, 0.0), got, due, _surroundings(due)
    )


def band_shares(got: Array, due: Array, *, fewest: int = 1) -> Array:
    """For each band of at least `fewest` elements: its largest error, as a share of its largest element."""
    if got.shape != due.shape or due.dtype.kind != "f" or not due.size:
        return np.zeros(0)
    errors = blockwise(lambda a, b: distance(a, b).astype(np.float32), got, due)
    bands = zip(_band_maxima(errors), _band_maxima(_sizes(due)), strict=True)
    tiny = np.finfo(due.dtype).tiny
    with np.errstate(over="ignore"):
        shares = [(e / np.maximum(size, tiny)).ravel() for e, size in bands if due.size >= fewest * e.size]
    return np.concatenate([np.zeros(0), *shares])


def _sizes(due: Array) -> Array:
    return _made_finite(np.abs(due, dtype=np.float32), of_nan=0.0)


def _made_finite(sizes: Array, of_nan: float) -> Array:
    """Infinity becomes zero. Most tensors hold none, and the test is ten times as fast as the change."""
    return np.asarray(sizes if np.isfinite(sizes).all() else np.nan_to_num(sizes, nan=of_nan, posinf=0.0))


def _band_maxima(sizes: Array) -> Iterator[Array]:
    """For each axis, the largest in each band: all that share an index on it, such as a row or a channel.

    Along a long axis of thin bands, neighbouring ones count together.
    """
    for axis, extent in enumerate(sizes.shape):
        maxima = sizes.max(tuple(n for n in range(sizes.ndim) if n != axis), keepdims=True, initial=0)
        if extent > _SHORT_AXIS and sizes.size < THICK * extent:
            runs = np.maximum.reduceat(maxima, range(0, extent, THICK), axis)
            maxima = runs.take(np.arange(extent) // THICK, axis)
        yield maxima


def _surroundings(due: Array) -> Array:
    """For each element, the size of its quietest band, but no more than nine in ten of all stay below."""
    sizes = _sizes(due)
    sample = sizes.flat[:: due.size // _SAMPLE | 1]
    counted = sample[sample > 0]
    unmasked = counted[counted < _MASK]
    usual = np.float32(np.quantile(unmasked if unmasked.size else counted, 0.9) if counted.size else 0)
    return np.asarray(functools.reduce(np.minimum, _band_maxima(sizes), np.asarray(usual)))


def _bounds(level: float, due: Array, surroundings: Array, of_nan: float) -> Array:
    return _made_finite(np.float32(level) * (np.abs(due, dtype=np.float32) + surroundings), of_nan)


def widest(actual: Sequence[Array], expected: Sequence[Array]) -> Gap:
    gaps = (gap_of(got, due, place) for place, (got, due) in enumerate(zip(actual, expected, strict=False)))
    return max(gaps, key=lambda gap: gap.share, default=Gap())


def gap_of(got: Array, due: Array, place: int = 0) -> Gap:
    if got.shape != due.shape:
        return Gap(place, np.inf, np.inf, shapes=(got.shape, due.shape))
    errors = (distance(*parts) for _, parts in blocks(got, due))
    each = [(float(error.max()), np.count_nonzero(error)) for error in errors]
    if not (largest := max((error for error, _ in each), default=0.0)):
        return Gap(place)
    if due.dtype.kind != "f":
        return Gap(place, sum(count for _, count in each) / due.size, largest)
    if np.isinf(largest):
        return Gap(place, np.inf, np.inf)
    sums = np.array([_sums(*parts) for _, parts in blocks(got, due)])
    error, own, norm = map(float, np.sqrt(sums[:, :3].sum(0)))
    tiny = float(np.finfo(np.float32).tiny)
    share = max(error / max(norm, tiny), largest / max(float(sums[:, 4].max()), tiny))
    cosine = float(sums[:, 3].sum()) / max(own * norm, tiny**2)
    if not due.ndim or due.shape[-1] == 1:
        return Gap(place, share, largest, cosine)
    changed = got.argmax(-1) != due.argmax(-1)
    return Gap(place, share, largest, cosine, changed.size, int(np.count_nonzero(changed)))


def _sums(got: Array, due: Array) -> tuple[float, ...]:
    """Without masks: the squares of the error and of each, their product, and the largest that is due."""
    a, b = got.astype(np.float64), due.astype(np.float64)
    if not (is_small := np.abs(b) < _MASK).all():
        counts = is_small | (distance(a, b) > 0)
        a, b = a[counts], b[counts]
    products = (np.einsum("i,i", x, y) for x, y in ((a - b,) * 2, (a, a), (b, b), (a, b)))
    return *map(float, products), np.abs(b).max(initial=0)
