"""What the paged and the sparse attentions share: each token attends to its own list of keys."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from gpuconform_cases.case import Array
from gpuconform_cases.families import ragged
from gpuconform_cases.families.attention_math import Logits, rotate, softmax
from gpuconform_cases.families.gate_math import rms_norm
from gpuconform_cases.graph import Graph, Value
from gpuconform_cases.values import Shape, uniform

HEADS = [(4, 2), (1, 1), (3, 1), (2, 2)]
"""Of the queries and of the keys."""
SPREADS = {"1": Logits(), "6": Logits(6), "high": Logits(level=120), "low": Logits(level=-120)}
WIDTHS = [16, 8, 24, 32, 64, 128]


class Rotation(NamedTuple):
    width: int | None = None
    """None for the whole head."""
    interleaved: int | None = None
    offset: int | None = None


ROTATIONS = {
    "none": None,
    "halves": Rotation(),
    "interleaved": Rotation(interleaved=1),
    "leading": Rotation(16),
    "offset": Rotation(16, offset=16),
}
NORMS = {"none": None, "default": {}, "epsilon": {"qk_norm_epsilon": 0.5}}


def projections(
    g: Graph, dtype: str, tokens: Shape, heads: Shape, width: int, packed: bool, spread: Logits
) -> list[Value | None]:
    if packed:
        return [spread.keys(g, dtype, (*tokens, (heads[0] + 2 * heads[1]) * width), width), None, None]
    queries, keys = ((*tokens, count * width) for count in heads)
    return [
        spread.queries(g, dtype, queries, width),
        spread.keys(g, dtype, keys, width),
        g.input(dtype, keys),
    ]


def rotary_tables(
    g: Graph, dtype: str, rotation: Rotation | None, positions: int, width: int
) -> tuple[list[Value | None], dict[str, int | None]]:
    """The cosines and sines, and the attributes that go with them."""
    if rotation is None:
        return [None, None], {}
    rotated = rotation.width or width
    g.assume(rotated % 16 == width % 16 == 0 and rotated + (rotation.offset or 0) <= width)
    attributes = {
        "do_rotary": 1,
        "rotary_interleaved": rotation.interleaved,
        "rotary_offset": rotation.offset,
    }
    return [g.input(dtype, (positions, rotated // 2), uniform(-1, 1)) for _ in "cs"], attributes


def norm_weights(g: Graph, dtype: str, norm: object, width: int) -> list[Value | None]:
    return [None if norm is None else g.input(dtype, [width], uniform(0.5, 1.5)) for _ in "qk"]


def selection(g: Graph, candidates: Sequence[int], most: int) -> list[Value]:
    """For each token, distinct positions below its number of `candidates`, and how many it has."""
    counts = [min(limit, max(most - token % 3, 0)) for token, limit in enumerate(candidates)]

    def sample(rng: Generator, shape: Shape, dtype: np.dtype[Any]) -> Array:
        rows = np.full(shape, -1)
        for row, limit, count in zip(rows, candidates, counts, strict=True):
            row[:count] = rng.permutation(limit)[:count]
        return rows

    return [g.input("i32", (len(counts), most), sample), ragged.counts(g, counts)]


def prepared(
    qkv: Sequence[Any],
    norms: Sequence[Array | None],
    tables: Sequence[Any],
    positions: Array,
    attributes: Mapping[str, Any],
) -> list[Array]:
    """Queries, keys and values by token and head, the first two normalised and then rotated."""
    heads = [attributes["num_heads"], *[attributes["kv_num_heads"]] * 2]
    if qkv[1] is None:
        parts = np.split(qkv[0].reshape(len(positions), sum(heads), -1), np.cumsum(heads[:2]), axis=1)
    else:
        parts = [x.reshape(len(positions), count, -1).copy() for x, count in zip(qkv, heads, strict=True)]
    for place, weight in enumerate(norms):
        x = parts[place]
        x = x.copy() if weight is None else rms_norm(x, weight, attributes.get("qk_norm_epsilon", 1e-6))
        if attributes.get("do_rotary"):
            cos, sin = (table[positions] for table in tables)
            turned = x[..., attributes.get("rotary_offset", 0) :]
            turned[:] = rotate(turned, cos, sin, attributes.get("rotary_interleaved", 0))
        parts[place] = x
    return parts


def in_window(position: int, total: int, attributes: Mapping[str, Any]) -> Array:
    """The positions that a token sees without a selection. The window counts the token itself."""
    window = attributes.get("local_window_size", -1)
    end = position + 1 if attributes.get("is_causal", 1) else total
    return np.arange(max(position + 1 - window, 0) if window > 0 else 0, end)


def attend(
    query: Array, keys: Array, values: Array, sink: Array | None, attributes: Mapping[str, Any]
) -> Array:
    """One token's result. `keys` and `values` have axes for positions, heads and channels."""
    if not len(keys):
        return np.zeros(query.size)
    keys, values = (np.repeat(x, len(query) // x.shape[1], axis=1) for x in (keys, values))
    logits = np.einsum("hd,phd->hp", query, keys) * (attributes.get("scale") or query.shape[1] ** -0.5)
    if cap := attributes.get("softcap"):
        logits = cap * np.tanh(logits / cap)
    weights = softmax(logits, -np.inf if sink is None else sink[:, None])
    return np.asarray(np.einsum("hp,phd->hd", weights, values)).ravel()


def attend_sparsely(
    query: Array,
    main: Sequence[Array],
    auxiliary: Sequence[Array],
    local: Array,
    selected: Array,
    sink: Array | None,
    attributes: Mapping[str, Any],
) -> Array:
    """`main` and `auxiliary` each hold one request's keys and values."""
    if attributes.get("attention_mode") != "local_plus_selected":
        local = local[:0]
    if attributes.get("selected_kv_source") == "auxiliary":
        keys, values = (
            np.concatenate([own[local], np.broadcast_to(other[selected], (len(selected), *own.shape[1:]))])
            for own, other in zip(main, auxiliary, strict=True)
        )
    else:
        keys, values = (own[np.union1d(local, selected)] for own in main)
    return attend(query, keys, values, sink, attributes)
