"""Activations with attributes or further inputs, and the contrib ops that fuse a bias into one."""

import math

import numpy as np

from gpuconform_cases import sweeps
from gpuconform_cases.case import Array
from gpuconform_cases.definitions import defines
from gpuconform_cases.families.unary import MAP_SHAPES, REAL_LINE
from gpuconform_cases.family import family
from gpuconform_cases.graph import MS, Graph, Value
from gpuconform_cases.values import PROFILES, Sampler, Shape, fixed, uniform

_RANK_3 = ("BiasAdd", "BiasSplitGelu")
_F16_TOO = [{"dtype": "f16"}]
_SPANS = {"ordinary": uniform(-2, 2), "ties": PROFILES["ties"]} | REAL_LINE
_ALPHAS = [None, 0.5, 0.0, -1.5, 100.0]


def _named(op: str) -> str:
    return op if op in ("Elu", "LeakyRelu", "ThresholdedRelu") else MS + op


@family(
    ["Elu", "LeakyRelu", "ThresholdedRelu", "QuickGelu"],
    bases=_F16_TOO,
    dtype=sweeps.FLOATS,
    alpha=_ALPHAS,
    span=_SPANS,
)
def alpha(g: Graph, dtype: str, alpha: float | None, span: Sampler) -> Value:
    return g.node(_named(g.op), g.input(dtype, (4, 8), span), alpha=alpha)


@family(["Elu", "LeakyRelu", "ThresholdedRelu", "QuickGelu"], shape=MAP_SHAPES, alpha=[0.5, 1e-7, 4e-7])
def plain(g: Graph, shape: Shape, alpha: float) -> Value:
    """The tiny alphas are the same to six decimals, which is all that some shader generators print."""
    return g.node(_named(g.op), g.input("f32", shape), alpha=alpha)


@family(
    "HardSigmoid",
    bases=_F16_TOO,
    dtype=sweeps.FLOATS,
    alpha=_ALPHAS,
    beta=[None, 0.0, -0.25, 2.0],
    shape=[(4, 8), (), (7,), (3, 0)],
    values=["normal", "large", "special"],
)
def line(g: Graph, dtype: str, alpha: float | None, beta: float | None, shape: Shape) -> Value:
    return g.node(g.op, g.input(dtype, shape), alpha=alpha, beta=beta)


@family(["Celu", "Swish"], opset=[24], alpha=[None, 0.5, 2.0], shape=[(4, 8), (7,), (0,)])
def brief(g: Graph, alpha: float | None, shape: Shape) -> Value:
    return g.node(g.op, g.input("f32", shape), alpha=alpha)


@family("Selu", dtype=sweeps.FLOATS, alpha=[None, 0.5], gamma=[None, 3.0], shape=[(4, 8), (7,)])
def scaled(g: Graph, dtype: str, alpha: float | None, gamma: float | None, shape: Shape) -> Value:
    return g.node(g.op, g.input(dtype, shape), alpha=alpha, gamma=gamma)


@family(
    "Shrink", dtype=["f32", "f16", "i32"], bias=[None, 1.0, 1.5], lambd=[None, 1.5], values=["normal", "ties"]
)
def band(g: Graph, dtype: str, bias: float | None, lambd: float | None) -> Value:
    return g.node(g.op, g.input(dtype, (5, 7)), bias=bias, lambd=lambd)


@family(
    "Gelu",
    bases=[{"dtype": "f16"}, {"form": "tanh"}, {"form": "tanh", "dtype": "f16"}],
    dtype=sweeps.FLOATS,
    form=["default", "none", "tanh", "contrib"],
    span=_SPANS,
)
def forms(g: Graph, dtype: str, form: str, span: Sampler) -> Value:
    x = g.input(dtype, (5, 7), span)
    if form == "contrib":
        return g.node(MS + g.op, x)
    return g.node(g.op, x, approximate=None if form == "default" else form)


@family(
    "PRelu",
    dtype=["f32", "f16", "i32", "i64"],
    shapes=[
        ((2, 3, 4), (4,)), ((2, 3, 4), ()), ((2, 3, 4), (3, 1)), ((2, 3, 4), (2, 3, 4)), ((2, 3, 5), (5,)),
        ((1, 3, 2, 2), (3, 1, 1)), ((2, 3, 3, 3), (1, 3, 1, 1)), ((), ()), ((0, 4), (4,)),
        ((33, 68), (33, 1)),
    ],
    opset=[21, 9],
    values=["normal", "large", "zeros", "special"],
)  # fmt: skip
def slopes(g: Graph, dtype: str, shapes: tuple[Shape, Shape]) -> Value:
    g.assume(g.opset > 9 or dtype in sweeps.FLOATS)
    return g.node(g.op, *(g.input(dtype, shape) for shape in shapes))


_BOUNDS: dict[str, tuple[float | None, float | None]] = {
    "both": (0, 1),
    "signed": (-1, 1),
    "none": (None, None),
    "low": (0, None),
    "high": (None, 1),
    "equal": (1, 1),
    "crossed": (1, 0),
    "wide": (-6e4, 6e4),
    "infinite": (-math.inf, math.inf),
    "past_f32_digits": (2**24 + 1, 2**30 + 1),
    "past_32_bits": (-(2**40) - 1, 2**40 + 1),
}


