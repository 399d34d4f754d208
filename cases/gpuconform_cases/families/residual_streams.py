"""Hyper-connections: ops on a residual that is split into several streams, or branches."""

from typing import Any

import numpy as np

from gpuconform_cases import sweeps
from gpuconform_cases.case import Array
from gpuconform_cases.definitions import defines
from gpuconform_cases.families.gate_math import rms_norm, sigmoid
from gpuconform_cases.family import family
from gpuconform_cases.graph import MS, Graph, Value
from gpuconform_cases.values import Shape, uniform

_GAINS = uniform(-2, 2)
_SWEPT: dict[str, Any] = {
    "dtypes": sweeps.FLOAT_PAIRS,
    "rows": [(2, 3), (), (70,), (0,)],
    "branches": [4, 1, 3],
    "width": [8, 1, 3, 4, 6, 65, 300],
    "flat": sweeps.FLAGS,
}


def _streams(g: Graph, dtype: str, rows: Shape, branches: int, width: int, flat: bool) -> Value:
    return g.input(dtype, (*rows, branches * width) if flat else (*rows, branches, width))


def _gains(g: Graph, dtype: str, rows: Shape, branches: int, width: int, per: str) -> Value:
    trailing = {
        "branch": (branches,),
        "column": (branches, 1),
        "element": (branches, width),
        "flat": (branches * width,),
        "feature": (width,),
    }
    return g.input(dtype, (*rows, *trailing[per]), _GAINS)


def _grouped(x: Array, branches: int) -> Array:
    return x.reshape(*x.shape[:-1], branches, x.shape[-1] // branches) if branches else x


def _spread(gains: Array, streams: Array) -> Array:
    """Gains with one axis for the branches and one for the features."""
    return gains if gains.ndim == streams.ndim else _grouped(gains, streams.shape[-2])


@family(
    "BranchwiseRMSNorm",
    bases=[{"dtypes": ("f16", "f16"), "flat": True}],
    **_SWEPT,
    scale=["element", "flat", "feature", None],
    epsilon=[None, 0.5, 1e-12],
    values=["normal", "large", "zeros", "offset"],
)
def branch_norm(
    g: Graph,
    dtypes: tuple[str, str],
    rows: Shape,
    branches: int,
    width: int,
    flat: bool,
    scale: str | None,
    epsilon: float | None,
) -> Value:
    x = _streams(g, dtypes[0], rows, branches, width, flat)
    weight = scale and _gains(g, dtypes[1], (), branches, width, scale)
    return g.node(MS + g.op, x, weight, num_branches=branches if flat else None, epsilon=epsilon)


@defines(MS + "BranchwiseRMSNorm")
def _branch_norm(
    x: Array, scale: Array | None = None, *, num_branches: int = 0, epsilon: float = 1e-5
) -> Array:
    streams = _grouped(x, num_branches)
    weight = None if scale is None else scale.reshape(-1, streams.shape[-1])
    return rms_norm(streams, weight, epsilon).reshape(x.shape)


@family(
    "HyperConnectionPreMix",
    bases=[{"flat": True, "gains": "flat"}],
    **_SWEPT,
    gains=["branch", "column", "element", "flat"],
    scale=[None, -0.3],
)
def merge(
    g: Graph,
    dtypes: tuple[str, str],
    rows: Shape,
    branches: int,
    width: int,
    flat: bool,
    gains: str,
    scale: float | None,
) -> Value:
    g.assume(flat or gains != "flat")
    x = _streams(g, dtypes[0], rows, branches, width, flat)
    mix = _gains(g, dtypes[1], rows, branches, width, gains)
    return g.node(MS + g.op, x, mix, num_branches=branches if flat else None, reduction_scale=scale)


@defines(MS + "HyperConnectionPreMix")
def _merge(x: Array, gains: Array, *, num_branches: int = 0, reduction_scale: float = 1.0) -> Array:
    streams = _grouped(x, num_branches)
    return np.asarray(reduction_scale * (streams * _spread(gains, streams)).sum(-2))


@family(
    "HyperConnectionPostMix",
    bases=[{"flat": True, "gains": "element", "crossed": False}],
    **_SWEPT,
    gains=["branch", "column", "element"],
    crossed=[True, False],
)
def inject(
    g: Graph,
    dtypes: tuple[str, str],
    rows: Shape,
    branches: int,
    width: int,
    flat: bool,
    gains: str,
    crossed: bool,
) -> Value:
    return g.node(
        MS + g.op,
        _streams(g, dtypes[0], rows, branches, width, flat),
        g.input(dtypes[0], (*rows, width)),
        _gains(g, dtypes[1], rows, branches, width, gains),
        g.input(dtypes[1], (*rows, branches, branches), _GAINS) if crossed else None,
        num_branches=branches if flat else None,
    )


@defines(MS + "HyperConnectionPostMix")
def _inject(
    x: Array, block: Array, gains: Array, crossing: Array | None = None, *, num_branches: int = 0
) -> Array:
    streams = _grouped(x, num_branches)
    mixed = streams if crossing is None else crossing.swapaxes(-1, -2) @ streams
    return np.asarray(mixed + _spread(gains, streams) * block[..., None, :]).reshape(x.shape)


@family(
    "EngramGate",
    bases=[{"dtype": "f16", "normed": True}],
    dtype=sweeps.FLOATS,
    rows=[(2, 3), (1, 1), (1, 70), (2, 0)],
    branches=[2, 1, 3],
    width=[8, 1, 3, 6, 65, 300],
    normed=sweeps.FLAGS,
    epsilon=[None, 0.5],
    values=["normal", "large", "zeros", "offset"],
)
def memory_gate(
    g: Graph, dtype: str, rows: Shape, branches: int, width: int, normed: bool, epsilon: float | None
) -> list[Value]:
    key, query = (g.input(dtype, (*rows, branches, width)) for _ in "kq")
    value = g.input(dtype, (*rows, width))
    scales = [g.input(dtype, (branches, width), _GAINS) for _ in range(2 + normed)]
    return g.nodes(MS + g.op, 1 + normed, key, query, value, *scales, epsilon=epsilon)


@defines(MS + "EngramGate")
def _memory_gate(
    key: Array,
    query: Array,
    value: Array,
    key_scale: Array,
    query_scale: Array,
    result_scale: Array | None = None,
    *,
    epsilon: float = 1e-5,
) -> list[Array]:
    products = rms_norm(key, key_scale, epsilon) * rms_norm(query, query_scale, epsilon)
    match = products.sum(-1, keepdims=True) / key.shape[-1] ** 0.5
    y = sigmoid(np.sign(match) * np.sqrt(np.maximum(np.abs(match), 1e-6))) * value[:, :, None]
    return [y, rms_norm(y, result_scale, epsilon)]
