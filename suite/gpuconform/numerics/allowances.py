"""The terms in which a rule says how far one node's results may be off, given exact inputs."""

import functools
import math
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeVar

import numpy as np

from gpuconform.core.configuration import Precision
from gpuconform.core.distance import distance
from gpuconform.numerics.blocks import BLOCK, anywhere, blocks, blockwise
from gpuconform.numerics.graph import Arrays, Call
from gpuconform_cases.case import Array

Allowance = Array | float
Reach = Literal["nowhere", "element", "place", "everywhere"]
"""How far NaN, infinity or a subnormal in an input leaves the outputs open.

`element` also says that the rule holds for any stretch of the elements; `place` reaches as far without that.
`everywhere` is every element that depends on it.
"""

EPS32 = float(np.finfo(np.float32).eps)
OPEN = float("inf")
EXACT = np.zeros((), np.float32)

_SAMPLES = 4
_FEWEST_NEIGHBOURS = 4
# How many times the movement under one rounding of the inputs an op's own roundings may come to.
# Calibrated with benchmarks/bounds.py.
_GAIN = {2: 6.0, 4: 24.0}
# Rounding toward zero loses up to a last place of each partial sum. Over a sum that grows evenly to s,
# those average at most 3/8 · ε · s, which is reached at s = 4/3 · 2ⁿ.
_BIAS = 3 / 8
# An accumulator that loses more of a sum than this is too narrow for it, however it rounds.
_LARGEST_LOSS = 1 / 4


@dataclass(frozen=True)
class Evaluation(Call):
    """A node with the inputs and outputs that it had in the oracle."""

    outputs: Arrays
    promised: Precision
    is_read: bool = False
    """Later nodes compute with its result."""

    @property
    def result(self) -> Array:
        """The first output."""
        return next(y for y in self.outputs if y is not None)

    @property
    def magnitude(self) -> Array:
        return np.abs(self.result.astype(np.float32))

    @functools.cached_property
    def precision(self) -> np.finfo[Any]:
        """Of the narrowest float among its inputs and outputs."""
        return _narrowest([*self.inputs, *self.outputs])

    @functools.cached_property
    def eps(self) -> float:
        return narrowest_eps([*self.inputs, *self.outputs])


def _narrowest(arrays: Arrays) -> np.finfo[Any]:
    floats = [x.dtype for x in arrays if is_float(x) and x is not None]
    return np.finfo(min(floats, key=lambda dtype: dtype.itemsize, default=np.dtype(np.float32)))


def narrowest_eps(arrays: Arrays) -> float:
    # WebGPU has no float64.
    return max(float(_narrowest(arrays).eps), EPS32)


Rule = Callable[[Evaluation], Allowance | Sequence[Allowance]]
"""Gives an allowance for each output, or one for all."""

_Rule = TypeVar("_Rule", bound=Rule)
_RULES: dict[str, tuple[Rule, Reach]] = {}


def rule(*ops: str, reach: Reach = "everywhere") -> Callable[[_Rule], _Rule]:
    """An op without a rule gets `sensitivity`. A contrib op is named with its domain."""

    def declare(function: _Rule) -> _Rule:
        if twice := _RULES.keys() & ops:
            raise ValueError(f"{sorted(twice)} already have a rule")
        _RULES.update(dict.fromkeys(ops, (function, reach)))
        return function

    return declare


def exact(*ops: str, reach: Reach = "nowhere") -> None:
    rule(*ops, reach=reach)(lambda run: 0.0)


def rule_for(op: str) -> tuple[Rule, Reach]:
    return _RULES.get(op, (sensitivity, "everywhere"))


def is_float(array: Array | None) -> bool:
    return array is not None and array.dtype.kind == "f"


def is_whole(*arrays: Array | float | None) -> bool:
    return not any(
        anywhere(lambda part: part.astype(np.float64) % 1 != 0, x) for x in arrays if x is not None
    )


def ulps(run: Evaluation, count: Allowance) -> Allowance:
    """Units in the last place of the result. An integer result is exact."""
    return count * run.eps * run.magnitude if is_float(run.result) else 0.0


def on_magnitudes(run: Evaluation, *, keep: Collection[int] = ()) -> Array:
    """The node's result for absolute inputs, in f32: Σ|terms| if the op is linear in each of them."""
    inputs = [
        np.abs(x, dtype=np.float32) if x is not None and is_float(x) and place not in keep else x
        for place, x in enumerate(run.inputs)
    ]
    return np.abs(np.asarray(run.node(inputs)[0], np.float32))


