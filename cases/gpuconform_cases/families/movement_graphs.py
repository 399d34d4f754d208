"""Graphs of movement ops that an optimiser rewrites, or in which tensors may share a buffer."""

import numpy as np

from gpuconform_cases import sweeps
from gpuconform_cases.family import family
from gpuconform_cases.graph import Graph, Value
from gpuconform_cases.values import Shape, choice

_TYPES = ["f32", "f16", "i32"]
# Sums and products of a few of these are exact.
_SMALL = choice(range(-9, 10))


def _between(g: Graph, how: str, x: Value, dtype: str, shape: Shape) -> Value:
    """An op that a transpose can be pushed through, once its axes or operands are permuted too."""
    match how:
        case "Neg":
            return g.node("Neg", x)
        case "Add":
            return g.node("Add", x, g.input(dtype, shape[-1:], _SMALL))
        case "Concat":
            return g.node("Concat", x, g.input(dtype, shape, _SMALL), axis=1)
        case "Split":
            return g.nodes("Split", 2, x, g.constant([1, shape[-1] - 1]), axis=-1)[1]
        case "Slice":
            return g.node("Slice", x, *(g.constant([n]) for n in (-1, -9, 1, -2)))
        case "Pad":
            return g.node("Pad", x, g.constant([0, 1, 0, 2, 0, 0, 3, 1]))
        case "Tile":
            return g.node("Tile", x, g.constant([1, 2, 1, 3]))
        case "Gather":
            return g.node("Gather", x, g.constant([-1, 0]), axis=2)
        case "Unsqueeze":
            return g.node("Squeeze", g.node("Unsqueeze", x, g.constant([1])), g.constant([1]))
        case "Reshape":
            return g.node("Reshape", x, g.constant([shape[1], shape[0], *shape[2:]]))
    return x


@family(
    "Transpose",
    dtype=_TYPES,
    shape=[(2, 3, 4, 5), (1, 4, 4, 4), (1, 3, 1, 2), (2, 9, 8, 17)],
    first=[(0, 2, 3, 1), (0, 3, 1, 2), (0, 2, 1, 3), (3, 2, 1, 0)],
    between=[
        "nothing",
        "Neg",
        "Add",
        "Concat",
        "Split",
        "Slice",
        "Pad",
        "Tile",
        "Gather",
        "Unsqueeze",
        "Reshape",
    ],
    second=["inverse", "same", "reversal"],
    tapped=sweeps.FLAGS,
)
def chain(
    g: Graph, dtype: str, shape: Shape, first: Shape, between: str, second: str, tapped: bool
) -> list[Value]:
    turned = g.node("Transpose", g.input(dtype, shape, _SMALL), perm=first)
    middle = _between(g, between, turned, dtype, tuple(shape[axis] for axis in first))
    perm = {"inverse": np.argsort(first).tolist(), "same": first, "reversal": None}[second]
    return [g.node("Transpose", middle, perm=perm), *[turned] * tapped]


@family(
    "Reshape",
    dtype=_TYPES,
    shape=[(2, 3, 8), (1, 1, 2), (3, 5, 6), (2, 17, 68)],
    pick=["Gather", "Slice"],
    then=["Reshape", "Transpose", "Expand"],
)
def computed_shape(g: Graph, dtype: str, shape: Shape, pick: str, then: str) -> Value:
    """How exporters split attention heads."""
    x = g.input(dtype, shape)
    extents = g.node("Shape", x)
    if pick == "Gather":
        picked = [g.node("Gather", extents, g.constant(axis)) for axis in (0, 1)]
        leading = [g.node("Unsqueeze", extent, g.constant([0])) for extent in picked]
    else:
        leading = [g.node("Slice", extents, g.constant([0]), g.constant([2]))]
    heads = g.node("Reshape", x, g.node("Concat", *leading, g.constant([2, -1]), axis=0))
    if then == "Expand":
        return g.node(
            "Expand", heads, g.node("Concat", g.constant([2]), *leading, g.constant([1, 1]), axis=0)
        )
    return g.node("Transpose", heads, perm=[0, 2, 1, 3]) if then == "Transpose" else heads


@family(
    "Concat",
    bases=[{"cut": "Slice"}],
    dtype=_TYPES,
    shape=[(6, 12), (3, 3), (6, 3, 5), (33, 69)],
    cut=["Split", "Slice", "strided", "Gather"],
    order=[(2, 0, 1), (0, 1, 2), (0, 0, 1), (1,)],
    cut_axis=[1, 0],
    join_axis=[1, 0],
)
def rejoined(
    g: Graph, dtype: str, shape: Shape, cut: str, order: Shape, cut_axis: int, join_axis: int
) -> Value:
    x, third = g.input(dtype, shape), shape[cut_axis] // 3
    if cut == "Split":
        parts = g.nodes("Split", 3, x, axis=cut_axis, num_outputs=3)
    elif cut == "Gather":
        parts = [g.node("Gather", x, g.constant([n]), axis=cut_axis) for n in range(3)]
    else:
        spans = [
            (n * third, (n + 1) * third, cut_axis, 1) if cut == "Slice" else (n, 3 * third, cut_axis, 3)
            for n in range(3)
        ]
        parts = [g.node("Slice", x, *(g.constant([number]) for number in span)) for span in spans]
    return g.node("Concat", *(parts[n] for n in order), axis=join_axis)


def _alias(g: Graph, how: str, x: Value) -> Value:
    """A node whose result holds the same elements in the same order as its matrix `x`."""
    match how:
        case "Reshape":
            return g.node("Reshape", x, g.constant([0, -1]))
        case "Squeeze":
            return g.node("Squeeze", g.node("Unsqueeze", x, g.constant([0])), g.constant([0]))
        case "Expand" | "Tile":
            return g.node(how, x, g.constant([1, 1]))
        case "Concat":
            return g.node("Concat", x, axis=0)
    return g.node(how, x)


def _overwrite(g: Graph, how: str, x: Value, dtype: str, shape: Shape) -> Value:
    """A node that a runtime may want to run in place."""
    if how == "Neg":
        return g.node("Neg", x)
    row = g.input(dtype, (1, shape[1]), _SMALL)
    indices = [[0]] if how == "ScatterND" else np.zeros((1, shape[1]))
    return g.node(how, x, g.constant(indices), row)


@family(
    "Identity",
    bases=[{"alias": "Reshape", "writer": "ScatterND"}],
    dtype=_TYPES,
    shape=[(2, 4), (3, 5), (33, 68)],
    alias=["Identity", "Reshape", "Flatten", "Squeeze", "Expand", "Tile", "Concat"],
    source=["computed", "input", "constant"],
    writer=["Neg", "ScatterND", "ScatterElements"],
    kept=["later", "source", "alias", "twin"],
)
def aliased(
    g: Graph, dtype: str, shape: Shape, alias: str, source: str, writer: str, kept: str
) -> list[Value]:
    """The tensor under an alias is still needed after the alias has been consumed."""
    given = g.input(dtype, shape, _SMALL)
    if source == "constant":
        x = g.constant(np.indices(shape).sum(0), dtype)
    else:
        x = given if source == "input" else g.node("Add", given, given)
    same = _alias(g, alias, x)
    result = g.node("Sub", _overwrite(g, writer, same, dtype, shape), given)
    if kept == "later":
        return [g.node("Mul", result, x)]
    g.assume(kept != "source" or source == "computed")
    return [result, _alias(g, alias, x) if kept == "twin" else {"source": x, "alias": same}[kept]]
