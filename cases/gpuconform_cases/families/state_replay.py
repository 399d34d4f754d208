"""Rebuilding a recurrent layer's state from the steps that a speculative decoder keeps."""

import itertools
import math
from typing import Any

import numpy as np

from gpuconform_cases import sweeps
from gpuconform_cases.case import Array
from gpuconform_cases.definitions import defines
from gpuconform_cases.family import family
from gpuconform_cases.graph import MS, Graph, Value
from gpuconform_cases.values import DTYPES, Shape, fixed, uniform

# The elements that lie ahead of the source, the destination and the recorded steps, and behind each.
_MARGINS = [(0, 0, 0), (1, 3, 2), (64, 1, 5)]
_STEPS = [(2, 4), (1, 1), (1, 4), (4, 4), (5, 8)]
"""How many steps are kept, and how many were recorded."""


@family(
    "ConvStateReplay",
    bases=[{"dtype": "f16", "margins": (1, 3, 2)}],
    dtype=sweeps.FLOATS,
    batch=[2, 1, 0],
    channels=[3, 1, 4, 70],
    held=[3, 1, 4, 0],
    steps=[*_STEPS, (0, 2), (0, 0)],
    margins=_MARGINS,
    values=["normal", "special"],
    # The op writes to its destination.
    const=[False],
)
def history(
    g: Graph, dtype: str, batch: int, channels: int, held: int, steps: Shape, margins: Shape
) -> Value:
    (kept, capacity), (source, destination, capture) = steps, margins
    sizes = (held, source), (capacity, capture), (held, destination)
    backings = [g.input(dtype, [batch * channels * count + 2 * margin]) for count, margin in sizes]
    fields = [*(margin * DTYPES[dtype].itemsize for margin in margins), batch, channels, held, capacity, kept]
    return g.node(MS + g.op, *backings, g.input("i64", [8], fixed(fields)))


@defines(MS + "ConvStateReplay")
def _history(
    source: Array, capture: Array, destination: Array, metadata: Array, *, float_type: np.dtype[Any]
) -> Array:
    old_at, new_at, steps_at = metadata[:3] // float_type.itemsize
    batch, channels, held, capacity, kept = metadata[3:]
    out = destination.copy()
    old, new = _view(source, old_at, (batch, channels, held)), _view(out, new_at, (batch, channels, held))
    steps = _view(capture, steps_at, (batch, capacity, channels))
    for place in range(held):
        new[..., place] = old[..., place + kept] if place + kept < held else steps[:, place + kept - held]
    return out


@family(
    "GatedDeltaNetStateReplay",
    bases=[{"decay_by_key": True, "margins": (1, 3, 2)}],
    heads=[(2, 4), (1, 1), (2, 2), (2, 3)],
    widths=[(4, 4), (1, 1), (3, 5), (16, 32), (128, 20)],
    steps=_STEPS,
    decay_by_key=sweeps.FLAGS,
    margins=_MARGINS,
    const=[False],
)
def transitions(
    g: Graph, heads: Shape, widths: Shape, steps: Shape, decay_by_key: bool, margins: Shape
) -> Value:
    """`heads` and `widths` are those of the keys and of the values."""
    (key_heads, value_heads), (keys, values), (kept, capacity) = heads, widths, steps
    sections = value_heads * (keys if decay_by_key else 1), key_heads * keys, value_heads * values
    *starts, end = itertools.accumulate((capacity * size for size in sections), initial=margins[2])
    source, destination = (g.input("f32", [value_heads * values * keys + 2 * n]) for n in margins[:2])
    capsule = g.input("f32", [end + margins[2]], uniform(-1, 1))
    fields = [*margins[:2], *starts, value_heads, values, keys, key_heads, capacity, kept]
    return g.node(MS + g.op, source, capsule, destination, g.input("i64", [11], fixed(fields)))


@defines(MS + "GatedDeltaNetStateReplay")
def _transitions(source: Array, capsule: Array, destination: Array, metadata: Array) -> Array:
    old_at, new_at, decay_at, key_at, delta_at, heads, values, keys, key_heads, capacity, kept = metadata
    by_key = key_at - decay_at == capacity * heads * keys
    decay = _view(capsule, decay_at, (capacity, heads, keys if by_key else 1))
    key = _view(capsule, key_at, (capacity, key_heads, keys))
    delta = _view(capsule, delta_at, (capacity, heads, values))
    out = destination.copy()
    old, new = _view(source, old_at, (heads, values, keys)), _view(out, new_at, (heads, values, keys))
    for head in range(heads):
        new[head] = old[head]
        for step in range(kept):
            new[head] *= decay[step, head]
            new[head] += np.outer(delta[step, head], key[step, head * key_heads // heads])
    return out


def _view(backing: Array, first: int, shape: Shape) -> Array:
    return backing[first : first + math.prod(shape)].reshape(shape)
