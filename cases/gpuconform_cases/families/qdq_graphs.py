"""Quantised graphs that ONNX Runtime's optimiser rewrites."""

from collections.abc import Callable
from typing import NamedTuple

from onnx import TensorProto

from gpuconform_cases import sweeps
from gpuconform_cases.families.quantization import CODES, SCALES, blocked_shape
from gpuconform_cases.family import family
from gpuconform_cases.graph import Graph, Value
from gpuconform_cases.values import Shape, choice, uniform


class _Mover(NamedTuple):
    """An op that quantisation commutes with. It yields three rows of a given width."""

    source: Callable[[int], Shape]
    apply: Callable[[Graph, Value], Value]


_MOVERS = {
    "Reshape": _Mover(lambda w: (3, w), lambda g, x: g.node("Reshape", x, g.constant([-1]))),
    "Transpose": _Mover(lambda w: (w, 3), lambda g, x: g.node("Transpose", x)),
    "Squeeze": _Mover(lambda w: (3, 1, w), lambda g, x: g.node("Squeeze", x, g.constant([1]))),
    "Unsqueeze": _Mover(lambda w: (3, w), lambda g, x: g.node("Unsqueeze", x, g.constant([0]))),
    "Slice": _Mover(
        lambda w: (3, w + 1), lambda g, x: g.node("Slice", x, *(g.constant([n]) for n in (0, -1, 1)))
    ),
    "MaxPool": _Mover(lambda w: (1, 1, 3, w + 1), lambda g, x: g.node("MaxPool", x, kernel_shape=[1, 2])),
}


@family(
    "DequantizeLinear",
    bases=[{"fan_out": False, "mover": "Slice"}, {"route": "backward"}, {"width": 5, "other": (8,)}],
    mover=_MOVERS,
    route=["forward", "backward", "both"],
    fan_out=[True, False],
    width=[4, 5, 6],
    other=[(7,), (8,), (1, 7), None],
    other_first=[True, False],
    dtype=["u8", "i8"],
    zero=[True, False],
    opset=[21, 13, 19],
    const=[False],
)
def propagation(
    g: Graph,
    mover: _Mover,
    route: str,
    fan_out: bool,
    width: int,
    other: Shape | None,
    other_first: bool,
    dtype: str,
    zero: bool,
) -> list[Value]:
    """The optimiser puts a QuantizeLinear and a DequantizeLinear on the far side of `mover`.

    It moves forward from a DequantizeLinear and backward from a QuantizeLinear. The node that it adds
    shares a cache with a second DequantizeLinear of shape `other`.
    """
    g.assume(zero or dtype == "u8" or route == "forward")
    g.bystanders = {"QuantizeLinear", "DynamicQuantizeLinear"}
    shape = mover.source(width)
    parameters = [g.constant(0.125, "f32"), g.constant(100, dtype) if zero else None]

    def dequantized(shape: Shape) -> Value:
        return g.node("DequantizeLinear", g.input(dtype, shape, CODES), *parameters)

    def second() -> list[Value]:
        return [dequantized(other)] if other else []

    outputs = second() if other_first else []
    moved = mover.apply(
        g, g.input("f32", shape, uniform(-8, 3)) if route == "backward" else dequantized(shape)
    )
    outputs.append(
        g.node("Neg", moved) if route == "forward" else g.node("QuantizeLinear", moved, *parameters)
    )
    if fan_out:
        # Propagating backward would round what this reads, so there it takes the result.
        shared = moved if route != "backward" else g.node("Cast", outputs[-1], to=TensorProto.FLOAT)
        outputs += g.nodes("DynamicQuantizeLinear", 3, shared)
    return outputs if other_first else outputs + second()


@family(
    "MatMulNBits",
    bases=[{"m": 8, "k": 128, "n": 16, "weights": "u4"}],
    weights=["i4", "u4", "i8", "u8"],
    dtype=sweeps.FLOATS,
    m=[1, 3, 8],
    k=[64, 40, 128],
    n=[8, 5, 16],
    block=[32, 16, 64, None],
    zero=[True, False],
    bias=sweeps.FLAGS,
    const=[True],
)
def fused(
    g: Graph, weights: str, dtype: str, m: int, k: int, n: int, block: int | None, zero: bool, bias: bool
) -> Value:
    """MatMul with dequantised constant weights, which the optimiser turns into one MatMulNBits."""
    # The fused node may round its activations to int8, which leaves these as they are.
    a = g.input(dtype, (m, k), choice([-1, 1]))
    per = blocked_shape((k, n), 0, block) if block else (n,)
    b = g.node(
        "DequantizeLinear",
        g.input(weights, (k, n), CODES),
        g.input(dtype, per, SCALES["dyadic"]),
        g.input(weights, per, CODES) if zero else None,
        axis=0 if block else 1,
        block_size=block,
    )
    y = g.node("MatMul", a, b)
    return g.node("Add", y, g.input(dtype, (n,))) if bias else y


@family(
    "MatMulInteger",
    shape=[(2, 3, 8), (1, 7), (17, 68)],
    n=[4, 5],
    weights=["i8", "u8"],
    per_column=sweeps.FLAGS,
    bias=[True, False],
    const=[True, False],
)
def dynamic_chain(g: Graph, shape: Shape, n: int, weights: str, per_column: bool, bias: bool) -> Value:
    """A linear layer of a dynamically quantised transformer."""
    g.bystanders = {"DynamicQuantizeLinear"}
    per = (n,) if per_column else ()
    a, a_scale, a_zero = g.nodes("DynamicQuantizeLinear", 3, g.input("f32", shape))
    # Seven bits, as quantisers use: x86 without VNNI saturates pairs of full-range products.
    b = g.input(weights, (shape[-1], n), uniform(-63, 63))
    sums = g.node("MatMulInteger", a, b, a_zero, g.input(weights, per, uniform(-8, 8)))
    scale = g.node("Mul", a_scale, g.input("f32", per, SCALES["real"]))
    y = g.node("Mul", g.node("Cast", sums, to=TensorProto.FLOAT), scale)
    return g.node("Add", y, g.input("f32", (n,))) if bias else y
