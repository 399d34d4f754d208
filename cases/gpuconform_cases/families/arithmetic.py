"""Binary and variadic arithmetic."""

from gpuconform_cases import sweeps
from gpuconform_cases.family import family
from gpuconform_cases.graph import Graph, Value
from gpuconform_cases.values import PROFILES, Sampler, Shape, choice, uniform

Pair = tuple[Shape, Shape]

FEW_BROADCASTS: list[Pair] = [
    ((4, 8), (4, 8)), ((7,), (7,)), ((2, 4), ()), ((), (2, 4)), ((2, 4), (2, 1)), ((3, 1), (1, 5)),
    ((2, 1), (2, 4)), ((2, 3, 4), (4,)), ((0, 4), (1, 4)),
]  # fmt: skip
"""One pair for each way of reading the operands, for ops that share their indexing with a swept one."""


def _divisors(dtype: str) -> Sampler:
    """Not -1, by which the lowest integer cannot be divided."""
    if dtype in sweeps.FLOATS:
        return uniform(-4, 4)
    return choice([1, 2, 3, 7, 10, 127] if dtype.startswith("u") else [1, 2, 3, 7, 127, -2, -3, -10])


@family(
    ["Add", "Sub", "Mul"],
    bases=[{"dtype": "i64", "values": "large"}],
    dtype=sweeps.types(),
    shapes=lambda op: sweeps.BROADCASTS if op == "Add" else FEW_BROADCASTS,
    values=sweeps.EXTREMES,
)
def broadcast(g: Graph, dtype: str, shapes: Pair) -> Value:
    return g.node(g.op, *(g.input(dtype, shape) for shape in shapes))


@family(
    ["Add", "Mul", "Max"],
    bases=[{"dtype": "i32", "values": "large"}],
    dtype=["f16", "i32", "u32"],
    shapes=FEW_BROADCASTS[:3],
    values=["normal", "large", "extreme"],
)
def other_types(g: Graph, dtype: str, shapes: Pair) -> Value:
    return broadcast(g, dtype, shapes)


@family(["Mul", "Max"], dtype=sweeps.FLOATS, shape=[(2, 4), (7,)], opset=[21, 8], values=["normal"])
def with_itself(g: Graph, dtype: str, shape: Shape) -> Value:
    x = g.input(dtype, shape)
    return g.node(g.op, x, x)


@family("Add", shapes=[((2, 4), (3,)), ((2, 4), (4, 2)), ((2,), (0,))], values=["normal"])
def misfit(g: Graph, shapes: Pair) -> Value:
    g.rejected = True
    return broadcast(g, "f32", shapes)


@family(
    "Div",
    bases=[{"dtype": "f16"}, {"dtype": "i32", "values": "large"}, {"dtype": "i64", "values": "large"}],
    dtype=sweeps.types(),
    shapes=FEW_BROADCASTS,
    values=["normal", "large", "extreme", "special"],
)
def quotient(g: Graph, dtype: str, shapes: Pair) -> Value:
    return g.node(g.op, g.input(dtype, shapes[0]), g.input(dtype, shapes[1], _divisors(dtype)))


@family(
    "Mod",
    bases=[{"dtype": "i64", "fmod": 0, "values": "large"}],
    dtype=["f32", "f16", "i32", "i64", "u8"],
    fmod=[1, 0],
    shapes=[FEW_BROADCASTS[0], FEW_BROADCASTS[5]],
)
def remainder(g: Graph, dtype: str, fmod: int, shapes: Pair) -> Value:
    g.assume(fmod or dtype not in sweeps.FLOATS)
    return g.node(g.op, g.input(dtype, shapes[0]), g.input(dtype, shapes[1], _divisors(dtype)), fmod=fmod)


