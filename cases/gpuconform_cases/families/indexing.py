"""Gathers and scatters."""

import math
from typing import Any

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from gpuconform_cases import sweeps
from gpuconform_cases.case import Array
from gpuconform_cases.families.pieces import along, assume_axis
from gpuconform_cases.families.shapes import MOVED, moved
from gpuconform_cases.family import family
from gpuconform_cases.graph import Graph, Value
from gpuconform_cases.values import Sampler, Shape, uniform

_SIGNS = ["mixed", "positive", "negative"]
_REDUCTIONS = {"default": None} | {name: name for name in ("none", "add", "mul", "max", "min")}
_REDUCTION_SINCE = {None: 0, "none": 16, "add": 16, "mul": 16, "max": 18, "min": 18}


def _indices(extents: Shape, signs: str, unique_along: int | None = None) -> Sampler:
    """Indices into one extent, or tuples along the last axis into several."""

    def sample(rng: Generator, shape: Shape, dtype: np.dtype[Any]) -> ArrayLike:
        if unique_along is None:
            drawn = rng.integers(0, np.maximum(extents, 1), shape)
        else:
            order = rng.random(along(shape, unique_along, extents[0])).argsort(unique_along)
            drawn = order.take(range(shape[unique_along]), unique_along)
        return _signed(rng, drawn, extents, signs).reshape(shape)

    return sample


def _unique_tuples(extents: Shape, signs: str) -> Sampler:
    def sample(rng: Generator, shape: Shape, dtype: np.dtype[Any]) -> ArrayLike:
        flat = rng.permutation(math.prod(extents))[: math.prod(shape[:-1])]
        return _signed(rng, np.stack(np.unravel_index(flat, extents), -1), extents, signs).reshape(shape)

    return sample


def _signed(rng: Generator, indices: Array, extents: Shape, signs: str) -> Array:
    share = {"mixed": 0.5, "positive": 0, "negative": 1}[signs]
    return np.where(rng.random(indices.shape) < share, indices - extents, indices)


@family(
    "Gather",
    bases=[{"dtype": "bool", "shape": (5, 3), "axis": 1}, {"dtype": "u8", "shape": (5, 3)}],
    corners=[{"shape": (2, 5, 4), "picks": (2, 3), "axis": axis} for axis in (1, 2)],
    dtype=sweeps.types(),
    shape=[(5, 4), (7,), (1, 1), (5, 3), (5, 6), (5, 0), (2, 5, 4), (2, 3, 1, 2, 3), (2100, 2), (33, 68)],
    picks=[(3,), (), (1,), (4,), (2, 3), (2, 1, 2), (0,), (257,)],
    axis=[None, 1, -1, -2, 2],
    index=["i64", "i32"],
    signs=_SIGNS,
    opset=[21, 11, 7],
    values=MOVED,
)
def gather(
    g: Graph, dtype: str, shape: Shape, picks: Shape, axis: int | None, index: str, signs: str
) -> Value:
    assume_axis(g, axis or 0, len(shape))
    g.assume(shape[axis or 0])
    x = moved(g, dtype, shape)
    indices = g.input(index, picks, _indices((shape[axis or 0],), signs if g.opset >= 11 else "positive"))
    return g.node("Gather", x, indices, axis=axis)


# The shapes of the data and of the indices, which may be smaller off the axis too.
_ELEMENTS = [
    ((4, 4), (3, 3)), ((4, 4), (4, 4)), ((3, 5), (3, 5)), ((3, 6), (1, 2)), ((7,), (5,)), ((1, 1), (1, 1)),
    ((3, 4), (0, 4)), ((3, 4), (3, 0)), ((3, 4, 5), (2, 3, 4)), ((2, 3, 1, 2, 3), (2, 2, 1, 2, 2)),
    ((2100,), (300,)), ((33, 68), (33, 68)), ((2, 4), (9, 4)),
]  # fmt: skip


def _element_indices(
    g: Graph, shapes: tuple[Shape, Shape], axis: int, index: str, signs: str, unique: bool = False
) -> Value:
    shape, picks = shapes
    assume_axis(g, axis, len(shape))
    compared = picks if unique else along(picks, axis, 0)
    g.assume(all(taken <= extent for taken, extent in zip(compared, shape, strict=True)))
    return g.input(index, picks, _indices((shape[axis],), signs, axis if unique else None))


@family(
    "GatherElements",
    bases=[{"dtype": "f16", "axis": -1}],
    dtype=sweeps.types(),
    shapes=_ELEMENTS,
    axis=[None, 1, -1, -2],
    index=["i64", "i32"],
    signs=_SIGNS,
    opset=[21, 11],
    values=MOVED,
)
def elements(
    g: Graph, dtype: str, shapes: tuple[Shape, Shape], axis: int | None, index: str, signs: str
) -> Value:
    x = moved(g, dtype, shapes[0])
    return g.node(g.op, x, _element_indices(g, shapes, axis or 0, index, signs), axis=axis)


