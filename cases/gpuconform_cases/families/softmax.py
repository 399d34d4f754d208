"""Softmax and its relatives, and the losses built on them."""

from typing import Any

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from gpuconform_cases import sweeps
from gpuconform_cases.family import family
from gpuconform_cases.graph import Graph, Value
from gpuconform_cases.values import Shape, choice, uniform


@family(
    "Softmax",
    bases=[{"dtype": "f16"}],
    dtype=sweeps.FLOATS,
    rows=[3, 1, 0, 70],
    length=[*sweeps.residues(8), 0, 63, 64, 65, 130, 256, 260, 2049, 2052],
    values=["normal", "large", "negative", "offset", "zeros", "lowest", "extreme"],
)
def last_axis(g: Graph, dtype: str, rows: int, length: int) -> Value:
    return g.node(g.op, g.input(dtype, (rows, length)))


@family(
    "Softmax",
    bases=[{"opset": 11}, {"axis": 1}],
    shape=[(2, 3, 4), (5,), (4, 6, 1), (2, 3, 2, 2, 3), (2, 0, 4), (5, 68, 8)],
    axis=[None, 0, 1, 2, -1, -2],
    opset=[21, 11, 7],
    values=["normal"],
)
def any_axis(g: Graph, shape: Shape, axis: int | None) -> Value:
    meant = axis if axis is not None else -1 if g.opset >= 13 else 1
    g.assume((-len(shape) if g.opset >= 11 else 0) <= meant < len(shape))
    return g.node(g.op, g.input("f32", shape), axis=axis)


@family(
    "Softmax",
    bases=[{"dtype": "f16"}, {"mask": "infinite"}],
    dtype=sweeps.FLOATS,
    mask=["lowest", "infinite", "ten_thousand"],
    length=[8, 7, 130, 260],
)
def masked(g: Graph, dtype: str, mask: str, length: int) -> Value:
    """Scores as attention masks them: each row keeps its last few."""

    def scores(rng: Generator, shape: Shape, dtype: np.dtype[Any]) -> ArrayLike:
        hidden = {"lowest": np.finfo(dtype).min, "infinite": -np.inf, "ten_thousand": -1e4}[mask]
        kept = np.arange(length) >= rng.integers(0, length, (shape[0], 1))
        return np.where(kept, rng.uniform(-2, 2, shape), hidden)

    return g.node(g.op, g.input(dtype, (4, length), scores))


@family(["Softmax", "ReduceMax"], values=["normal"])
def beyond_grid(g: Graph) -> Value:
    """More rows than one dimension of a dispatch has workgroups."""
    x = g.input("f32", (65_600, 33))
    return g.node(g.op, x, None if g.op == "Softmax" else g.constant([1]))


@family(
    ["LogSoftmax", "Hardmax"],
    dtype=sweeps.FLOATS,
    shape=[(2, 3, 4), (2, 3, 5), (2, 0, 4), (2, 3, 65), (2, 9, 68)],
    axis=[None, 0],
    opset=[21, 11],
    values=["normal", "large", "offset", "ties"],
)
def plain(g: Graph, dtype: str, shape: Shape, axis: int | None) -> Value:
    return g.node(g.op, g.input(dtype, shape), axis=axis)


@family(
    ["NegativeLogLikelihoodLoss", "SoftmaxCrossEntropyLoss"],
    shape=[(12, 5), (3, 5, 2, 4)],
    reduction={"default": None, "sum": "sum", "none": "none"},
    weighted=sweeps.FLAGS,
    ignored=[None, 2, -100],
    label_type=["i64", "i32"],
)
def loss(
    g: Graph, shape: Shape, reduction: str | None, weighted: bool, ignored: int | None, label_type: str
) -> list[Value]:
    classes = [*range(shape[1]), *([] if ignored is None else [ignored])]
    inputs = [g.input("f32", shape), g.input(label_type, (shape[0], *shape[2:]), choice(classes))]
    weights = g.input("f32", shape[1:2], uniform(0.5, 2)) if weighted else None
    outputs = 2 if g.op == "SoftmaxCrossEntropyLoss" else 1
    return g.nodes(g.op, outputs, *inputs, weights, reduction=reduction, ignore_index=ignored)


@family(["Softmax", "LogSoftmax"], dtype=["f16", "f32"], rows=[8, 1])
def long_tail(g: Graph, dtype: str, rows: int) -> Value:
    """One large term, then a thousand that are each too small for a half-precision sum to notice."""

    def logits(rng: Generator, shape: Shape, dtype: np.dtype[Any]) -> ArrayLike:
        return rng.uniform(-9.6, -9.2, shape) * (np.arange(shape[-1]) > 0)

    return g.node(g.op, g.input(dtype, (rows, 1024), logits))