def summed(run: Evaluation, terms: Array | int, total: Array, *, whole: bool, over: int = 1) -> Allowance:
    """A sum of `terms` products whose magnitudes come to `total`, added in any order and divided by `over`.

    If the products are `whole` numbers and no partial sum can outgrow the accumulator, it is exact.
    """
    if not is_float(run.result):
        return 0.0
    accumulator = np.finfo(np.float32) if run.promised.sums_in_f32(run.node.name) else run.precision
    eps, largest = max(float(accumulator.eps), EPS32), float(np.finfo(run.result.dtype).max)
    overflows = bool(np.isinf(run.result).any())
    has_one_sign = overflows and all(x is None or not is_float(x) or (x >= 0).all() for x in run.inputs)

    def allowance(terms: Array, total: Array, result: Array) -> Array:
        total, size = total.astype(np.float64), np.abs(result.astype(np.float64))
        if overflows:
            # Infinity is the only answer, unless terms of the other sign could overflow first.
            is_certain = has_one_sign | (total < 2 * float(accumulator.max))
            total = np.where(
                np.isinf(size), np.where(is_certain, np.minimum(total, 2 * largest), OPEN), total
            )
            size = np.minimum(size, largest)
        total, size = total * over, size * over
        # Roundings to nearest add up like a random walk; the worst case of K·ε would hide faults at large K.
        walk = np.sqrt(terms) * eps * total
        biased = walk + np.minimum(_BIAS * terms * eps, _LARGEST_LOSS) * size
        roundings = np.minimum(terms * eps * total, np.maximum(2 * walk, biased))
        roundings = np.minimum(roundings, _LARGEST_LOSS * total)
        flushed = (np.minimum(terms, 4 * np.sqrt(terms)) + 1) * float(run.precision.tiny)
        inexact = roundings + eps * total + flushed + run.eps * size
        # A whole result beyond the output type's integers is still rounded once.
        once = np.where(size < 2 / run.eps * over, 0.0, run.eps * size)
        return np.where(whole & (total <= 2 / eps), once, inexact) / over

    return blockwise(allowance, terms, total, run.result)


def movement(run: Evaluation, *, steady: Collection[int] = ()) -> list[Array]:
    """How far each output moves when each float input not in `steady` is off by about one rounding."""
    rng = np.random.default_rng(0)

    def rounded(x: Array) -> Array:
        return shifted(x, rng.choice([-1.0, 1.0], x.shape) * run.eps * np.abs(x.astype(np.float64)))

    def sample() -> Arrays:
        return [
            blockwise(rounded, x, dtype=x.dtype)
            if x is not None and is_float(x) and place not in steady
            else x
            for place, x in enumerate(run.inputs)
        ]

    return farthest(run, (sample() for _ in range(_SAMPLES)))


def farthest(run: Evaluation, samples: Iterable[Arrays], of_other_shape: float = 0.0) -> list[Array]:
    """How far each output moves at most, over other sets of inputs."""
    moved = [np.zeros(() if y is None else y.shape, np.float32) for y in run.outputs]
    for outputs in map(run.node, samples):
        for most, before, after in zip(moved, run.outputs, outputs, strict=True):
            if before is not None and after is not None:
                gap = blockwise(distance, before, after) if before.shape == after.shape else of_other_shape
                np.maximum(most, gap, out=most)
    return moved


def sensitivity(run: Evaluation, *, steady: Collection[int] = ()) -> list[Allowance]:
    """For an op with roundings inside: a multiple of its `movement`. Integer outputs are exact."""
    gain = _GAIN[min(run.precision.dtype.itemsize, 4)]
    allowances: list[Allowance] = []
    for y, moved in zip(run.outputs, movement(run, steady=steady), strict=True):
        if y is None or not is_float(y):
            allowances.append(0.0)
            continue
        local = moved + run.eps * np.abs(y, dtype=np.float32)
        # A few samples can leave one element unmoved by chance, so its neighbours set a floor.
        allowances.append(gain * np.maximum(local, level_nearby(local)) + float(run.precision.tiny))
    return allowances


def level_nearby(values: Array) -> Array:
    """For each element, the tensor's typical level, or less if the element lies among smaller ones.

    Those are a line or a slice of the tensor: a column of scores beside boxes, a quiet channel, one row.
    """
    level, axes = np.asarray(_typical(values), np.float32), range(values.ndim)
    for group in {*((axis,) for axis in axes), *(tuple(n for n in axes if n != axis) for axis in axes)}:
        if values.size and math.prod(values.shape[axis] for axis in group) >= _FEWEST_NEIGHBOURS:
            level = np.fmin(level, np.fmax.reduce(values, group, keepdims=True))
    return level


def _typical(values: Array) -> float:
    """A level for the non-zero values that a few huge ones cannot raise."""
    step = 1 + values.size // BLOCK
    samples = [part[np.isfinite(part) & (part > 0)][::step].copy() for _, (part,) in blocks(values)]
    counted = np.concatenate(samples or [np.zeros(0)])
    return float(np.quantile(counted, 0.6, method="lower")) if counted.size else 0.0


def shifted(values: Array, by: Array) -> Array:
    """`values + by` in their own type, where a finite value stays finite."""
    limits: Any = np.finfo(values.dtype) if is_float(values) else np.iinfo(values.dtype)
    moved = np.clip(values.astype(np.float64) + by, limits.min, limits.max).astype(values.dtype)
    return np.where(np.isfinite(values) & (by != 0), moved, values)
