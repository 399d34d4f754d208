"""Comparisons, logic, selection and bit operations."""

import itertools

from gpuconform_cases import sweeps
from gpuconform_cases.families.arithmetic import FEW_BROADCASTS, Pair
from gpuconform_cases.family import family
from gpuconform_cases.graph import Graph, Value
from gpuconform_cases.values import DTYPES, Shape, choice, uniform

_COMPARISONS = ["Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual"]


@family(
    _COMPARISONS,
    dtype=sweeps.types(),
    shapes=FEW_BROADCASTS,
    values=["ties", "large", "extreme", "special"],
    opset=[21, 12],
)
def compare(g: Graph, dtype: str, shapes: Pair) -> Value:
    g.assume(g.opset > 12 or dtype == "f32")
    return g.node(g.op, *(g.input(dtype, shape) for shape in shapes))


# Pairs of these differ only where a narrower type, or one of the other signedness, would not tell.
_NEIGHBOURS: dict[str, list[float]] = {
    "i64": [1, 2**32 + 1, 1 - 2**32, 2**31, -(2**31), 2**53, 2**53 + 1],
    "i32": [2**24, 2**24 + 1, 2**31 - 1, 2**31 - 2, -(2**31), -1],
    "u32": [1, 2**31 - 1, 2**31, 2**32 - 2, 2**32 - 1],
    "f32": [1, 1 + 2**-23, 1 - 2**-24, 0.0, -0.0],
    "f16": [1, 1 + 2**-10, 2048, 2050, 0.0, -0.0],
}


@family([*_COMPARISONS, "Max", "Min"], dtype=list(_NEIGHBOURS), const=[False])
def neighbours(g: Graph, dtype: str) -> Value:
    return g.node(g.op, *(g.input(dtype, (8, 8), choice(_NEIGHBOURS[dtype])) for _ in range(2)))


@family("Equal", dtype=["i64", "bool"], shapes=FEW_BROADCASTS, values=["ties"])
def other_types(g: Graph, dtype: str, shapes: Pair) -> Value:
    return compare(g, dtype, shapes)


# Eight rows, since a few random bits often agree with the wrong ones.
_MORE_BITS: list[Pair] = [
    pair
    for a, b in [((8, 4), (8, 1)), ((8, 8), (8,)), ((8, 6), (8, 1)), ((8, 1, 4), (1, 3, 1))]
    for pair in [(a, b), (b, a)]
]


@family(["And", "Or", "Xor"], shapes=lambda op: sweeps.BROADCASTS + _MORE_BITS * (op == "And"))
def broadcast(g: Graph, shapes: Pair) -> Value:
    return compare(g, "bool", shapes)


_Triple = tuple[Shape, Shape, Shape]
_FEW_TRIPLES: list[_Triple] = [
    ((4, 8), (4, 8), (4, 8)), ((7,), (7,), (7,)), ((), (), ()), ((3, 5), (), (3, 5)), ((8, 1), (8, 4), (4,)),
    ((3, 1, 1), (1, 3, 1), (1, 1, 3)), ((0, 4), (1, 4), ()),
]  # fmt: skip
_TRIPLES = [
    *itertools.product([(6, 4), (6, 1), (4,), ()], repeat=3),
    ((5,), (5,), (5,)), ((6,), (6,), (6,)), ((1,), (3, 5), (3, 5)), ((33, 68), (68,), (33, 1)),
    ((2, 1, 3, 1, 2), (3, 1, 2, 1), (2,)),
]  # fmt: skip


@family("Where", shapes=_TRIPLES, opset=[21, 9], values=["normal"])
def patterns(g: Graph, shapes: _Triple) -> Value:
    return typed(g, "f32", shapes)


@family(
    "Where",
    bases=[{"dtype": "i64", "values": "large"}, {"dtype": "bool"}],
    dtype=["f16", "f32", "i32", "u32", "i64", "u8", "bool"],
    shapes=_FEW_TRIPLES,
    values=["normal", "large", "special"],
)
def typed(g: Graph, dtype: str, shapes: _Triple) -> Value:
    return g.node(g.op, g.input("bool", shapes[0]), g.input(dtype, shapes[1]), g.input(dtype, shapes[2]))


@family(
    ["BitwiseAnd", "BitwiseOr", "BitwiseXor"],
    dtype=["i32", "i64", "u32", "i8", "u16"],
    shapes=[FEW_BROADCASTS[0], FEW_BROADCASTS[5]],
    values=["large"],
)
def bits(g: Graph, dtype: str, shapes: Pair) -> Value:
    return compare(g, dtype, shapes)


@family(
    "BitShift",
    bases=[{"direction": "RIGHT"}],
    dtype=["u32", "u8", "u64"],
    direction=["LEFT", "RIGHT"],
    values=["large"],
)
def shift(g: Graph, dtype: str, direction: str) -> Value:
    counts = uniform(0, 8 * DTYPES[dtype].itemsize - 1)
    return g.node(g.op, g.input(dtype, (5, 7)), g.input(dtype, (7,), counts), direction=direction)
