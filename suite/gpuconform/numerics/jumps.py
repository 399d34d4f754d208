"""Where a small error in an input makes a large one in the result: steps, poles and ties.

Random noise can miss these, so they are worked out from each input's **radius**, the most by which it may
be off.
"""

import itertools
import math
from collections.abc import Callable, Sequence

import numpy as np

from gpuconform.numerics.allowances import OPEN, Evaluation, farthest, is_float, rule_for, shifted
from gpuconform.numerics.blocks import broadcasts
from gpuconform.numerics.graph import Arrays
from gpuconform_cases.case import Array

Radii = Sequence[Array]
Jump = Callable[[Evaluation, Radii], Array]
"""How far each element of a node's results may jump. Infinity marks one that may be anything."""

JUMPS: dict[str, Jump] = {}
_RANKING = ("ArgMax", "ArgMin", "TopK", "Hardmax")


def _jump(*ops: str) -> Callable[[Jump], Jump]:
    def declare(function: Jump) -> Jump:
        JUMPS.update(dict.fromkeys(ops, function))
        return function

    return declare


def _open_where(is_open: Array) -> Array:
    return np.where(is_open, np.float32(OPEN), np.float32(0))


@_jump(
    *("Floor", "Ceil", "Round", "Sign", "QuantizeLinear", "ThresholdedRelu", "Shrink"),
    *("Less", "LessOrEqual", "Greater", "GreaterOrEqual", "And", "Or", "Xor"),
)
def _at_both_ends(run: Evaluation, radii: Radii) -> Array:
    def ends(x: Array | None, radius: Array) -> Arrays:
        if x is None or not radius.any():
            return [x]
        if x.dtype.kind == "b":
            return [np.asarray(x & (radius == 0)), np.asarray(x | (radius > 0))]
        return [shifted(x, -radius), shifted(x, radius)]

    return farthest(run, map(list, itertools.product(*map(ends, run.inputs, radii))))[0]


def is_smooth(run: Evaluation) -> bool:
    """True if the node's result follows its inputs without any jump."""
    return run.node.name not in JUMPS or (JUMPS[run.node.name] is _cast and is_float(run.result))


@_jump("Cast", "CastLike")
def _cast(run: Evaluation, radii: Radii) -> Array:
    if run.result.dtype.kind == "b":
        return np.asarray(_reaches(run.wide(0), radii[0]), np.float32)
    return _at_both_ends(run, radii)


@_jump("Equal")
def _equal(run: Evaluation, radii: Radii) -> Array:
    return np.asarray(_reaches(run.wide(0) - run.wide(1), radii[0] + radii[1]), np.float32)


def _reaches(distance: Array | float, radius: Array) -> Array:
    return np.asarray((radius > 0) & (np.abs(distance) <= radius))


# How far an input lies from a pole, or from the edge of the op's domain.
_ROOM: dict[str, Callable[[Array], Array | float]] = {
    **dict.fromkeys(("Reciprocal", "Log", "Sqrt"), lambda x: x),
    **dict.fromkeys(("Asin", "Acos", "Acosh", "Atanh"), lambda x: np.abs(x) - 1),
    # A sine of an argument that is a whole radian off may be anything.
    **dict.fromkeys(("Sin", "Cos"), lambda x: 1.0),
    "Tan": np.cos,
    "Log1p": lambda x: x + 1,
}


@_jump(*_ROOM)
def _near_a_pole(run: Evaluation, radii: Radii) -> Array:
    return _open_where(_reaches(_ROOM[run.node.name](run.wide(0)), radii[0]))


@_jump("Div")
def _quotient(run: Evaluation, radii: Radii) -> Array:
    return _open_where(_reaches(run.wide(1), radii[1]))


@_jump("Pow")
def _power(run: Evaluation, radii: Radii) -> Array:
    base, exponent = run.wide(0), run.wide(1)
    is_polynomial = (exponent > 0) & (exponent % 1 == 0)
    return _open_where((_reaches(base, radii[0]) & ~is_polynomial) | ((base <= 0) & (radii[1] > 0)))


@_jump("Mod")
def _remainder(run: Evaluation, radii: Radii) -> Array:
    a, b = np.abs(run.wide(0)), np.abs(run.wide(1))
    return _open_where(_reaches(np.minimum(a % b, b - a % b), radii[0] + (a / b + 1) * radii[1]))


@_jump(*_RANKING)
def _ranking(run: Evaluation, radii: Radii) -> Array:
    """A rank is open if another element could take it."""
    op, shape = run.node.name, run.shape(0)
    x, radius = np.nan_to_num(run.wide(0), posinf=0, neginf=0), np.broadcast_to(radii[0], shape)
    is_flattened = op == "Hardmax" and run.node.opset < 13
    axis = run.attribute("axis", 0 if op.startswith("Arg") else 1 if is_flattened else -1) % x.ndim
    if is_flattened:
        x, radius = (each.reshape(*shape[:axis], -1) for each in (x, radius))
    if op != "ArgMin" and run.attribute("largest", 1):
        x = -x
    order = np.argsort(x, axis, kind="stable")
    low, high = (
        np.moveaxis(np.take_along_axis(end, order, axis), axis, 0) for end in (x - radius, x + radius)
    )
    # Element n says whether one of the first n + 1 could change places with one of the rest.
    may_cross = np.maximum.accumulate(high)[:-1] > np.minimum.accumulate(low[::-1])[::-1][1:]
    never = np.zeros_like(low[:1], bool)
    by_rank = np.concatenate([never, may_cross]) | np.concatenate([may_cross, never])
    is_open = np.moveaxis(by_rank[: run.result.shape[axis] if op == "TopK" else 1], 0, axis)
    if op == "Hardmax":
        is_open = np.broadcast_to(is_open, x.shape)
    return _open_where(is_open.reshape(run.result.shape))


def opened_by(run: Evaluation, masks: Arrays) -> list[Array] | None:
    """The elements of each output that depend on the masked ones of the inputs. None if its shape does."""
    given = [mask for mask in masks if mask is not None]
    if rule_for(run.node.name)[1] == "element" and all(broadcasts(mask, run.result) for mask in given):
        return [np.asarray(sum(given, np.zeros(run.result.shape, bool)))]
    if run.node.name in _RANKING and all(mask is None for mask in masks[1:]):
        return [_ranking(run, [_open_where(given[0])]) > 0] * len(run.outputs)
    opened = [np.zeros(() if y is None else y.shape, bool) for y in run.outputs]
    for turn in range(3):
        probe = [
            x if x is None or mask is None else np.where(mask, _wild(run, x)[turn], x)
            for x, mask in zip(run.inputs, masks, strict=True)
        ]
        try:
            moved = farthest(run, [probe], of_other_shape=math.nan)
        except Exception:
            # The probe is no valid input, such as an index out of range, so the target may have had none.
            return None
        if any(np.isnan(gap).any() for gap in moved):
            return None
        opened = [np.asarray(before | (gap > 0)) for before, gap in zip(opened, moved, strict=True)]
    return opened


def _wild(run: Evaluation, x: Array) -> Array:
    """Three values that show what depends on an element. An integer may be an extent, so it stays small."""
    if is_float(x):
        return np.array([np.nan, np.inf, -np.inf], x.dtype)
    if x.dtype.kind in "iu" and x is run.inputs[0] and run.node.name.startswith(("Reduce", "MaxPool")):
        return np.array([0, np.iinfo(x.dtype).min, np.iinfo(x.dtype).max], x.dtype)
    return np.array([0, 1, -1]).astype(x.dtype)
