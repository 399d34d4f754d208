"""Fused gates of recurrent and hybrid decoders."""

import numpy as np

from gpuconform_cases import sweeps
from gpuconform_cases.case import Array
from gpuconform_cases.definitions import defines
from gpuconform_cases.families.gate_math import rms_norm, sigmoid, softplus
from gpuconform_cases.family import family
from gpuconform_cases.graph import MS, Graph, Value
from gpuconform_cases.values import Shape, uniform

_VALUES = ["normal", "large", "zeros", "offset"]


@family("GatedAdd", dtype=sweeps.FLOATS, shape=[s for s in sweeps.SHAPES if s and s[-1]], values=_VALUES[:3])
def by_row(g: Graph, dtype: str, shape: Shape) -> Value:
    return g.node(MS + g.op, g.input(dtype, shape), g.input(dtype, shape), g.input(dtype, (*shape[:-1], 1)))


@defines(MS + "GatedAdd")
def _gated_add(x: Array, y: Array, gate: Array) -> Array:
    return np.asarray(x + y * gate)


@family(
    "GatedRMSNorm",
    bases=[{"dtype": "f16"}],
    dtype=sweeps.FLOATS,
    rows=[(2, 3), (), (70,), (2, 0)],
    heads=[2, 1],
    width=[8, 1, 3, 6, 65, 300],
    activation=[None, "swish", "sigmoid"],
    epsilon=[None, 0.5, 1e-12],
    values=_VALUES,
)
def gated_heads(
    g: Graph, dtype: str, rows: Shape, heads: int, width: int, activation: str | None, epsilon: float | None
) -> Value:
    shape = (*rows, heads * width)
    x, scale, gate = g.input(dtype, shape), g.input(dtype, [width], uniform(-2, 2)), g.input(dtype, shape)
    return g.node(MS + g.op, x, scale, gate, activation=activation, epsilon=epsilon)


@defines(MS + "GatedRMSNorm")
def _gated_rms_norm(
    x: Array, scale: Array, gate: Array, *, activation: str = "silu", epsilon: float = 1e-5
) -> Array:
    normed = rms_norm(x.reshape(-1, len(scale)), scale, epsilon).reshape(x.shape)
    return np.asarray(normed * sigmoid(gate) * (1 if activation == "sigmoid" else gate))


@family(
    "LinearAttentionGate",
    bases=[{"dtype": "f16"}],
    dtype=sweeps.FLOATS,
    shape=[(2, 3, 4), (1, 1, 1), (1, 2, 7), (2, 33, 6), (2, 0, 4)],
    rate=["wanted", "absent", "unused"],
    values=_VALUES,
)
def decay_and_rate(g: Graph, dtype: str, shape: Shape, rate: str) -> list[Value]:
    return g.nodes(
        MS + g.op,
        2 if rate == "wanted" else 1,
        g.input(dtype, shape),
        g.input("f32", shape[-1:], uniform(-2, 2)),
        g.input("f32", shape[-1:], uniform(-4, -0.25)),
        None if rate == "absent" else g.input(dtype, shape),
    )


@defines(MS + "LinearAttentionGate")
def _decay_and_rate(a: Array, bias: Array, scale: Array, b: Array | None = None) -> list[Array | None]:
    return [scale * softplus(a + bias), None if b is None else sigmoid(b)]


@family(
    "ScaledSiLU",
    bases=[{"dtype": "f16", "scale": "f16"}],
    dtype=sweeps.FLOATS,
    shape=[(2, 4), (), (5,), (6,), (2, 1, 3, 2, 2), (0, 4), (33, 68)],
    alpha=[None, 0.25, -3.0],
    scale=[None, *sweeps.FLOATS],
    values=_VALUES,
)
def scaled(g: Graph, dtype: str, shape: Shape, alpha: float | None, scale: str | None) -> Value:
    return g.node(MS + g.op, g.input(dtype, shape), scale and g.input(scale, (), uniform(-2, 2)), alpha=alpha)


@defines(MS + "ScaledSiLU")
def _scaled_silu(x: Array, scale: Array | None = None, *, alpha: float = 1.0) -> Array:
    z = x * (alpha if scale is None else scale)
    return np.asarray(z * sigmoid(z))
