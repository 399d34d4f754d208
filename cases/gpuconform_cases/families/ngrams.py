"""Hashes of the n-grams that end at each token, over a dense or a ragged batch."""

from typing import Any

import numpy as np

from gpuconform_cases import sweeps
from gpuconform_cases.case import Array
from gpuconform_cases.definitions import defines
from gpuconform_cases.families import ragged
from gpuconform_cases.families.arguments import filled
from gpuconform_cases.family import family
from gpuconform_cases.graph import MS, Graph, Value
from gpuconform_cases.values import Sampler, Shape, fixed, uniform

# Few distinct tokens, so that the end of a sequence comes up often.
_TOKENS, _END = uniform(1, 5), 3
_SEGMENTS = uniform(0, 1)
_SWEPT: dict[str, Any] = {
    "dtype": ["i32", "i64"],
    "order": [3, 2, 5],
    "heads": [2, 1, 3],
    "multipliers": {"small": uniform(1, 1000), "wrapping": uniform(-(2**63), 2**63)},
    "pad": [0, -7],
    "past": [True, False],
    "offsets": sweeps.FLAGS,
    "end": ["absent", "fills", "resets"],
    "segments": sweeps.FLAGS,
}
_EVERYTHING = {"end": "resets", "segments": True, "offsets": True, "multipliers": "wrapping"}


def _tables(g: Graph, dtype: str, order: int, heads: int, multipliers: Sampler) -> list[Value]:
    return [g.input(dtype, [order], multipliers), g.input(dtype, [(order - 1) * heads], uniform(1, 100_000))]


def _context(
    g: Graph, dtype: str, batch: int, order: int, heads: int, past: bool, offsets: bool, end: str
) -> list[Value | None]:
    return [
        g.input(dtype, (batch, order - 1), _TOKENS) if past else None,
        g.input(dtype, [(order - 1) * heads], uniform(0, 1_000_000)) if offsets else None,
        None if end == "absent" else g.input(dtype, (), fixed(_END)),
    ]


def _attributes(order: int, heads: int, pad: int, end: str) -> dict[str, int | None]:
    resets = 1 if end == "resets" else None
    return {"max_ngram_size": order, "n_head_per_ngram": heads, "pad_id": pad, "reset_on_eos": resets}


@family(
    "NGramHashMapping",
    bases=[_EVERYTHING],
    **_SWEPT,
    shape=[(2, 6), (1, 1), (3, 1), (2, 70), (2, 0)],
    present=[True, False],
)
def dense(
    g: Graph,
    dtype: str,
    order: int,
    heads: int,
    multipliers: Sampler,
    pad: int,
    past: bool,
    offsets: bool,
    end: str,
    segments: bool,
    shape: Shape,
    present: bool,
) -> list[Value]:
    return g.nodes(
        MS + g.op,
        1 + present,
        g.input(dtype, shape, _TOKENS),
        *_tables(g, dtype, order, heads, multipliers),
        *_context(g, dtype, shape[0], order, heads, past, offsets, end),
        g.input("i32", shape, _SEGMENTS) if segments else None,
        **_attributes(order, heads, pad, end),
    )


@family(
    "VarlenNGramHashMapping",
    bases=[_EVERYTHING | {"captured": 2}],
    **_SWEPT,
    lengths=ragged.LENGTHS,
    present=[True, False],
    captured=[None, 2, 8],
)
def packed(
    g: Graph,
    dtype: str,
    order: int,
    heads: int,
    multipliers: Sampler,
    pad: int,
    past: bool,
    offsets: bool,
    end: str,
    segments: bool,
    lengths: Shape,
    present: bool,
    captured: int | None,
) -> list[Value]:
    batch, tokens = len(lengths), [sum(lengths)]
    return g.nodes(
        MS + g.op,
        [True, present, present and segments and past, bool(captured)],
        g.input(dtype, tokens, _TOKENS),
        *_tables(g, dtype, order, heads, multipliers),
        ragged.boundaries(g, lengths),
        *_context(g, dtype, batch, order, heads, past, offsets, end),
        g.input("i32", tokens, _SEGMENTS) if segments else None,
        g.input("i32", (batch, order - 1), _SEGMENTS) if segments and past else None,
        g.input("i32", [batch], uniform(-1, captured + 1)) if captured else None,
        **_attributes(order, heads, pad, end),
        state_update_capacity=captured,
    )


@defines(MS + "VarlenNGramHashMapping")
def _packed(
    ids: Array,
    multipliers: Array,
    sizes: Array,
    bounds: Array,
    past: Array | None = None,
    offsets: Array | None = None,
    end: Array | None = None,
    segments: Array | None = None,
    past_segments: Array | None = None,
    captured: Array | None = None,
    *,
    max_ngram_size: int,
    n_head_per_ngram: int,
    pad_id: int,
    reset_on_eos: int = 0,
    state_update_capacity: int = 0,
) -> list[Array]:
    batch, reach = len(bounds) - 1, max_ngram_size - 1
    filler = pad_id if end is None else end.item()
    past = np.full((batch, reach), filler, ids.dtype) if past is None else past
    segments = np.zeros(ids.shape, np.int32) if segments is None else segments
    hashes = np.zeros((len(ids), len(sizes)), ids.dtype)
    present, present_segments = past.copy(), np.zeros(past.shape, np.int32)
    updates = np.full((batch, state_update_capacity, reach), pad_id, ids.dtype)
    for b, span in enumerate(ragged.spans(bounds)):
        earlier = np.resize(segments[span][:1], reach) if past_segments is None else past_segments[b]
        tokens, marks = np.concatenate([past[b], ids[span]]), np.concatenate([earlier, segments[span]])
        for t in range(span.stop - span.start):
            newest_first, their_marks = (row[t : t + max_ngram_size][::-1] for row in (tokens, marks))
            cut = their_marks != their_marks[0]
            if reset_on_eos and end is not None:
                cut[1:] |= newest_first[1:] == filler
            terms = np.where(np.logical_or.accumulate(cut), filler, newest_first) * multipliers[: reach + 1]
            hashes[span.start + t] = np.bitwise_xor.accumulate(terms)[1:].repeat(n_head_per_ngram) % sizes
            if captured is not None and t < min(captured[b], state_update_capacity):
                updates[b, t] = tokens[t + 1 : t + max_ngram_size]
        present[b], present_segments[b] = tokens[-reach:], marks[-reach:]
    return [hashes if offsets is None else hashes + offsets, present, present_segments, updates]


@defines(MS + "NGramHashMapping")
def _dense(ids: Array, multipliers: Array, sizes: Array, *given: Any, **attributes: Any) -> list[Array]:
    past, offsets, end, segments = filled(given, 4)
    bounds = np.arange(len(ids) + 1) * ids.shape[1]
    marks = None if segments is None else segments.ravel()
    results = _packed(ids.ravel(), multipliers, sizes, bounds, past, offsets, end, marks, **attributes)
    return [results[0].reshape(*ids.shape, len(sizes)), results[1]]
