"""RotaryEmbedding, standard and contrib, and its form for positions along three axes."""

from typing import Any

import numpy as np

from gpuconform_cases import sweeps
from gpuconform_cases.case import Array
from gpuconform_cases.definitions import defines
from gpuconform_cases.families.attention_math import merge_heads, rotate, split_heads
from gpuconform_cases.family import family
from gpuconform_cases.graph import MS, Graph, Value
from gpuconform_cases.values import Shape, fixed, uniform

_POSITIONS = 12
_SHAPES = [
    (2, 3, 4, 8), (1, 1, 1, 2), (1, 2, 1, 8), (3, 1, 1, 8), (2, 2, 3, 6), (1, 3, 5, 10), (2, 4, 9, 64),
    (2, 2, 0, 8), (0, 2, 3, 8),
]  # fmt: skip
"""Batch, heads, positions and width."""


def _input(g: Graph, dtype: str, shape: Shape, rank: int) -> Value:
    batch, heads, steps, width = shape
    return g.input(dtype, shape if rank == 4 else (batch, steps, heads * width))


@family(
    "RotaryEmbedding",
    bases=[{"rank": 3, "interleaved": 1}, {"positions": False, "rotated": 4}],
    dtype=sweeps.FLOATS,
    shape=_SHAPES,
    rank=[4, 3],
    interleaved=[None, 1],
    rotated=[None, 0, 2, 4, 6, 8],
    positions=[True, False],
    opset=[23],
)
def standard(
    g: Graph,
    dtype: str,
    shape: Shape,
    rank: int,
    interleaved: int | None,
    rotated: int | None,
    positions: bool,
) -> Value:
    batch, heads, steps, width = shape
    g.assume((rotated or 0) <= width)
    x = _input(g, dtype, shape, rank)
    rows = [_POSITIONS] if positions else [batch, steps]
    caches = [g.input(dtype, (*rows, (rotated or width) // 2), uniform(-1, 1)) for _ in "cs"]
    ids = g.input("i64", (batch, steps), uniform(0, _POSITIONS - 1)) if positions else None
    attributes = {"interleaved": interleaved, "rotary_embedding_dim": rotated}
    return g.node("RotaryEmbedding", x, *caches, ids, num_heads=heads if rank == 3 else None, **attributes)


@family(
    "RotaryEmbedding",
    bases=[{"rank": 3, "interleaved": 1}, {"offset": True, "rotated": 4}],
    dtype=sweeps.FLOATS,
    shape=_SHAPES,
    rank=[4, 3],
    interleaved=[None, 1],
    rotated=[None, 2, 4, 6, 8],
    offset=sweeps.FLAGS,
    hints={"none": {}, "scale": {"scale": 1.0}, "packed": {"is_packed_batching": 1}},
)
def contrib(
    g: Graph,
    dtype: str,
    shape: Shape,
    rank: int,
    interleaved: int | None,
    rotated: int | None,
    offset: bool,
    hints: dict[str, float],
) -> Value:
    batch, heads, steps, width = shape
    g.assume((rotated or 0) <= width)
    x = _input(g, dtype, shape, rank)
    ids = g.input("i64", [1] if offset else (batch, steps), uniform(0, _POSITIONS - (steps if offset else 1)))
    caches = [g.input(dtype, (_POSITIONS, (rotated or width) // 2), uniform(-1, 1)) for _ in "cs"]
    attributes = {"interleaved": interleaved, "rotary_embedding_dim": rotated, "num_heads": rotated and heads}
    return g.node(MS + "RotaryEmbedding", x, ids, *caches, **attributes, **hints)


@family(
    "RotaryEmbedding",
    positions={
        "just_past": [[_POSITIONS - 1, _POSITIONS, 2], [_POSITIONS + 1, 5, _POSITIONS]],
        "far_past": [[1, 1 << 20, 3], [(1 << 31) - 1, 4, 7]],
        "negative": [[3, -1, 2], [-_POSITIONS, 6, 1]],
        "running_out": [_POSITIONS - 2],
    },
    interleaved=[None, 1],
    dtype=sweeps.FLOATS,
    values=["normal"],
    const=[False],
)
def beyond_table(g: Graph, positions: list[Any], interleaved: int | None, dtype: str) -> Value:
    """onnxruntime's CPU refuses these. Its GPU providers cannot, and leave such a token unrotated."""
    x, ids = _input(g, dtype, (2, 2, 3, 8), 4), g.input("i64", np.shape(positions), fixed(positions))
    caches = [g.input(dtype, (_POSITIONS, 4), uniform(-1, 1)) for _ in "cs"]
    return g.node(MS + g.op, x, ids, *caches, interleaved=interleaved)


@defines(MS + "RotaryEmbedding")
def _contrib(
    x: Array, ids: Array, cos: Array, sin: Array, *, interleaved: int = 0, num_heads: int = 0, **_: float
) -> Array:
    heads = x if x.ndim == 4 else split_heads(x, num_heads or x.shape[2] // (2 * cos.shape[1]))
    at = ids if ids.ndim == 2 else ids + np.arange(heads.shape[2])[None]
    y = rotate(heads, cos.take(at, 0, mode="clip"), sin.take(at, 0, mode="clip"), interleaved)
    y = np.where(((at >= 0) & (at < len(cos)))[:, None, :, None], y, heads)
    return y if x.ndim == 4 else merge_heads(y)


@family(
    "MRotaryEmbedding",
    bases=[{"rank": 3, "layout": 1, "shape": (2, 4, 9, 64), "dtype": "f16"}],
    dtype=sweeps.FLOATS,
    shape=_SHAPES,
    rank=[4, 3],
    interleaved=[None, 1],
    rotated=[None, 2, 6],
    layout=[None, 1],
    shares=[(1, 1), (0, 0), (0, 3), (2, 0)],
    hints={"none": {}, "scale": {"scale": 0.5}, "packed": {"is_packed_batching": 1}},
)
def three_axes(
    g: Graph,
    dtype: str,
    shape: Shape,
    rank: int,
    interleaved: int | None,
    rotated: int | None,
    layout: int | None,
    shares: Shape,
    hints: dict[str, float],
) -> Value:
    """`shares` are the quarters of the frequencies that follow the height and the width."""
    batch, heads, steps, width = shape
    g.assume((rotated or 0) <= width)
    pairs = (rotated or width) // 2
    spatial = [pairs * share // 4 for share in shares]
    return g.node(
        MS + g.op,
        _input(g, dtype, shape, rank),
        g.input("i64", (3, batch, steps), uniform(0, _POSITIONS - 1)),
        *(g.input(dtype, (_POSITIONS, pairs), uniform(-1, 1)) for _ in "cs"),
        mrope_section=[pairs - sum(spatial), *spatial],
        mrope_layout=layout,
        interleaved=interleaved,
        rotary_embedding_dim=rotated,
        num_heads=heads if rotated or rank == 3 else None,
        **hints,
    )


@defines(MS + "MRotaryEmbedding")
def _three_axes(
    x: Array,
    ids: Array,
    cos: Array,
    sin: Array,
    *,
    mrope_section: list[int],
    mrope_layout: int = 0,
    interleaved: int = 0,
    num_heads: int = 0,
    scale: float = 1.0,
    **_: int,
) -> Array:
    pairs = np.arange(cos.shape[1])
    if mrope_layout:
        axis = np.where(pairs // 3 < np.array(mrope_section)[pairs % 3], pairs % 3, 0)
    else:
        axis = np.repeat(range(3), mrope_section)
    at = np.moveaxis(ids[axis], 0, -1)
    heads = x if x.ndim == 4 else split_heads(x, num_heads)
    y = rotate(heads, scale * cos[at, pairs], scale * sin[at, pairs], interleaved)
    return y if x.ndim == 4 else merge_heads(y)
