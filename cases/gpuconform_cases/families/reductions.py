"""The Reduce ops, ArgMax and ArgMin."""

import math
from typing import Any

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from gpuconform_cases import sweeps
from gpuconform_cases.family import family
from gpuconform_cases.graph import Graph, Value
from gpuconform_cases.values import Sampler, Shape, fixed, uniform

Layout = tuple[Shape, tuple[int, ...]]
"""A shape and the axes to reduce."""

_SELECTING = ["ReduceMax", "ReduceMin"]
_LOGARITHMIC = ["ReduceLogSum", "ReduceLogSumExp"]
_ARITHMETIC = ["ReduceSum", "ReduceMean", "ReduceProd", "ReduceL1", "ReduceL2", "ReduceSumSquare"]
_REDUCE = [*_ARITHMETIC, *_SELECTING, *_LOGARITHMIC]
_ARG = ["ArgMax", "ArgMin"]

# Runtimes give each of many short rows a thread, and each of a few long ones a workgroup.
_MANY_ROWS: Layout = ((1030, 3), (1,))
_LONG_ROWS: Layout = ((2, 2049), (1,))
_LAYOUTS: list[Layout] = [
    ((2, 3, 4), (-1,)), ((2, 3, 4), (1,)), ((2, 3, 4), (0, 2)), ((2, 3, 4), (0, 1, 2)), ((3, 1), (1,)),
    ((0, 3), (0,)), ((0, 3), (1,)), ((3, 2, 1030), (0,)),
]  # fmt: skip
_MORE_LAYOUTS: list[Layout] = [
    *[((3, length), (1,)) for length in (5, 6, 7, 32, 33, 65, 256, 257, 2052)],
    ((5,), (0,)), ((2, 3, 4), (0,)), ((2, 3, 4), (2, -3)), ((2, 3, 4), (-1, -2)), ((1, 3, 1, 4), (0, 2)),
    ((2, 3, 2, 2, 3), (1, 3)), ((2, 1, 2, 3, 2, 3), (0, 3, 5)), ((2, 0, 3), (1,)), ((2, 0, 3), (0, 1, 2)),
    ((0, 0), (1,)), ((68, 33), (0,)), ((3, 1030, 2), (0, 2)), ((1030, 3, 2), (2, 1)), ((1030, 3, 2), (1,)),
]  # fmt: skip


def _near_unit(rng: Generator, shape: Shape, dtype: np.dtype[Any]) -> ArrayLike:
    """Factors whose product stays in range however many there are."""
    return np.asarray(rng.choice([-1, 1], shape) * 2 ** rng.uniform(-0.1, 0.1, shape))


def _floats(g: Graph, dtype: str, shape: Shape) -> Value:
    domains: dict[str, Sampler] = {"ReduceProd": _near_unit, "ReduceLogSum": uniform(0.5, 40)}
    return g.input(dtype, shape, domains.get(g.op))


def _reduce(g: Graph, x: Value, axes: tuple[int, ...], *, fed: bool = False, **attributes: Any) -> Value:
    if g.opset < (13 if g.op == "ReduceSum" else 18):
        g.assume(g.opset >= 11 or min(axes) >= 0)
        return g.node(g.op, x, axes=axes, **attributes)
    return g.node(
        g.op, x, g.input("i64", [len(axes)], fixed(axes)) if fed else g.constant(axes), **attributes
    )


def _length(g: Graph, layout: Layout) -> int:
    length = math.prod(layout[0][axis] for axis in layout[1])
    # The mean of nothing is undefined.
    g.assume(length or g.op != "ReduceMean")
    return length


@family(
    _REDUCE,
    layout=lambda op: _LAYOUTS + _MORE_LAYOUTS * (op in ("ReduceSum", "ReduceMax")),
    keepdims=[None, 0],
    opset=[21, 17, 11],
    values=["normal"],
    const=[False],
)
def along(g: Graph, layout: Layout, keepdims: int | None) -> Value:
    _length(g, layout)
    return _reduce(g, _floats(g, "f32", layout[0]), layout[1], fed=True, keepdims=keepdims)


@family(
    "ReduceSum",
    bases=[{"keepdims": 0}],
    layout=[_MANY_ROWS, ((3, 1030), (0,)), ((3, 2, 1030), (0, 1)), ((2, 0, 3), (1,)), ((2, 3, 4), (0, 1, 2))],
    keepdims=[1, 0],
    opset=[21, 7],
    values=["integers"],
    const=[False],
)
def short_rows(g: Graph, layout: Layout, keepdims: int) -> Value:
    return _reduce(g, g.input("f32", layout[0]), layout[1], keepdims=keepdims)


