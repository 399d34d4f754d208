"""Attention over a ragged batch whose cache lies in pages: dense, or over selected positions."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from gpuconform_cases import sweeps
from gpuconform_cases.case import Array
from gpuconform_cases.definitions import defines
from gpuconform_cases.families import ragged
from gpuconform_cases.families import token_attention as tokens
from gpuconform_cases.families.arguments import filled
from gpuconform_cases.families.attention_math import Logits, logit_factor
from gpuconform_cases.family import family
from gpuconform_cases.graph import MS, Graph, Value
from gpuconform_cases.values import Shape, distinct, fixed

_DTYPE = "f16"
Requests = tuple[Shape, ...]
"""Each request's number of new tokens, and of cached ones."""

_MIXED: Requests = ((3, 0), (1, 18), (2, 15))
_DECODE: Requests = ((1, 5), (1, 16))
_PROMPTS: Requests = ((70, 30), (35, 0))
_LONG_DECODE: Requests = ((1, 300), (1, 70))
_SWEPT: dict[str, Any] = {
    "requests": [
        _MIXED,
        _DECODE,
        ((1, 0),),
        ((5, 0),),
        ((33, 0), (2, 3)),
        ((1, 130),),
        ((2, 4), (0, 3), (1, 0)),
        _PROMPTS,
        _LONG_DECODE,
    ],
    "heads": tokens.HEADS,
    # The last leaves part of a tile after a whole one.
    "width": [*tokens.WIDTHS, 48],
    "page": [16, 32, 256],
    "packed": sweeps.FLAGS,
    "rotation": tokens.ROTATIONS,
    "norm": tokens.NORMS,
    "sink": sweeps.FLAGS,
    "slots": sweeps.FLAGS,
    "hinted": sweeps.FLAGS,
    "returned": [True, False],
    "spread": tokens.SPREADS,
    # The op writes to its caches.
    "const": [False],
}
_LOGITS: dict[str, dict[str, float]] = {
    "plain": {},
    "scale": {"scale": 0.7},
    "softcap": {"softcap": 0.5},
    "window": {"local_window_size": 3},
    "both_ways": {"is_causal": 0},
    "window_both_ways": {"is_causal": 0, "local_window_size": 3},
}


def _longest(requests: Requests) -> int:
    return max(map(sum, requests))


