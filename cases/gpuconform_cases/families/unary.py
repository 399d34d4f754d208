"""Functions of one number that have no attribute."""

import numpy as np

from gpuconform_cases import sweeps
from gpuconform_cases.case import Array
from gpuconform_cases.definitions import defines
from gpuconform_cases.family import family
from gpuconform_cases.graph import Graph, Value
from gpuconform_cases.values import PROFILES, Sampler, Shape, choice, uniform

MAP_SHAPES: list[Shape] = [(2, 4), (), (2, 1, 3, 1, 1), (3, 0), (33, 67)]
"""Fewer than `sweeps.SHAPES`, since a map sees only the number of elements: each residue of it is here."""

_HUGE: list[float] = np.geomspace(100, 6e4, 64).tolist()

REAL_LINE: dict[str, Sampler] = {
    "tens": uniform(-12, 12),
    "near_zero": uniform(-0.01, 0.01),
    "hundreds": uniform(-120, 120),
    "huge": choice([sign * size for size in _HUGE for sign in (1, -1)]),
    "extreme": PROFILES["extreme"],
    "special": PROFILES["special"],
}
"""Where formulas cancel, saturate or overflow on the way to a finite result."""

# The first span of each op is its ordinary one.
_UNIT = {
    "inner": uniform(-0.9, 0.9),
    "near_zero": uniform(-0.01, 0.01),
    "near_one": uniform(0.99, 0.999),
    "ends": choice([-1, -0.5, 0, 0.5, 1]),
    "special": PROFILES["special"],
}
_FROM_ONE = {
    "tens": uniform(1.1, 12),
    "near_one": uniform(1, 1.01),
    "huge": choice(_HUGE),
    "special": PROFILES["special"],
}
_POSITIVE = _FROM_ONE | {"near_zero": uniform(1e-4, 0.01), "squares": choice([n * n for n in range(1, 45)])}
_SPANS = {
    "Acos": _UNIT,
    "Asin": _UNIT,
    "Atanh": _UNIT,
    "Acosh": _FROM_ONE,
    "Log": _POSITIVE,
    "Sqrt": _POSITIVE,
}
# These round nothing, so that magnitude hardly matters.
_EXACT = ("Abs", "Ceil", "Floor", "Neg", "Relu")
_STEPS = {name: PROFILES[name] for name in ("ties", "extreme", "special")}

_COMMON = [
    "Abs", "Acos", "Acosh", "Asin", "Asinh", "Atan", "Atanh", "Ceil", "Cos", "Cosh", "Erf", "Exp", "Floor",
    "HardSwish", "Log", "Neg", "Reciprocal", "Relu", "Sigmoid", "Sin", "Sinh", "Softplus", "Sqrt", "Tan",
    "Tanh",
]  # fmt: skip


def _spans(op: str) -> dict[str, Sampler]:
    return _SPANS.get(op, _STEPS if op in _EXACT else REAL_LINE)


@family(
    [*_COMMON, "Not"],
    dtype=lambda op: [name for name in sweeps.types()(op) if name in ("f32", "f16", "i32", "i64", "bool")],
    shape=MAP_SHAPES,
    values=lambda op: ["normal", "large"] if op in ("Abs", "Neg") else ["normal"],
)
def plain(g: Graph, dtype: str, shape: Shape) -> Value:
    domain = next(iter(_SPANS[g.op].values())) if g.op in _SPANS else None
    return g.node(g.op, g.input(dtype, shape, domain))


@family(_COMMON, bases=[{"dtype": "f16"}], dtype=sweeps.FLOATS, span=_spans)
def spans(g: Graph, dtype: str, span: Sampler) -> Value:
    return g.node(g.op, g.input(dtype, (4, 16), span))


@family(
    ["BitwiseNot", "IsNaN", "Mish", "Round", "Sign", "Softsign"],
    dtype=sweeps.types(),
    shape=[(4, 8), (7,)],
    values=["ties", "large", "special"],
)
def brief(g: Graph, dtype: str, shape: Shape) -> Value:
    return g.node(g.op, g.input(dtype, shape))


@family("IsInf", dtype=sweeps.FLOATS, negative=[None, 0], positive=[None, 0], values=["special", "extreme"])
def signs(g: Graph, dtype: str, negative: int | None, positive: int | None) -> Value:
    return g.node(g.op, g.input(dtype, (5, 7)), detect_negative=negative, detect_positive=positive)


@family(
    ["Expm1", "Log1p"],
    opset=[29],
    dtype=sweeps.FLOATS,
    span={"ordinary": uniform(-0.9, 4), "near_zero": uniform(-0.01, 0.01)},
)
def near_zero(g: Graph, dtype: str, span: Sampler) -> Value:
    return g.node(g.op, g.input(dtype, (5, 7), span))


# The CPU provider stops short of their opset.
@defines("Expm1")
def _expm1(x: Array) -> Array:
    return np.asarray(np.expm1(x))


@defines("Log1p")
def _log1p(x: Array) -> Array:
    return np.asarray(np.log1p(x))
