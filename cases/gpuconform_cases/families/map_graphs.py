"""Graphs of elementwise nodes: exact ratios, patterns that optimisers fuse, and buffer reuse."""

import math
from collections.abc import Callable

from gpuconform_cases import sweeps
from gpuconform_cases.families.casts import onnx_type
from gpuconform_cases.family import family
from gpuconform_cases.graph import Graph, Value
from gpuconform_cases.values import Shape, choice, uniform

_SHAPES: list[Shape] = [(2, 3, 8), (7,), (33, 68)]


@family(
    ["Ceil", "Floor", "Cast"],
    dtype=sweeps.FLOATS,
    divisors=[(256,), ()],
    sign={"positive": 1, "negative": -1},
)
def exact_ratio(g: Graph, dtype: str, divisors: Shape, sign: int) -> Value:
    """Shape arithmetic in exported models: a quotient one ULP off is then off by a whole unit."""
    factors = range(1, 45 if dtype == "f16" else 1000)
    quotient = g.input(dtype, (256,), choice([sign * n for n in factors]))
    divisor = g.input(dtype, divisors, choice(factors))
    ratio = g.node("Div", g.node("Mul", quotient, divisor), divisor)
    return g.node(g.op, ratio, to=onnx_type("i32") if g.op == "Cast" else None)


@family(
    ["Gelu", "FastGelu"],
    dtype=sweeps.FLOATS,
    shape=_SHAPES,
    bias=sweeps.FLAGS,
    halved=["last", "first"],
    opset=[21, 13],
)
def decomposed(g: Graph, dtype: str, shape: Shape, bias: bool, halved: str) -> Value:
    def with_number(op: str, x: Value, number: float) -> Value:
        return g.node(op, x, g.constant(number, dtype))

    x = g.input(dtype, shape)
    if bias:
        x = g.node("Add", x, g.input(dtype, shape[-1:]))
    if g.op == "Gelu":
        curve = g.node("Erf", with_number("Div", x, math.sqrt(2)))
    else:
        cubic = g.node("Add", x, with_number("Mul", with_number("Pow", x, 3), 0.044715))
        curve = g.node("Tanh", with_number("Mul", cubic, math.sqrt(2 / math.pi)))
    gate = with_number("Add", curve, 1)
    if halved == "first":
        return g.node("Mul", with_number("Mul", x, 0.5), gate)
    return with_number("Mul", g.node("Mul", x, gate), 0.5)


@family(
    "QuickGelu", dtype=sweeps.FLOATS, shape=_SHAPES, alpha=[1.702, None, -0.5], gate_is_output=sweeps.FLAGS
)
def gated(g: Graph, dtype: str, shape: Shape, alpha: float | None, gate_is_output: bool) -> list[Value]:
    x = g.input(dtype, shape)
    gate = g.node("Sigmoid", x if alpha is None else g.node("Mul", x, g.constant(alpha, dtype)))
    return [g.node("Mul", x, gate), *[gate] * gate_is_output]


def _relu_clip(g: Graph, x: Value, dtype: str) -> Value:
    return g.node("Clip", g.node("Relu", x), g.constant(-1, dtype), g.constant(1.5, dtype))


def _reciprocal_mul(g: Graph, x: Value, dtype: str) -> Value:
    return g.node("Mul", g.node("Div", g.constant(1, dtype), g.input(dtype, (8,), uniform(0.5, 4))), x)


def _not_where(g: Graph, x: Value, dtype: str) -> Value:
    return g.node("Where", g.node("Not", g.input("bool", (3, 8))), x, g.input(dtype, (8,)))


def _neutral_operands(g: Graph, x: Value, dtype: str) -> Value:
    """They change no value, but they do raise the rank."""
    return g.node("Neg", g.node("Mul", g.node("Add", x, g.constant(0, dtype)), g.constant([[[1]]], dtype)))


def _through_integers(g: Graph, x: Value, dtype: str) -> Value:
    return g.node("Neg", g.node("Cast", g.node("Cast", x, to=onnx_type("i32")), to=onnx_type(dtype)))


def _same_twice(g: Graph, x: Value, dtype: str) -> Value:
    """Two of the three nodes are a common subexpression, and one differs only in an attribute."""
    first, twin, other = (g.node("LeakyRelu", x, alpha=alpha) for alpha in (0.5, 0.5, 0.25))
    return g.node("Add", g.node("Add", first, twin), other)


_Rewrite = Callable[[Graph, Value, str], Value]
_REWRITES: dict[str, _Rewrite] = {
    "Clip": _relu_clip,
    "Div": _reciprocal_mul,
    "Where": _not_where,
    "Mul": _neutral_operands,
    "Cast": _through_integers,
    "LeakyRelu": _same_twice,
}


@family(list(_REWRITES), dtype=sweeps.FLOATS, const=[False])
def rewritten(g: Graph, dtype: str) -> Value:
    return _REWRITES[g.op](g, g.input(dtype, (3, 8)), dtype)


@family(
    "Add",
    dtype=["f32", "f16", "i32"],
    shape=_SHAPES,
    length=[6, 2, 17, 40],
    skip=[1, 2, 3],
    outputs=["last", "middle", "every"],
    values=["integers"],
)
def chain(g: Graph, dtype: str, shape: Shape, length: int, skip: int, outputs: str) -> list[Value]:
    """Intermediates of one size, each read again `skip` nodes later, so that a buffer freed early shows."""
    made = [g.input(dtype, shape)]
    step = g.input(dtype, shape)
    for n in range(length):
        # Max and Min keep the values small and whole, and so exact.
        op = ("Add", "Max", "Sub", "Min")[n % 4]
        made.append(g.node(op, made[-1], made[max(len(made) - 1 - skip, 0)] if n % 2 else step))
    return {"last": made[-1:], "middle": [made[length // 2], made[-1]], "every": made[1:]}[outputs]


@family(
    "Sub",
    dtype=sweeps.FLOATS,
    shape=_SHAPES,
    width=[3, 2, 9],
    root_is_output=sweeps.FLAGS,
    values=["integers"],
)
def diamond(g: Graph, dtype: str, shape: Shape, width: int, root_is_output: bool) -> list[Value]:
    """The branches could all run in place, but only the last of them may."""
    root = g.node("Sub", g.input(dtype, shape), g.input(dtype, shape))
    total, *others = (g.node(("Relu", "Neg", "Abs")[n % 3], root) for n in range(width))
    for branch in others:
        total = g.node("Sub", branch, total)
    return [total, *[root] * root_is_output]


@family("Not", count=[7, 5, 6, 33], values=["normal"])
def mixed_widths(g: Graph, count: int) -> list[Value]:
    """Buffers pass between floats and packed bools, whose tails then hold another tensor's bytes."""
    a, b = g.input("f32", [count]), g.input("f32", [count])
    flipped = g.node("Not", g.node("Less", g.node("Neg", a), b))
    chosen = g.node("Where", flipped, a, b)
    both = g.node("And", flipped, g.node("Greater", chosen, b))
    return [g.node("Cast", both, to=onnx_type("f32")), flipped, chosen]


@family("Greater", values=["normal"], const=[False])
def folded_grid(g: Graph) -> Value:
    """Over 65,535 workgroups of 64 threads of 4 elements, from small inputs and into bytes."""
    return g.node(g.op, g.input("f32", (4099, 1)), g.input("f32", (4096,)))