def _profiles(op: str) -> list[str]:
    if op in _SELECTING:
        return ["normal", "negative", "offset", "lowest", "extreme"]
    if op == "ReduceLogSumExp":
        return ["normal", "large", "offset", "lowest"]
    return ["normal", "integers", "carry", "offset"]


@family(
    _REDUCE,
    bases=[{"dtype": "f16"}, {"dtype": "f16", "layout": _LONG_ROWS, "values": "offset"}],
    dtype=sweeps.FLOATS,
    layout=[((3, 300), (1,)), ((1030, 31), (1,)), _LONG_ROWS],
    values=_profiles,
)
def floats(g: Graph, dtype: str, layout: Layout) -> Value:
    return _reduce(g, _floats(g, dtype, layout[0]), layout[1])


@family(
    [*_ARITHMETIC, *_SELECTING],
    bases=[{"wide": True}],
    dtype=lambda op: [name for name in sweeps.types()(op) if name not in sweeps.FLOATS],
    wide=sweeps.FLAGS,
    layout=[((4, 5), (1,)), _MANY_ROWS, ((2, 65), (1,)), ((2, 0), (1,))],
)
def integers(g: Graph, dtype: str, wide: bool, layout: Layout) -> Value:
    """`wide` values are as large as they can be without overflow, whose result is unspecified."""
    length = _length(g, layout)
    g.assume(not wide or (length and dtype != "bool"))
    # The only oracle for this one gives uint64.
    g.assume((g.op, dtype) != ("ReduceSumSquare", "u32"))
    room = 2 ** (int(dtype[1:]) - 1) - 1 if wide else 1000
    # The CPU provider does integer arithmetic in doubles.
    room = room if g.op in _SELECTING else min(room, 2**53)
    if g.op == "ReduceProd":
        most = max(1, int(room ** (1 / max(length, 1))))
    elif g.op in ("ReduceL2", "ReduceSumSquare"):
        most = math.isqrt(room // max(length, 1))
    else:
        most = room if g.op in _SELECTING else room // max(length, 1)
    return _reduce(g, g.input(dtype, layout[0], uniform(-most, most)), layout[1])


@family(
    _REDUCE,
    bases=[{"noop": 1}],
    noop=[0, 1],
    empty_list=sweeps.FLAGS,
    shape=[(2, 3), ()],
    keepdims=[1, 0],
    values=["normal"],
)
def no_axes(g: Graph, noop: int, empty_list: bool, shape: Shape, keepdims: int) -> Value:
    g.assume(keepdims or not noop)
    axes = g.constant([]) if empty_list else None
    return g.node(g.op, _floats(g, "f32", shape), axes, noop_with_empty_axes=noop, keepdims=keepdims)


@family(
    _ARG,
    bases=[{"last": 1, "values": "ties"}],
    shape=[(3, 4, 9), (7,), (2, 3, 1), (2, 1, 3, 2, 5), (0, 2, 3), (2, 33, 68)],
    axis=[-1, None, 1, -3],
    keepdims=[None, 0],
    last=[None, 1],
    opset=[21, 12, 11, 7],
    values=["normal", "ties", "zeros"],
)
def position(g: Graph, shape: Shape, axis: int | None, keepdims: int | None, last: int | None) -> Value:
    g.assume(last is None or g.opset >= 12)
    g.assume(-len(shape) <= (axis or 0) < len(shape) and shape[axis or 0])
    if axis is not None and g.opset < 11:
        axis %= len(shape)
    return g.node(g.op, g.input("f32", shape), axis=axis, keepdims=keepdims, select_last_index=last)


@family(
    _ARG,
    bases=[{"dtype": "f16", "length": 4100, "values": "large"}],
    dtype=sweeps.types(),
    length=[9, 4100],
    values=["extreme", "large", "lowest"],
)
def compared(g: Graph, dtype: str, length: int) -> Value:
    return g.node(g.op, g.input(dtype, (6, length)), axis=1)


@family(["ReduceSum", "ReduceMax", *_ARG, "Softmax"], axis=[2, -3], values=["normal"])
def bad_axis(g: Graph, axis: int) -> Value:
    g.rejected = True
    x = g.input("f32", (2, 3))
    return _reduce(g, x, (axis,)) if g.op in _REDUCE else g.node(g.op, x, axis=axis)
