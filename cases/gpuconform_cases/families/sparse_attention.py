"""DynamicSparseAttention: attention over selected positions of a contiguous cache."""

from typing import Any

import numpy as np

from gpuconform_cases import sweeps
from gpuconform_cases.case import Array
from gpuconform_cases.definitions import defines
from gpuconform_cases.families import ragged
from gpuconform_cases.families import token_attention as tokens
from gpuconform_cases.families.arguments import filled
from gpuconform_cases.families.attention_math import Logits, Steps, logit_factor
from gpuconform_cases.family import family
from gpuconform_cases.graph import MS, Graph, Value
from gpuconform_cases.values import Shape, uniform

_DECODE = Steps(1, 9)


@family(
    "DynamicSparseAttention",
    bases=[{"dtype": "f16", "steps": _DECODE, "source": "auxiliary", "rotation": "halves", "width": 32}],
    dtype=sweeps.FLOATS,
    batch=[2, 1],
    steps=[Steps(3, 4), _DECODE, Steps(1, 0), Steps(5, 0), Steps(33, 2), Steps(1, 130)],
    heads=tokens.HEADS,
    width=tokens.WIDTHS,
    packed=sweeps.FLAGS,
    source=["main", "auxiliary", "shared"],
    window=[3, 1, 200],
    selected=[4, 1, 70],
    rotation=tokens.ROTATIONS,
    positions=sweeps.FLAGS,
    norm=tokens.NORMS,
    sink=["none", "heads", "smooth"],
    scale=[None, 0.7],
    returned=[True, False],
    spread=tokens.SPREADS,
)
def selected_rows(
    g: Graph,
    dtype: str,
    batch: int,
    steps: Steps,
    heads: Shape,
    width: int,
    packed: bool,
    source: str,
    window: int,
    selected: int,
    rotation: tokens.Rotation | None,
    positions: bool,
    norm: dict[str, float] | None,
    sink: str,
    scale: float | None,
    returned: bool,
    spread: Logits,
) -> list[Value]:
    """Each request of the batch has one cached token fewer than the one before it."""
    is_main, total, extra = source == "main", sum(steps), selected + 5
    g.assume((window == 3 or not is_main) and (rotation or not positions))
    pasts = [max(steps.past - b, 0) for b in range(batch)]
    candidates = [past + t + 1 if is_main else extra for past in pasts for t in range(steps.new)]
    cache, auxiliary = ((batch, heads[1], rows, width) for rows in (total + 2, extra))
    qkv = tokens.projections(g, dtype, (batch, steps.new), heads, width, packed, spread)
    tables, rotary = tokens.rotary_tables(g, dtype, rotation, total + 2, width)
    return g.nodes(
        MS + g.op,
        3 if returned else 1,
        *qkv,
        spread.keys(g, dtype, cache, width) if steps.past else None,
        g.input(dtype, cache) if steps.past else None,
        None if is_main else spread.keys(g, dtype, auxiliary, width),
        g.input(dtype, auxiliary) if source == "auxiliary" else None,
        *tokens.selection(g, candidates, selected),
        ragged.counts(g, [past + steps.new - 1 for past in pasts]),
        g.constant([total], "i32"),
        *tables,
        g.input("i64", (batch, steps.new), uniform(0, total)) if positions else None,
        *tokens.norm_weights(g, dtype, norm, width),
        logit_factor(g, dtype, heads[:1], 2) if sink == "heads" else None,
        num_heads=heads[0],
        kv_num_heads=heads[1],
        attention_mode="selected_only" if is_main else "local_plus_selected",
        selected_kv_source="main" if is_main else "auxiliary",
        local_window_size=None if is_main else window,
        is_causal=None if is_main else 1,
        auxiliary_kv_shared=1 if source == "shared" else None,
        smooth_softmax=1 if sink == "smooth" else None,
        scale=scale,
        **rotary,
        **(norm or {}),
    )


@defines(MS + "DynamicSparseAttention")
def _selected_rows(*inputs: Any, **attributes: Any) -> list[Array]:
    given = filled(inputs, 17)
    qkv, past, (extra_keys, extra_values) = given[:3], given[3:5], given[5:7]
    indices, counts, last, total, cos, sin, ids, query_norm, key_norm, sink = given[7:]
    batch, steps = qkv[0].shape[:2]
    owners, positions = np.arange(batch).repeat(steps), (last[:, None] + 1 - steps + np.arange(steps)).ravel()
    turns = positions if ids is None else ids.ravel()
    queries, *fresh = tokens.prepared(qkv, (query_norm, key_norm), (cos, sin), turns, attributes)
    caches = []
    for before, rows in zip(past, fresh, strict=True):
        cache = (
            np.zeros((batch, rows.shape[1], total.item(), rows.shape[2])) if before is None else before.copy()
        )
        cache[owners, :, positions] = rows
        caches.append(cache)
    extra = [] if extra_keys is None else [extra_keys, extra_keys if extra_values is None else extra_values]
    if sink is None and attributes.get("smooth_softmax"):
        sink = np.zeros(queries.shape[1])
    results = []
    for t, (b, position) in enumerate(zip(owners, positions, strict=True)):
        main, auxiliary = ([x[b].swapaxes(0, 1) for x in pair] for pair in (caches, extra))
        local, selected = tokens.in_window(position, last[b] + 1, attributes), indices[t, : counts[t]]
        results.append(tokens.attend_sparsely(queries[t], main, auxiliary, local, selected, sink, attributes))
    return [np.stack(results).reshape(batch, steps, -1), *caches]