def _pages(
    g: Graph, requests: Requests, page: int, row: Shape, spread: Logits, slots: bool
) -> list[Value | None]:
    """The two caches, the boundaries, the past lengths, the page table, and the slots to write."""
    table = (len(requests), -(-_longest(requests) // page))
    cache = (table[0] * table[1] + 1, page, *row)
    # Given slots have to agree with the table, so it cannot be drawn.
    backwards = np.arange(cache[0] - 1, 0, -1).reshape(table)
    written = [
        int(backwards[b, at // page]) * page + at % page
        for b, (new, past) in enumerate(requests)
        for at in range(past, past + new)
    ]
    return [
        spread.keys(g, _DTYPE, cache, row[1]),
        g.input(_DTYPE, cache),
        ragged.boundaries(g, [new for new, _ in requests]),
        ragged.counts(g, [past for _, past in requests]),
        g.input("i32", table, fixed(backwards) if slots else distinct),
        ragged.counts(g, [*written[:-1], -1]) if slots else None,
    ]


@family(
    "PagedAttention",
    bases=[{"requests": _DECODE, "width": 32, "rotation": "halves"}],
    corners=[
        *({"requests": _PROMPTS, "page": 32, "logits": name} for name in ("plain", "both_ways", "window")),
        *({"requests": _PROMPTS, "page": 32, flag: True} for flag in ("sink", "hinted")),
        {"width": 48},
        # A page holds several of a kernel's tiles, and a sequence has several pages.
        *({"requests": requests, "page": 256} for requests in (_PROMPTS, _LONG_DECODE)),
    ],
    **_SWEPT,
    logits=_LOGITS,
    spelt_out=sweeps.FLAGS,
)
def paged(
    g: Graph,
    requests: Requests,
    heads: Shape,
    width: int,
    page: int,
    packed: bool,
    rotation: tokens.Rotation | None,
    norm: dict[str, float] | None,
    sink: bool,
    slots: bool,
    hinted: bool,
    returned: bool,
    spread: Logits,
    logits: dict[str, float],
    spelt_out: bool,
) -> list[Value]:
    new = [count for count, _ in requests]
    qkv = tokens.projections(g, _DTYPE, (sum(new),), heads, width, packed, spread)
    *pages, written = _pages(g, requests, page, (heads[1], width), spread, slots)
    tables, rotary = tokens.rotary_tables(g, _DTYPE, rotation, _longest(requests) + 2, width)
    defaults = {"kv_cache_layout": "SEPARATE", "k_cache_dtype": "float16", "v_cache_dtype": "float16"}
    return g.nodes(
        MS + g.op,
        3 if returned else 1,
        *qkv,
        *pages,
        *tables,
        written,
        logit_factor(g, _DTYPE, heads[:1], 2) if sink else None,
        *tokens.norm_weights(g, _DTYPE, norm, width),
        None,
        None,
        ragged.counts(g, [max(new) + 1, _longest(requests) + 1]) if hinted else None,
        num_heads=heads[0],
        kv_num_heads=heads[1],
        **rotary,
        **(norm or {}),
        **logits,
        **(defaults if spelt_out else {}),
    )


@family(
    "SparsePagedAttention",
    bases=[{"requests": _DECODE, "source": "auxiliary", "local": 3, "width": 32}],
    **_SWEPT,
    logits={name: _LOGITS[name] for name in ("plain", "scale", "softcap", "both_ways")},
    source=["main", "auxiliary", "shared", "one_head"],
    local=[None, 3, -1],
    selected=[4, 1, 70],
)
def selected_pages(
    g: Graph,
    requests: Requests,
    heads: Shape,
    width: int,
    page: int,
    packed: bool,
    rotation: tokens.Rotation | None,
    norm: dict[str, float] | None,
    sink: bool,
    slots: bool,
    hinted: bool,
    returned: bool,
    spread: Logits,
    logits: dict[str, float],
    source: str,
    local: int | None,
    selected: int,
) -> list[Value]:
    """`source` is where the selected entries lie, and `local` the window that is attended to as well."""
    # The schema does not say whether a position that is both local and selected counts twice.
    g.assume(source != "main" or local is None)
    new, is_main, capacity = [count for count, _ in requests], source == "main", selected + 5
    held = [capacity - b for b in range(len(requests))]
    candidates = [
        past + t + 1 if is_main else held[b] for b, (count, past) in enumerate(requests) for t in range(count)
    ]
    auxiliary = (len(requests), capacity, 1 if source == "one_head" else heads[1], width)
    qkv = tokens.projections(g, _DTYPE, (sum(new),), heads, width, packed, spread)
    tables, rotary = tokens.rotary_tables(g, _DTYPE, rotation, _longest(requests) + 2, width)
    hints = [
        max(new),
        _longest(requests),
        selected,
        0 if is_main else capacity,
        _longest(requests) + selected,
    ]
    return g.nodes(
        MS + g.op,
        3 if returned else 1,
        *qkv,
        *_pages(g, requests, page, (heads[1], width), spread, slots),
        *tokens.selection(g, candidates, selected),
        None if is_main else spread.keys(g, _DTYPE, auxiliary, width),
        None if is_main or source == "shared" else g.input(_DTYPE, auxiliary),
        None if is_main else ragged.counts(g, held),
        *tables,
        logit_factor(g, _DTYPE, heads[:1], 2) if sink else None,
        *tokens.norm_weights(g, _DTYPE, norm, width),
        None,
        None,
        ragged.counts(g, hints) if hinted else None,
        num_heads=heads[0],
        kv_num_heads=heads[1],
        attention_mode="local_plus_selected" if local else "selected_only",
        local_window_size=local,
        selected_kv_source="main" if is_main else "auxiliary",
        auxiliary_cache_layout=None if is_main else "contiguous",
        auxiliary_kv_shared=1 if source == "shared" else None,
        **rotary,
        **(norm or {}),
        **logits,
    )


class _Step:
    """One call's tokens, with their keys and values written to copies of the caches."""

    def __init__(
        self,
        inputs: Sequence[Any],
        slots: Array | None,
        norms: Sequence[Any],
        tables: Sequence[Any],
        attributes: dict[str, Any],
    ) -> None:
        *qkv, key_cache, value_cache, bounds, past, self._table = inputs[:8]
        new, page = np.diff(bounds), key_cache.shape[1]
        self._attributes, self._totals = attributes, past + new
        self._owners = np.repeat(np.arange(len(new)), new)
        self._positions = np.arange(bounds[-1]) + (past - bounds[:-1])[self._owners]
        self._queries, *fresh = tokens.prepared(qkv, norms, tables, self._positions, attributes)
        if slots is None:
            slots = self._table[self._owners, self._positions // page] * page + self._positions % page
        self.caches = [key_cache.copy(), value_cache.copy()]
        for cache, rows in zip(self.caches, fresh, strict=True):
            cache[divmod(slots[slots >= 0], page)] = rows[slots >= 0]

    def __iter__(self) -> Iterator[tuple[int, Array, list[Array], Array]]:
        """For each token: its request, its query, the request's keys and values, and its window."""
        for b, position, query in zip(self._owners, self._positions, self._queries, strict=True):
            own = [cache[self._table[b]].reshape(-1, *cache.shape[2:]) for cache in self.caches]
            yield int(b), query, own, tokens.in_window(position, self._totals[b], self._attributes)


@defines(MS + "PagedAttention")
def _paged(*inputs: Any, **attributes: Any) -> list[Array]:
    cos, sin, slots, sink, *norms = filled(inputs, 14)[8:]
    step = _Step(inputs, slots, norms, (cos, sin), attributes)
    rows = [
        tokens.attend(q, keys[seen], values[seen], sink, attributes) for _, q, (keys, values), seen in step
    ]
    return [np.stack(rows), *step.caches]


@defines(MS + "SparsePagedAttention")
def _selected_pages(*inputs: Any, **attributes: Any) -> list[Array]:
    slots, indices, counts, extra_keys, extra_values, _, cos, sin, sink, *norms = filled(inputs, 19)[8:]
    extra = [] if extra_keys is None else [extra_keys, extra_keys if extra_values is None else extra_values]
    step = _Step(inputs, slots, norms, (cos, sin), attributes)
    rows = [
        tokens.attend_sparsely(
            q, own, [x[b] for x in extra], local, indices[t, : counts[t]], sink, attributes
        )
        for t, (b, q, own, local) in enumerate(step)
    ]
    return [np.stack(rows), *step.caches]