_POWERS = {
    "positive": (uniform(0.25, 4), uniform(-3, 3)),
    "negative_base": (uniform(-4, -0.25), choice([-3, -2, -1, 0, 1, 2, 3, 4, 5])),
    "zero_base": (choice([0]), choice([0, 0.5, 1, 2, 3])),
    "unit_base": (choice([-1, 1]), choice([-1001, -2, 0, 7, 1000, 2047])),
    "near_one": (uniform(0.99, 1.01), uniform(-300, 300)),
    "special": (PROFILES["special"], PROFILES["special"]),
}


@family(
    "Pow",
    bases=[{"dtype": "f16"}],
    dtype=sweeps.FLOATS,
    operands=_POWERS,
    shapes=FEW_BROADCASTS,
    opset=[21, 7],
)
def real(g: Graph, dtype: str, operands: tuple[Sampler, Sampler], shapes: Pair) -> Value:
    return g.node(g.op, *(g.input(dtype, *drawn) for drawn in zip(shapes, operands, strict=True)))


@family(
    "Pow",
    bases=[{"dtype": "f16"}],
    dtype=sweeps.FLOATS,
    exponent=[2.0, 0.5, -0.5, 0.0, 1.0, -1.0, 3.0, -2.0, 1.5],
    shape=[(), (1,)],
)
def scalar_exponent(g: Graph, dtype: str, exponent: float, shape: Shape) -> Value:
    """The exponents that providers rewrite as a product, a root or a reciprocal."""
    base = g.input(dtype, (5, 7), uniform(-4 if exponent.is_integer() else 0.1, 4))
    return g.node(g.op, base, g.input(dtype, shape, choice([exponent])))


_WHOLE_POWERS = {
    "small": (choice([1, 2, 3, 5, 7]), choice([0, 1, 2, 3, 4])),
    "negative_base": (choice([-7, -3, -2, -1]), choice([0, 1, 2, 3, 4])),
    "zero_base": (choice([0]), choice([0, 1, 2])),
    "past_f32_digits": (choice([3]), choice([16, 17, 18, 19])),
    "negative_exponent": (choice([-1, 1, 2]), choice([-3, -2, -1])),
}


@family(
    "Pow",
    bases=[{"exponent": "f32"}, {"dtype": "f32"}],
    dtype=["i32", "i64", "f32", "f16"],
    exponent=["i32", "i64", "f32", "f16"],
    operands=_WHOLE_POWERS,
    shape=[(4, 8), ()],
)
def whole(g: Graph, dtype: str, exponent: str, operands: tuple[Sampler, Sampler], shape: Shape) -> Value:
    return g.node(g.op, g.input(dtype, (4, 8), operands[0]), g.input(exponent, shape, operands[1]))


@family("Pow", exponent=[0.5, 1.5], shape=[(), (4, 8)])
def mixed_types(g: Graph, exponent: float, shape: Shape) -> Value:
    """Not for an integer base, since ONNX does not say how its fractional power is rounded."""
    base = g.input("f16", (4, 8), choice([2, 3, 5, 7, 10, 60]))
    return g.node(g.op, base, g.input("f32", shape, choice([exponent])))


@family(
    ["Max", "Min"],
    dtype=sweeps.types(),
    shapes=FEW_BROADCASTS,
    values=sweeps.EXTREMES,
)
def pair(g: Graph, dtype: str, shapes: Pair) -> Value:
    return broadcast(g, dtype, shapes)


_OPERAND_SHAPES: dict[str, list[Shape]] = {
    "same": [(2, 4)],
    "odd": [(7,)],
    "growing": [(), (4,), (3, 1), (2, 1, 1)],
    "shrinking": [(2, 3, 4), (3, 1), (4,), ()],
    "empty_last": [(1, 4), (4,), (0, 4)],
}


@family(
    ["Max", "Min", "Sum", "Mean"],
    count=lambda op: [4, *sweeps.ARITIES] if op == "Max" else [4, 1, 2, 9, 49],
    shapes=_OPERAND_SHAPES,
    dtype=sweeps.FLOATS,
)
def variadic(g: Graph, count: int, shapes: list[Shape], dtype: str) -> Value:
    return g.node(g.op, *(g.input(dtype, shapes[n % len(shapes)]) for n in range(count)))
