"""The terms in which a rule says how far one node's results may be off, given exact inputs."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeVar

import numpy as np

from gpuconform.core.configuration import Precision
from gpuconform.core.distance import distance
from gpuconform.numerics.graph import Arrays, Node
from gpuconform_cases.case import Array

Allowance = Array | float
Reach = Literal["nowhere", "element", "everywhere"]
"""How far NaN, infinity or a subnormal in an input leaves the outputs open."""

EPS32 = float(np.finfo(np.float32).eps)
OPEN = float("inf")

_SAMPLES = 4
# How many times the movement under one rounding of the inputs an op's own roundings may come to.
_GAIN = {2: 6.0, 4: 24.0}


@dataclass(frozen=True)
class Evaluation:
    """A node with the inputs and outputs that it had in the oracle."""

    node: Node
    inputs: Arrays
    outputs: Arrays
    promised: Precision

    def input(self, place: int) -> Array | None:
        return self.inputs[place] if place < len(self.inputs) else None

    def wide(self, place: int) -> Array:
        """A required input, in float64."""
        return np.asarray(self.inputs[place], np.float64)

    def attribute(self, name: str, default: Any = None) -> Any:
        return self.node.attributes.get(name, default)

    @property
    def result(self) -> Array:
        """The first output."""
        return next(y for y in self.outputs if y is not None)

    @property
    def magnitude(self) -> Array:
        return np.abs(self.result.astype(np.float64))

    @property
    def precision(self) -> np.finfo[Any]:
        """Of the narrowest float among its inputs and outputs."""
        floats = [x.dtype for x in (*self.inputs, *self.outputs) if is_float(x) and x is not None]
        return np.finfo(min(floats, key=lambda dtype: dtype.itemsize, default=np.dtype(np.float32)))

    @property
    def eps(self) -> float:
        # WebGPU has no float64.
        return max(float(self.precision.eps), EPS32)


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
    return all(x is None or bool(np.all(np.asarray(x, np.float64) % 1 == 0)) for x in arrays)


def ulps(run: Evaluation, count: Allowance) -> Allowance:
    """Units in the last place of the result. An integer result is exact."""
    return count * run.eps * run.magnitude if is_float(run.result) else 0.0


def on_magnitudes(run: Evaluation, *, keep: Collection[int] = ()) -> Array:
    """The node's result for absolute inputs, in f32: Σ|terms| if the op is linear in each of them."""
    inputs = [
        np.abs(x).astype(np.float32) if x is not None and is_float(x) and place not in keep else x
        for place, x in enumerate(run.inputs)
    ]
    return np.abs(np.asarray(run.node(inputs)[0], np.float64))


def summed(run: Evaluation, terms: int, total: Array, *, whole: bool) -> Allowance:
    """A sum of `terms` products whose magnitudes come to `total`, added in any order.

    If the products are `whole` numbers and no partial sum can outgrow the accumulator, it is exact.
    """
    if not is_float(run.result):
        return 0.0
    eps = EPS32 if run.promised.f32_sums else run.eps
    # Roundings add up like a random walk; the worst case of K·ε would hide real faults at large K.
    roundings = min(terms, 4 * terms**0.5) + 1
    inexact = roundings * (eps * total + float(run.precision.tiny)) + run.eps * run.magnitude
    # A whole result beyond the output type's integers is still rounded once.
    once = np.where(run.magnitude < 2 / run.eps, 0.0, run.eps * run.magnitude)
    allowance = np.where(whole & (total <= 2 / eps), once, inexact)
    # An allowed error that reaches past the largest number may end as infinity.
    stays_finite = run.magnitude + allowance <= float(np.finfo(run.result.dtype).max)
    return np.where(stays_finite & (total < np.finfo(np.float32).max), allowance, OPEN)


def movement(run: Evaluation, *, steady: Collection[int] = ()) -> list[Array]:
    """How far each output moves when each float input not in `steady` is off by about one rounding."""
    rng = np.random.default_rng(0)
    moved = [np.zeros(() if y is None else y.shape) for y in run.outputs]
    for _ in range(_SAMPLES):
        inputs = [
            shifted(x, rng.choice([-1.0, 1.0], x.shape) * run.eps * np.abs(x.astype(np.float64)))
            if x is not None and is_float(x) and place not in steady
            else x
            for place, x in enumerate(run.inputs)
        ]
        for place, (before, after) in enumerate(zip(run.outputs, run.node(inputs), strict=True)):
            if before is not None and after is not None and before.shape == after.shape:
                moved[place] = np.maximum(moved[place], distance(before, after))
    return moved


def sensitivity(run: Evaluation, *, steady: Collection[int] = ()) -> list[Allowance]:
    """For an op with roundings inside: a multiple of its `movement`. Integer outputs are exact."""
    gain = _GAIN[min(run.precision.dtype.itemsize, 4)]
    allowances: list[Allowance] = []
    for y, moved in zip(run.outputs, movement(run, steady=steady), strict=True):
        if y is None or not is_float(y):
            allowances.append(0.0)
            continue
        local = moved + run.eps * np.abs(y.astype(np.float64))
        # A few samples can leave one element unmoved by chance, so its neighbours set a floor.
        allowances.append(gain * np.maximum(local, typical(local)) + float(run.precision.tiny))
    return allowances


def typical(values: Array) -> float:
    """A level for the non-zero values that a few huge ones cannot raise."""
    counted = values[np.isfinite(values) & (values > 0)]
    return float(np.quantile(counted, 0.6, method="lower")) if counted.size else 0.0


def shifted(values: Array, by: Array) -> Array:
    """`values + by` in their own type, where a finite value stays finite."""
    limits: Any = np.finfo(values.dtype) if is_float(values) else np.iinfo(values.dtype)
    moved = np.clip(values.astype(np.float64) + by, limits.min, limits.max).astype(values.dtype)
    return np.where(np.isfinite(values) & (by != 0), moved, values)