@family(
    "GatherND",
    bases=[{"batch": 1}],
    corners=[{"shape": (7,), "depth": 1}],
    dtype=sweeps.types(),
    shape=[(2, 3, 4, 2), (3, 3, 3), (7,), (5, 6), (2, 3, 0), (2, 3, 2, 3, 2), (3, 2100), (5, 9, 68)],
    picks=[(3,), (), (1,), (2, 2), (0,), (257,)],
    depth=[2, 1, 3],
    batch=[None, 0, 1, 2],
    signs=_SIGNS,
    opset=[21, 11, 12],
)
def slices(
    g: Graph, dtype: str, shape: Shape, picks: Shape, depth: int, batch: int | None, signs: str
) -> Value:
    extents = shape[batch or 0 :][:depth]
    g.assume(len(extents) == depth and all(extents) and (batch is None or g.opset >= 12))
    x = moved(g, dtype, shape)
    indices = g.input("i64", (*shape[: batch or 0], *picks, depth), _indices(extents, signs))
    return g.node("GatherND", x, indices, batch_dims=batch)


def _scattered(g: Graph, dtype: str, shape: Shape, reduction: str | None, crowded: bool = False) -> Value:
    """The data or the updates. A `crowded` product has so many factors that each must stay near one."""
    g.assume(g.opset >= _REDUCTION_SINCE[reduction])
    g.assume(dtype != "bool" or reduction in (None, "none"))
    if reduction not in ("add", "mul"):
        return moved(g, dtype, shape)
    return g.input(dtype, shape, uniform(0.9, 1.1) if crowded and reduction == "mul" else None)


_COMBINED = ["normal", "large", "integers", "negative"]


@family(
    "ScatterElements",
    bases=[
        {"reduction": "add"},
        {"reduction": "max", "dtype": "f16", "axis": -1},
        {"reduction": "mul", "dtype": "i32"},
    ],
    dtype=sweeps.types(),
    shapes=_ELEMENTS,
    axis=[None, 1, -1],
    reduction=_REDUCTIONS,
    index=["i64", "i32"],
    signs=_SIGNS,
    opset=[21, 11, 16],
    values=_COMBINED,
)
def scatter(
    g: Graph,
    dtype: str,
    shapes: tuple[Shape, Shape],
    axis: int | None,
    reduction: str | None,
    index: str,
    signs: str,
) -> Value:
    x = _scattered(g, dtype, shapes[0], reduction)
    # Without a reduction, ONNX leaves repeated indices unspecified.
    indices = _element_indices(g, shapes, axis or 0, index, signs, unique=reduction in (None, "none"))
    updates = _scattered(g, dtype, shapes[1], reduction, crowded=dtype == "f16")
    return g.node(g.op, x, indices, updates, axis=axis, reduction=reduction)


@family("Scatter", dtype=["f32", "f16", "i64"], shapes=_ELEMENTS[:5], axis=[None, 1], opset=[10])
def legacy(g: Graph, dtype: str, shapes: tuple[Shape, Shape], axis: int | None) -> Value:
    return scatter(g, dtype, shapes, axis, None, "i64", "positive")


@family(
    "ScatterND",
    bases=[
        {"reduction": "add", "picks": (9,)},
        {"reduction": "max", "dtype": "i32", "depth": 3},
    ],
    corners=[{"shape": (7,), "depth": 1}],
    dtype=sweeps.types(),
    shape=[(3, 2, 4), (3, 3, 3), (7,), (5, 6), (3, 2, 0), (3, 2, 2, 3, 2), (2100, 1), (5, 9, 68)],
    picks=[(3,), (), (1,), (2, 2), (0,), (9,), (130,)],
    depth=[2, 1, 3, 0],
    reduction=_REDUCTIONS,
    signs=_SIGNS,
    opset=[21, 11, 16],
    values=_COMBINED,
)
def scatter_slices(
    g: Graph, dtype: str, shape: Shape, picks: Shape, depth: int, reduction: str | None, signs: str
) -> Value:
    extents, unique = shape[:depth], reduction in (None, "none")
    g.assume(len(extents) == depth and all(extents))
    g.assume(not unique or (depth and math.prod(picks) <= math.prod(extents)))
    x = _scattered(g, dtype, shape, reduction)
    indices = g.input("i64", (*picks, depth), (_unique_tuples if unique else _indices)(extents, signs))
    updates = _scattered(
        g, dtype, (*picks, *shape[depth:]), reduction, dtype == "f16" or math.prod(picks) > 9
    )
    return g.node("ScatterND", x, indices, updates, reduction=reduction)


@family(
    "TensorScatter",
    bases=[{"mode": "circular"}, {"mode": "circular", "length": 5}],
    dtype=sweeps.FLOATS,
    mode=[None, "circular"],
    axis=[None, 1],
    length=[2, 1, 5],
    indexed=[True, False],
    opset=[24],
    values=["normal"],
)
def cache(g: Graph, dtype: str, mode: str | None, axis: int | None, length: int, indexed: bool) -> Value:
    shape = (2, 5, 5, 3)
    past, update = moved(g, dtype, shape), moved(g, dtype, along(shape, axis or -2, length))
    starts = g.input("i64", (2,), uniform(0, 12 if mode else 5 - length)) if indexed else None
    return g.node("TensorScatter", past, update, starts, axis=axis, mode=mode)


@family(
    "ReverseSequence",
    dtype=["f32", "f16", "i64"],
    shape=[(4, 3), (1, 1), (5, 5), (3, 4, 2), (33, 17, 4)],
    time_axis=[0, 1],
)
def reverse(g: Graph, dtype: str, shape: Shape, time_axis: int) -> Value:
    x, lengths = moved(g, dtype, shape), g.input("i64", [shape[1 - time_axis]], uniform(1, shape[time_axis]))
    return g.node("ReverseSequence", x, lengths, time_axis=time_axis, batch_axis=1 - time_axis)
