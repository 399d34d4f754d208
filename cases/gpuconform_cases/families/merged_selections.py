"""PackedSparseAttentionIndexerMerge: a cached selection of positions, followed by further ones."""

import numpy as np

from gpuconform_cases.case import Array
from gpuconform_cases.definitions import defines
from gpuconform_cases.families import ragged
from gpuconform_cases.family import family
from gpuconform_cases.graph import MS, Graph, Value
from gpuconform_cases.values import Shape, uniform

_INVALID, _OVERFLOW = 1, 2


@family(
    "PackedSparseAttentionIndexerMerge",
    bases=[{"policy": "append_indices"}],
    policy=["append_range", "append_indices"],
    queries=[5, 1, 70, 0],
    base=[(3, 6), (1, 1), (2, 300), (2, 0)],
    added=[4, 1, 70, 0],
    room=["ample", "tight", "one"],
    spoilt=[None, "row", "count", "index", "end"],
)
def union(
    g: Graph, policy: str, queries: int, base: Shape, added: int, room: str, spoilt: str | None
) -> list[Value]:
    """`spoilt` names the input that is invalid for some queries, which their status has to say."""
    rows, listed = base
    # There are so few positions that many come twice.
    positions, appended = uniform(-(spoilt == "index"), listed + added), list[Value | None]([None] * 4)
    lengths = [
        -1 if spoilt == "end" and query % 2 else added - query % (added + 1) for query in range(queries)
    ]
    if policy == "append_range":
        starts = [3 * query % (listed + 2) for query in range(queries)]
        appended[:2] = ragged.counts(g, starts), ragged.counts(g, list(np.add(starts, lengths)))
    else:
        appended[2:] = g.input("i32", (queries, added), positions), ragged.counts(g, lengths)
    return g.nodes(
        MS + g.op,
        3,
        g.input("i32", base, positions),
        ragged.counts(g, [max(listed - 2 * row, 0) + (spoilt == "count") for row in range(rows)]),
        g.input("i32", [queries], uniform(-1, rows) if spoilt == "row" else uniform(0, rows - 1)),
        *appended,
        policy_mode=policy,
        max_output_entries={"ample": listed + added + 1, "tight": (listed + added) // 2 + 1, "one": 1}[room],
    )


@defines(MS + "PackedSparseAttentionIndexerMerge")
def _union(
    base: Array,
    base_counts: Array,
    rows: Array,
    starts: Array | None = None,
    ends: Array | None = None,
    added: Array | None = None,
    added_counts: Array | None = None,
    *,
    max_output_entries: int,
    policy_mode: str,
) -> list[Array]:
    merged = np.full((len(rows), max_output_entries), -1, np.int32)
    counts, status = np.zeros((2, len(rows)), np.int32)
    for query, row in enumerate(rows):
        first = _prefix(base[row], base_counts[row]) if 0 <= row < len(base) else None
        if added is not None and added_counts is not None:
            second = _prefix(added[query], added_counts[query])
        elif starts is not None and ends is not None and 0 <= starts[query] <= ends[query]:
            second = list(range(starts[query], ends[query]))
        else:
            second = None
        if first is None or second is None:
            status[query] = _INVALID
        elif len(indices := list(dict.fromkeys(first + second))) > max_output_entries:
            status[query] = _OVERFLOW
        else:
            merged[query, : len(indices)], counts[query] = indices, len(indices)
    return [merged, counts, status]


def _prefix(indices: Array, count: int) -> list[int] | None:
    is_valid = 0 <= count <= len(indices) and (indices[:count] >= 0).all()
    return list(indices[:count]) if is_valid else None
