"""Ops that report or change a shape."""

import math
from collections.abc import Sequence
from typing import Any

from gpuconform_cases import sweeps
from gpuconform_cases.family import family
from gpuconform_cases.graph import Graph, Value
from gpuconform_cases.values import PROFILES, Shape, fixed

MOVED = ["normal", "large", "extreme", "special"]
"""Value profiles for an op that only moves its elements."""


def moved(g: Graph, dtype: str, shape: Shape) -> Value:
    """Data that is only moved, so that an integer can take its type's whole range."""
    return g.input(dtype, shape, PROFILES["large"] if dtype[0] in "iu" else None)


def integers(g: Graph, values: Any, *, fed: bool = False, dtype: str = "i64") -> Value:
    """A list that steers an op: an initializer, or an input whose values the optimiser cannot see."""
    return g.input(dtype, [len(values)], fixed(values)) if fed else g.constant(values, dtype)


def with_list(g: Graph, name: str, values: Sequence[int] | None, input_from: int) -> tuple[Any, Any]:
    """The inputs and attributes for a list that was an attribute until opset `input_from`."""
    if values is None or g.opset < input_from:
        return [], {name: values}
    return [g.constant(values)], {}


@family("Identity", dtype=sweeps.types(), shape=sweeps.SHAPES, opset=[21, 7, 25], values=MOVED)
def identity(g: Graph, dtype: str, shape: Shape) -> Value:
    return g.node("Identity", moved(g, dtype, shape))


@family(
    "Shape",
    dtype=sweeps.types(),
    shape=[(2, 3, 4), (), (5,), (3, 0), (2, 1, 2, 1, 2, 3)],
    start=[None, 0, 1, 3, 9, -1, -9],
    end=[None, 0, 2, 9, -1, -9],
    opset=[21, 13, 25],
    values=["normal"],
)
def extents(g: Graph, dtype: str, shape: Shape, start: int | None, end: int | None) -> Value:
    g.assume(g.opset >= 15 or start is end is None)
    return g.node("Shape", moved(g, dtype, shape), start=start, end=end)


@family("Size", dtype=["f32", "f16", "bool"], shape=[(2, 3, 4), (), (5,), (3, 0)], values=["normal"])
def count(g: Graph, dtype: str, shape: Shape) -> Value:
    return g.node("Size", moved(g, dtype, shape))


_RESHAPES = {
    "plain": ((2, 3, 4), (4, 6), None),
    "inferred": ((2, 3, 4), (2, -1, 2), None),
    "copied": ((2, 3, 4), (0, -1), None),
    "copied-explicitly": ((2, 3, 4), (4, 0, 2), 0),
    "odd": ((3, 5), (5, 3), None),
    "to-scalar": ((1, 1), (), None),
    "from-scalar": ((), (1, 1), None),
    "rank6": ((2, 3, 4), (2, 1, 3, 1, 2, 2), None),
    "empty": ((0, 4), (0, 2, 2), None),
    "empty-inferred": ((0, 4), (-1, 2), None),
    "allowzero": ((0, 3, 4), (3, 4, 0), 1),
    "allowzero-unused": ((2, 3, 4), (-1, 4), 1),
    "big": ((33, 68), (68, 33), None),
}


@family(
    "Reshape",
    bases=[{"change": "odd"}],
    dtype=sweeps.types(),
    change=_RESHAPES,
    fed=sweeps.FLAGS,
    opset=[21, 7, 14, 25],
)
def reshape(g: Graph, dtype: str, change: tuple[Shape, Shape, int | None], fed: bool) -> Value:
    shape, target, allowzero = change
    g.assume(allowzero is None or g.opset >= 14)
    return g.node("Reshape", moved(g, dtype, shape), integers(g, target, fed=fed), allowzero=allowzero)


@family("Reshape", target=[(5, 5), (-1, 5), (-1, -1), (-2, 12)], values=["normal"], const=[False])
def invalid(g: Graph, target: Shape) -> Value:
    g.rejected = True
    return g.node("Reshape", g.input("f32", (2, 3, 4)), integers(g, target, fed=True))


@family(
    "Flatten",
    dtype=sweeps.types(),
    shape=[(2, 3, 5), (5,), (2, 0, 3), (0, 3), (2, 1, 3, 2, 2), (3, 11, 68)],
    axis=[None, 0, 1, 2, 3, -1, -3],
    opset=[21, 9, 11, 25],
)
def flatten(g: Graph, dtype: str, shape: Shape, axis: int | None) -> Value:
    g.assume(axis is None or (-len(shape) if g.opset >= 11 else 0) <= axis <= len(shape))
    return g.node("Flatten", moved(g, dtype, shape), axis=axis)


@family(
    "Squeeze",
    dtype=sweeps.types(),
    shape=[(1, 3, 1, 5), (1, 1, 1, 1), (1, 0, 1, 4), (1, 2, 1, 3, 1, 2), (1, 33, 1, 68)],
    axes=[(0,), None, (2,), (0, 2), (2, 0), (-2,), (-4, 2)],
    opset=[21, 7, 11, 25],
)
def squeeze(g: Graph, dtype: str, shape: Shape, axes: Shape | None) -> Value:
    g.assume(g.opset >= 11 or min(axes or [0]) >= 0)
    g.assume(math.prod(shape[axis] for axis in axes or ()) == 1)
    inputs, attributes = with_list(g, "axes", axes, 13)
    return g.node("Squeeze", moved(g, dtype, shape), *inputs, **attributes)


@family(
    "Unsqueeze",
    dtype=sweeps.types(),
    shape=[(3, 5), (), (0, 4), (2, 1, 3, 2, 2), (33, 68)],
    axes=[(0,), (2,), (-1,), (0, 3), (3, 1), (-1, 0), (1, 2, -1)],
    opset=[21, 7, 11, 25],
)
def unsqueeze(g: Graph, dtype: str, shape: Shape, axes: Shape) -> Value:
    rank = len(shape) + len(axes)
    g.assume(max(axes) < rank and len({axis % rank for axis in axes}) == len(axes))
    g.assume(g.opset >= 11 or min(axes) >= 0)
    inputs, attributes = with_list(g, "axes", axes, 13)
    return g.node("Unsqueeze", moved(g, dtype, shape), *inputs, **attributes)