@family(
    "Clip",
    bases=[
        {"dtype": "f16"},
        {"dtype": "i32", "values": "large"},
        {"dtype": "i64", "values": "large"},
    ],
    dtype=["f32", "f16", "i32", "i64", "u32", "i8"],
    bounds=_BOUNDS,
    values=["normal", "large", "extreme", "special"],
)
def bounds(g: Graph, dtype: str, bounds: tuple[float | None, float | None]) -> Value:
    reach = {"f16": 6e4, "i32": 2**31, "u32": 2**31, "i8": 127}.get(dtype, 2**63)
    for bound in filter(None, bounds):
        g.assume(abs(bound) <= reach or (math.isinf(bound) and dtype in sweeps.FLOATS))
        g.assume(bound > 0 or dtype != "u32")
    x = g.input(dtype, (5, 7))
    return g.node(g.op, x, *(None if bound is None else g.input(dtype, (), fixed(bound)) for bound in bounds))


@family("Clip", shape=MAP_SHAPES, opset=[21, 12, 11, 10])
def drawn_bounds(g: Graph, shape: Shape) -> Value:
    """Each draw has other bounds, so that one kept from an earlier run shows."""
    x = g.input("f32", shape)
    if g.opset < 11:
        return g.node(g.op, x, min=-0.5, max=1.0)
    return g.node(g.op, x, g.input("f32", (), uniform(-1, 0)), g.input("f32", (), uniform(0, 1)))


@family("Dropout", dtype=sweeps.FLOATS, outputs=[1, 2], training=[None, False, True], opset=[21, 10])
def inference(g: Graph, dtype: str, outputs: int, training: bool | None) -> list[Value]:
    x = g.input(dtype, (3, 5))
    if training is None:
        return g.nodes(g.op, outputs, x)
    g.assume(g.opset >= 12)
    return g.nodes(g.op, outputs, x, g.constant(0 if training else 0.5, "f32"), g.constant(training, "bool"))


@family(
    ["BiasAdd", "BiasSplitGelu", "BiasGelu", "FastGelu"],
    bases=_F16_TOO,
    dtype=sweeps.FLOATS,
    channels=lambda op: [*sweeps.residues(4), 320, 2052] if op in _RANK_3 else [4, 1, 3, 6, 2052],
    rows=[(1, 2), (2, 3), (1, 1), (3, 37), (1, 0), (), (2, 1, 2, 2)],
    values=["normal", "large", "offset"],
)
def channels(g: Graph, dtype: str, channels: int, rows: Shape) -> Value:
    """`channels` counts those of the output."""
    g.assume(len(rows) == 2 or g.op not in _RANK_3)
    width = 2 * channels if g.op == "BiasSplitGelu" else channels
    x, bias = g.input(dtype, (*rows, width)), g.input(dtype, [width])
    return g.node(MS + g.op, x, bias, g.input(dtype, (*rows, width)) if g.op == "BiasAdd" else None)


@family("FastGelu", bases=_F16_TOO, dtype=sweeps.FLOATS, span=_SPANS, shape=[(2, 4), (7,)])
def without_bias(g: Graph, dtype: str, span: Sampler, shape: Shape) -> Value:
    return g.node(MS + g.op, g.input(dtype, shape, span))


@family(
    ["BiasAdd", "BiasSplitGelu", "BiasGelu", "FastGelu"], length=[6, 12], values=["normal"], const=[False]
)
def misfit_bias(g: Graph, length: int) -> Value:
    g.rejected = True
    x = g.input("f32", (1, 2, 8))
    return g.node(MS + g.op, x, g.input("f32", [length]), x if g.op == "BiasAdd" else None)


def _sigmoid(x: Array) -> Array:
    return np.asarray(np.exp(-np.logaddexp(0, -x)))


@defines(MS + "Gelu", MS + "BiasGelu")
def _gelu(x: Array, bias: Array | float = 0.0) -> Array:
    biased = x + bias
    return np.asarray(biased * np.vectorize(math.erfc, otypes=[float])(-biased / math.sqrt(2)) / 2)


@defines(MS + "FastGelu")
def _fast_gelu(x: Array, bias: Array | None = None) -> Array:
    biased = x if bias is None else x + bias
    return np.asarray(biased * _sigmoid(math.sqrt(8 / math.pi) * (biased + 0.044715 * biased**3)))


@defines(MS + "QuickGelu")
def _quick_gelu(x: Array, *, alpha: float = 1.702) -> Array:
    return np.asarray(x * _sigmoid(alpha * x))


@defines(MS + "BiasAdd")
def _bias_add(x: Array, bias: Array, skip: Array) -> Array:
    return np.asarray(x + bias + skip)


@defines(MS + "BiasSplitGelu")
def _bias_split_gelu(x: Array, bias: Array) -> Array:
    value, gate = np.split(x + bias, 2, axis=-1)
    return np.asarray(value * _gelu(gate))
