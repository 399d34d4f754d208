"""The indexers that choose what a sparse attention reads, over a dense or a ragged batch."""

from typing import Any

from gpuconform_cases import sweeps
from gpuconform_cases.families import ragged
from gpuconform_cases.families.attention_math import Steps
from gpuconform_cases.family import family
from gpuconform_cases.graph import MS, Graph, Value
from gpuconform_cases.values import Shape, choice, fixed, uniform

# No value profile applies: equal keys would leave the order of the selection to rounding.
_SIGNED = uniform(-2, 2)
_SWEPT: dict[str, Any] = {
    "policy": ["qsa", "csa"],
    "dtype": sweeps.FLOATS,
    "heads": [2, 1, 5],
    "widths": [(8, 4), (8, 8), (6, 2), (68, 16)],
    "ratio": [2, 1, 3, 4],
    "best": [2, 1, 9],
    "one_tensor": sweeps.FLAGS,
    "own_tables": sweeps.FLAGS,
    "gate_spread": [2, 120],
    "option": {
        "none": {},
        "epsilon": {"epsilon": 0.5},
        "scale": {"scale": -0.5},
        "weight_scale": {"head_weight_scale": -2.0},
    },
}
"""`widths` are those of a head and of its rotated part. `best` counts the keys that a query selects."""


def _leading_inputs(
    g: Graph, policy: str, dtype: str, tokens: Shape, heads: int, widths: Shape, one_tensor: bool, rows: Shape
) -> list[Value | None]:
    """Queries and keys, the weights of their norms, and rotary tables with `rows`."""
    (width, rotated), series = widths, _series(policy)
    g.assume(policy == "qsa" or not one_tensor)
    return [
        g.input(dtype, (*tokens, (heads + one_tensor) * width), _SIGNED),
        None if one_tensor else g.input(dtype, (*tokens, series * width), _SIGNED),
        *(g.input(dtype, [width], uniform(0.5, 1.5)) for _ in "qk"),
        *(g.input(dtype, (*rows, rotated // series), uniform(-1, 1)) for _ in "cs"),
    ]


def _series(policy: str) -> int:
    """How many keys a token has: `csa` gives it one for its own run and one for the next."""
    return 1 if policy == "qsa" else 2


def _pooling_inputs(
    g: Graph, policy: str, dtype: str, tokens: Shape, heads: int, slots: Shape, spread: float, positions: Any
) -> list[Value | None]:
    if policy == "qsa":
        g.assume(spread == 2)
        return [None] * 4
    return [
        g.input(dtype, (*tokens, slots[1]), uniform(-spread, spread)),
        g.input(dtype, slots, _SIGNED),
        g.input(dtype, (*tokens, heads), _SIGNED),
        g.input("i64", tokens, fixed(positions)),
    ]


def _attributes(g: Graph, policy: str, ratio: int, best: int, option: dict[str, float]) -> dict[str, Any]:
    g.assume(policy == "csa" or "head_weight_scale" not in option)
    budget = {"token_budget": best * ratio} if policy == "qsa" else {"index_topk": best}
    return {"policy_mode": policy, "compress_ratio": ratio, **budget, **option}


def _held(policy: str, past: int, ratio: int) -> int:
    """How many of the past tokens are still pending. `csa` keeps the last whole run too."""
    return past % ratio + (ratio if policy == "csa" and past >= ratio else 0)


@family(
    "SparseAttentionIndexer",
    bases=[{"policy": "csa"}],
    **_SWEPT,
    steps=[Steps(4, 7), Steps(1, 9), Steps(1, 8), Steps(1, 0), Steps(9, 0), Steps(3, 1), Steps(2, 140)],
    masked=[True, False],
)
def dense(
    g: Graph,
    policy: str,
    dtype: str,
    heads: int,
    widths: Shape,
    ratio: int,
    best: int,
    one_tensor: bool,
    own_tables: bool,
    gate_spread: float,
    option: dict[str, float],
    steps: Steps,
    masked: bool,
) -> list[Value]:
    g.assume(masked or policy == "qsa")
    tokens, total, width, pools = (2, steps.new), sum(steps), widths[0], policy == "csa"
    rows = (2, total) if own_tables else (total,)
    positions = range(steps.past, total)
    return g.nodes(
        MS + g.op,
        2 + pools,
        *_leading_inputs(g, policy, dtype, tokens, heads, widths, one_tensor, rows),
        g.input("i64", (2, total), choice([0, 1, 1, 1, 1])) if masked and not pools else None,
        g.input(dtype, (2, steps.past // ratio if pools else steps.past, width), _SIGNED),
        *_pooling_inputs(g, policy, dtype, tokens, heads, (ratio, 2 * width), gate_spread, positions),
        None,
        g.input(dtype, (2, 2, _held(policy, steps.past, ratio), 2 * width), _SIGNED) if pools else None,
        **_attributes(g, policy, ratio, best, option),
    )


@family(
    "PackedSparseAttentionIndexer",
    bases=[{"policy": "csa"}],
    **_SWEPT,
    requests=[
        ((4, 7), (1, 8), (3, 0)), ((1, 9), (1, 4)), ((1, 0),), ((9, 0),), ((2, 140),),
        ((2, 5), (0, 3), (1, 1)),
    ],
    capture={"none": None, "two": (2, None), "all": (8, 1), "idle": (2, 0)},
)  # fmt: skip
def packed(
    g: Graph,
    policy: str,
    dtype: str,
    heads: int,
    widths: Shape,
    ratio: int,
    best: int,
    one_tensor: bool,
    own_tables: bool,
    gate_spread: float,
    option: dict[str, float],
    requests: tuple[Shape, ...],
    capture: tuple[int, int | None] | None,
) -> list[Value]:
    """`requests` gives each one's number of new tokens, and of past ones."""
    g.assume(policy == "qsa" or not capture)
    (new, pasts), (capacity, active) = zip(*requests, strict=True), capture or (None, None)
    batch, tokens, longest, width = len(requests), (sum(new),), max(map(sum, requests)), widths[0]
    rows, entries = (batch, longest) if own_tables else (longest,), longest // ratio + 1
    positions = [past + step for count, past in requests for step in range(count)]
    buffer = (batch, 2 * ratio - 1, _series(policy) * width)
    return g.nodes(
        MS + g.op,
        [True, True, True, True, policy == "csa", True, bool(capture)],
        *_leading_inputs(g, policy, dtype, tokens, heads, widths, one_tensor, rows),
        ragged.boundaries(g, new),
        ragged.counts(g, pasts),
        *_pooling_inputs(g, policy, dtype, tokens, heads, (ratio, 2 * width), gate_spread, positions),
        g.input(dtype, (batch, entries, width), _SIGNED),
        g.input(dtype, buffer, _SIGNED),
        g.input(dtype, buffer, _SIGNED) if policy == "csa" else None,
        g.input("i32", (batch, 2), fixed([(past // ratio, _held(policy, past, ratio)) for past in pasts])),
        g.input("i32", [batch], uniform(0, capacity + 1)) if capacity else None,
        None if active is None else ragged.counts(g, [active]),
        state_capacity=entries,
        state_update_capacity=capacity,
        **_attributes(g, policy, ratio, best, option),
    )
