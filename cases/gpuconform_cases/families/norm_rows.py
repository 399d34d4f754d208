"""What all the norms share: the length of a row, the values in it, and epsilon."""

from typing import Any

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from gpuconform_cases import sweeps
from gpuconform_cases.family import family
from gpuconform_cases.graph import MS, Graph, Value
from gpuconform_cases.values import PROFILES, Sampler, Shape, uniform

GAIN = uniform(0.5, 2)
SHIFT = uniform(-1, 1)

_NORMS = [
    "LayerNormalization", "RMSNormalization", "SimplifiedLayerNormalization", "SkipLayerNormalization",
    "SkipSimplifiedLayerNormalization", "InstanceNormalization", "GroupNorm", "SkipGroupNorm",
]  # fmt: skip


def _faint(rng: Generator, shape: Shape, dtype: np.dtype[Any]) -> ArrayLike:
    """So small that the digits of epsilon show, yet clear of subnormals."""
    most = 1e-2 if dtype.itemsize == 2 else 1e-4
    return uniform(-most, most)(rng, shape, dtype)


def _outlier(rng: Generator, shape: Shape, dtype: np.dtype[Any]) -> ArrayLike:
    """A language model's massive activation, whose square is beyond f16."""
    return np.where(rng.random(shape) < 0.1, 900, np.asarray(PROFILES["normal"](rng, shape, dtype)))


_SIGNALS: dict[str, Sampler] = {
    "normal": PROFILES["normal"],
    "faint": _faint,
    "zeros": PROFILES["zeros"],
    "offset": PROFILES["offset"],
    "outlier": _outlier,
}


def _norm(g: Graph, dtype: str, rows: int, length: int, signal: Sampler, epsilon: float | None) -> Value:
    """The op in its plainest form that normalises `rows` runs of `length` elements."""
    if g.op == "InstanceNormalization":
        x = g.input(dtype, (1, rows, length), signal)
        return g.node(g.op, x, g.input(dtype, [rows], GAIN), g.input(dtype, [rows], SHIFT), epsilon=epsilon)
    shape = (rows, 1, 1, length) if "Group" in g.op else (1, rows, length)
    inputs = [g.input(dtype, shape, signal), g.input(dtype, [length], GAIN)]
    if "Simplified" not in g.op and "RMS" not in g.op:
        inputs.append(g.input(dtype, [length], SHIFT))
    if "Skip" in g.op:
        inputs.insert(3 if "Group" in g.op else 1, g.input(dtype, shape, signal))
    if "Group" in g.op:
        return g.node(MS + g.op, *inputs, epsilon=epsilon, groups=1, activation=0)
    g.opset = 23 if "RMS" in g.op else g.opset
    return g.node(MS + g.op if "Skip" in g.op else g.op, *inputs, epsilon=epsilon)


@family(
    _NORMS,
    bases=[{"signal": "zeros", "epsilon": 1e-12}, {"signal": "faint", "dtype": "f16"}],
    dtype=sweeps.FLOATS,
    signal=_SIGNALS,
    epsilon=[None, 1e-12, 4e-7, 10.0],
    const=[False],
)
def statistics(g: Graph, dtype: str, signal: Sampler, epsilon: float | None) -> Value:
    return _norm(g, dtype, 3, 12, signal, epsilon)


@family(
    # The other two are variants of RMSNormalization and GroupNorm.
    [op for op in _NORMS if op not in ("SimplifiedLayerNormalization", "SkipGroupNorm")],
    bases=[{"dtype": "f16", "length": 2052}],
    dtype=sweeps.FLOATS,
    rows=[3, 1, 70, 0],
    length=lambda op: [8, 1, 5, 6, 0, 65, 2052] + [2, 63, 64, 68, 2049] * (op == "LayerNormalization"),
    const=[False],
)
def rows(g: Graph, dtype: str, rows: int, length: int) -> Value:
    # An epsilon of its own, since with the skip norms' default a row of one element is ill-conditioned.
    return _norm(g, dtype, rows, length, _SIGNALS["normal"], 1e-3)


@family(["LayerNormalization", "InstanceNormalization"], const=[False])
def beyond_grid(g: Graph) -> Value:
    """More rows than one dimension of a dispatch has workgroups."""
    return _norm(g, "f32", 65_600, 4, _SIGNALS["normal"], 0.1)
