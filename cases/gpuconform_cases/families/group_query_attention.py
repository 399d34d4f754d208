"""GroupQueryAttention."""

import itertools
from dataclasses import astuple, dataclass, field, replace
from typing import Any

import numpy as np

from gpuconform_cases import sweeps
from gpuconform_cases.case import Feeds
from gpuconform_cases.families import exact_caches
from gpuconform_cases.families.attention_math import (
    BIASES,
    Steps,
    attention_bias,
    logit_factor,
)
from gpuconform_cases.families.group_query_definition import group_query
from gpuconform_cases.family import family
from gpuconform_cases.graph import MS, Graph, Value
from gpuconform_cases.values import DTYPES, Shape, choice, fixed, uniform

_OP = "GroupQueryAttention"
_PROMPT, _DECODE, _CHUNK, _LONG = Steps(5, 0), Steps(1, 6), Steps(3, 4), Steps(35, 0)
_PHASES = [_PROMPT, _DECODE, _CHUNK, _LONG]
_STEPS = [
    *_PHASES,
    *(Steps(*s) for s in [(1, 0), (4, 0), (16, 0), (65, 0), (33, 40), (1, 63), (1, 64), (1, 2100)]),
]
_BATCHES = {"one": [0], "even": [0, 0], "ragged": [0, 2, 1]}
"""How far each entry's length falls short of the longest."""


@dataclass(slots=True)
class _Inputs:
    """In the schema's order."""

    query: Value
    key: Value | None = None
    value: Value | None = None
    past_key: Value | None = None
    past_value: Value | None = None
    seqlens_k: Value | None = None
    total_sequence_length: Value | None = None
    cos_cache: Value | None = None
    sin_cache: Value | None = None
    position_ids: Value | None = None
    attention_bias: Value | None = None
    head_sink: Value | None = None
    k_scale: Value | None = None
    v_scale: Value | None = None
    q_norm_weight: Value | None = None
    k_norm_weight: Value | None = None
    query_seqlens: Value | None = None


@dataclass
class _Call:
    """A node with the inputs that every case has. A family adds the optional ones to `inputs`."""

    g: Graph
    steps: Steps
    dtype: str = "f32"
    short: list[int] = field(default_factory=lambda: [0])
    heads: Shape = (4, 2)
    width: int = 16
    packed: bool = False
    spare: int | None = None
    """Rows of the cache beyond this step's end, or None for a cache that holds just the past."""
    cache: list[Value] = field(default_factory=list)
    """An earlier node's present, in place of inputs."""

    def __post_init__(self) -> None:
        g, (new, past), self.batch = self.g, self.steps, len(self.short)
        # Several new tokens after a past are only allowed in a batch of one.
        g.assume(self.batch == 1 or new == 1 or not past)
        g.assume(max(self.short) < new + past)
        query_heads = self.heads[0] + 2 * self.heads[1] if self.packed else self.heads[0]
        self.inputs = inputs = _Inputs(logit_factor(g, self.dtype, self._flat(query_heads), 1.5))
        if not self.packed:
            inputs.key = logit_factor(g, self.dtype, self._flat(self.heads[1]), 1.5)
            inputs.value = g.input(self.dtype, self._flat(self.heads[1]))
        rows = past if self.spare is None else new + past + self.spare
        if self.cache:
            inputs.past_key, inputs.past_value = self.cache
        elif rows:
            cache = (self.batch, self.heads[1], rows, self.width)
            inputs.past_key = logit_factor(g, self.dtype, cache)
            inputs.past_value = logit_factor(g, self.dtype, cache)
        inputs.seqlens_k = g.input("i32", [self.batch], fixed([new + past - 1 - n for n in self.short]))
        inputs.total_sequence_length = g.input("i32", [1], fixed(new + past))

    def _flat(self, heads: int) -> Shape:
        return self.batch, self.steps.new, heads * self.width

    def rotary(self, pairs: int) -> None:
        shape = (sum(self.steps) + max(4, self.spare or 0), pairs)
        self.inputs.cos_cache = self.g.input(self.dtype, shape, uniform(-1, 1))
        self.inputs.sin_cache = self.g.input(self.dtype, shape, uniform(-1, 1))

    def redefine(self, *names: Value | None, **changes: Any) -> None:
        """Changes the type, shape or domain of inputs that the graph already has."""
        self.g.inputs[:] = [replace(x, **changes) if x.name in names else x for x in self.g.inputs]

    def node(self, outputs: int = 3, **attributes: Any) -> list[Value]:
        heads = {"num_heads": self.heads[0], "kv_num_heads": self.heads[1]}
        return self.g.nodes(MS + _OP, outputs, *astuple(self.inputs), **heads, **attributes)


@family(
    _OP,
    bases=[
        {"steps": _DECODE},
        {"steps": _LONG},
        {"steps": _DECODE, "spare": 3, "batch": "ragged"},
    ],
    corners=[
        {"steps": Steps(1, 2100), "batch": "ragged", "dtype": "f16", "width": 8, "heads": (6, 1)},
        {"steps": Steps(65, 0), "batch": "ragged", "spare": 3, "packed": True, "width": 24},
        {"steps": Steps(33, 40), "dtype": "f16", "width": 128, "spare": 3},
    ],
    dtype=sweeps.FLOATS,
    steps=_STEPS,
    batch=_BATCHES,
    heads=[(4, 2), (1, 1), (3, 3), (6, 1)],
    width=[16, 8, 24, 64, 80, 128],
    packed=sweeps.FLAGS,
    spare=[None, 0, 3, 70],
)
def extents(
    g: Graph,
    dtype: str,
    steps: Steps,
    batch: list[int],
    heads: Shape,
    width: int,
    packed: bool,
    spare: int | None,
) -> list[Value]:
    return _Call(g, steps, dtype, batch, heads, width, packed, spare).node()


@family(
    _OP,
    bases=[
        {"steps": _DECODE},
        {"steps": _LONG},
        {"steps": _CHUNK, "window": 2},
        {"sink": "heads", "batch": "even"},
    ],
    steps=_PHASES,
    scale=[None, 1.0, 0.05],
    softcap=[None, 0.5, 30.0],
    window=[None, 1, 2, 5, 7, 100],
    causal=[None, 0],
    sink=["none", "smooth", "heads", "both", "high"],
    bias=BIASES,
    batch=_BATCHES,
    shown=[None, 1, 2],
    dtype=sweeps.FLOATS,
    values=["normal"],
    const=[False],
)
def logits(
    g: Graph,
    steps: Steps,
    scale: float | None,
    softcap: float | None,
    window: int | None,
    causal: int | None,
    sink: str,
    bias: tuple[bool, bool] | None,
    batch: list[int],
    shown: int | None,
    dtype: str,
) -> list[Value]:
    g.assume(causal is None or window is None)
    call = _Call(g, steps, dtype, batch)
    call.inputs.attention_bias = attention_bias(g, dtype, bias, (len(batch), 4, steps.new, sum(steps)))
    if sink in ("heads", "both", "high"):
        # A sink far above every logit overflows unless it counts towards their maximum.
        call.inputs.head_sink = g.input(
            dtype, [4], fixed([0, 100, 1, -100]) if sink == "high" else uniform(-2, 2)
        )
    return call.node(
        4 if shown else 3,
        scale=scale,
        softcap=softcap,
        local_window_size=window,
        causal=causal,
        smooth_softmax=1 if sink in ("smooth", "both") else None,
        qk_output=shown,
    )


@family(
    _OP,
    bases=[{"steps": _DECODE, "batch": "ragged"}, {"packed": True, "steps": _CHUNK}, {"norm": "shared"}],
    steps=[*_PHASES, Steps(4, 0), Steps(1, 3)],
    pairs=[(32, 16), (32, 8), (16, 8), (64, 24), (128, 64)],
    interleaved=[None, 1],
    packed=sweeps.FLAGS,
    positions=sweeps.FLAGS,
    batch=_BATCHES,
    spare=[None, 3],
    norm={
        "none": None,
        "shared": {},
        "epsilon": {"qk_norm_epsilon": 0.5},
        "apart": {"q_norm_epsilon": 2.0, "k_norm_epsilon": 0.25},
    },
    window=[None, 2],
    dtype=sweeps.FLOATS,
    values=["normal"],
)
def rotary(
    g: Graph,
    steps: Steps,
    pairs: Shape,
    interleaved: int | None,
    packed: bool,
    positions: bool,
    batch: list[int],
    spare: int | None,
    norm: dict[str, Any] | None,
    window: int | None,
    dtype: str,
) -> list[Value]:
    """`pairs` is the width of a head, and how many pairs in it turn."""
    call = _Call(g, steps, dtype, batch, width=pairs[0], packed=packed, spare=spare)
    call.rotary(pairs[1])
    if positions:
        # Consecutive, since a first prompt reads only the first of them.
        domain = uniform(0, sum(steps)) if steps.past else fixed(np.arange(steps.new) + 2)
        call.inputs.position_ids = g.input("i64", (len(batch), steps.new), domain)
    if norm is not None:
        call.inputs.q_norm_weight = g.input(dtype, pairs[:1], uniform(0.5, 1.5))
        call.inputs.k_norm_weight = g.input(dtype, pairs[:1], uniform(0.5, 1.5))
    return call.node(do_rotary=1, rotary_interleaved=interleaved, local_window_size=window, **(norm or {}))


@family(
    _OP,
    bases=[{"cache": "windowed"}, {"cache": "padded_chunk", "steps": _CHUNK}],
    cache=["shared", "windowed", "padded_chunk", "int8", "int4"],
    steps=[_DECODE, _CHUNK, Steps(1, 11), Steps(7, 2)],
    rotary=sweeps.FLAGS,
    dtype=sweeps.FLOATS,
    values=["normal"],
    const=[False],
)
def caches(g: Graph, cache: str, steps: Steps, rotary: bool, dtype: str) -> list[Value]:
    call = _Call(g, steps, dtype, spare=6 - sum(steps) if cache == "windowed" else 0)
    attributes: dict[str, Any] = {"do_rotary": 1} if rotary else {}
    if rotary:
        call.rotary(8)
    if cache == "shared":
        call.redefine(call.inputs.key, call.inputs.value, shape=(1, 0, 32))
    elif cache == "windowed":
        attributes |= {"sliding_window_cache": 1, "local_window_size": 4}
    elif cache == "padded_chunk":
        g.assume(steps.new > 1)
        call.redefine(call.inputs.seqlens_k, domain=fixed(sum(steps) - 2))
        call.inputs.query_seqlens = g.input("i32", [1], fixed(steps.new - 1))
    else:
        g.assume(not rotary)
        bits = int(cache[3:])
        attributes |= {"k_quant_type": "PER_TENSOR", "v_quant_type": "PER_TENSOR", "kv_cache_bit_width": bits}
        # Multiples of the scale, so that no rounding is in doubt.
        call.redefine(call.inputs.key, call.inputs.value, domain=choice([n / 4 for n in range(-7, 8)]))
        kind, domain = ("i8", uniform(-8, 8)) if bits == 8 else ("u8", uniform(0, 255))
        shape = (1, 2, sum(steps), 2 * bits)
        call.redefine(
            call.inputs.past_key, call.inputs.past_value, dtype=DTYPES[kind], shape=shape, domain=domain
        )
        call.inputs.k_scale = g.constant([0.25], "f32")
        call.inputs.v_scale = g.constant([0.25], "f32")
    return call.node(**attributes)


@family(
    _OP,
    bases=[{"packed": True, "rotary": True}],
    steps=[_DECODE, Steps(1, 62), Steps(1, 126), _CHUNK, Steps(33, 2)],
    batch=_BATCHES,
    packed=sweeps.FLAGS,
    rotary=sweeps.FLAGS,
    window=[None, 3],
    dtype=sweeps.FLOATS,
    values=["normal"],
    const=[False],
)
def decoding(
    g: Graph, steps: Steps, batch: list[int], packed: bool, rotary: bool, window: int | None, dtype: str
) -> list[Value]:
    """Each set of inputs is the next step of one decoder, whose cache has room for them all."""
    g.draws = 4
    call = _Call(g, steps, dtype, batch, packed=packed, spare=(g.draws - 1) * steps.new)
    if rotary:
        call.rotary(8)
    inputs = call.inputs
    attributes: dict[str, Any] = {"do_rotary": 1} if rotary else {}
    g.fed_back = tuple(filter(None, (inputs.past_key, inputs.past_value)))
    lengths = list(filter(None, (inputs.seqlens_k, inputs.total_sequence_length)))

    def advance(feeds: Feeds) -> Feeds:
        given: list[Any] = [name and feeds[name] for name in astuple(inputs)]
        presents = group_query(*given, num_heads=call.heads[0], kv_num_heads=call.heads[1], **attributes)[1:3]
        caches = {name: np.asarray(y, DTYPES[dtype]) for name, y in zip(g.fed_back, presents, strict=True)}
        return caches | {name: feeds[name] + steps.new for name in lengths}

    g.advance = advance
    return call.node(local_window_size=window, **attributes)


_INNER: dict[str, Any] = {
    "batch": [1, 2],
    "packed": sweeps.FLAGS,
    "rotary": sweeps.FLAGS,
    "dtype": sweeps.FLOATS,
    "roomy": sweeps.FLAGS,
    "values": ["normal"],
    "const": [False],
    "bases": [{"packed": True, "rotary": True}],
    "corners": [
        {"turns": (1, 1), "batch": 2},
        {"packed": True, "rotary": True, "roomy": True, "turns": (5, 3)},
    ],
}
_TURNS = [(5, 1), (1, 1), (5, 3), (35, 1), (31, 31, 3)]


@family(_OP, turns=_TURNS, width=[16, 128], **_INNER)
def inner_cache(
    g: Graph, turns: Shape, width: int, batch: int, packed: bool, rotary: bool, dtype: str, roomy: bool
) -> list[Value]:
    form = exact_caches.eight_bits(width)
    return _handed_on(g, form, turns, width, batch, packed, rotary, dtype, roomy)


@family(_OP, turns=_TURNS, width=[64, 32, 128], **_INNER)
def inner_codebook_cache(
    g: Graph, turns: Shape, width: int, batch: int, packed: bool, rotary: bool, dtype: str, roomy: bool
) -> list[Value]:
    form = exact_caches.four_bits(width)
    return _handed_on(g, form, turns, width, batch, packed, rotary, dtype, roomy)


def _handed_on(
    g: Graph,
    form: exact_caches.Form,
    turns: Shape,
    width: int,
    batch: int,
    packed: bool,
    rotary: bool,
    dtype: str,
    roomy: bool,
) -> list[Value]:
    """A node for each of `turns` hands its cache to the next, so a runtime may keep that as it likes.

    With `roomy`, the prompt is padded to the final length, so that later nodes can append in place.
    """
    results: list[Value] = []
    cache: list[Value] = []
    for new, total in zip(turns, itertools.accumulate(turns), strict=True):
        padding = sum(turns) - new if roomy and not cache else 0
        steps = Steps(new + padding, total - new)
        call = _Call(g, steps, dtype, [padding] * batch, width=width, packed=packed, cache=cache)
        call.redefine(call.inputs.query, call.inputs.key, call.inputs.value, domain=form.heads)
        if roomy:
            # A runtime can plan to reuse a buffer only if it knows the length.
            g.inputs.pop()
            call.inputs.total_sequence_length = g.constant([sum(steps)], "i32")
        if rotary:
            rows = np.arange(sum(turns) if roomy else total)[:, None]
            angles = np.pi / 2 * (rows + form.quarter_turns_by_pair * np.arange(width // 2))
            call.inputs.cos_cache, call.inputs.sin_cache = (
                g.constant(np.rint(turn(angles)), dtype) for turn in (np.cos, np.sin)
            )
        result, *cache = call.node(do_rotary=1 if rotary else None)
        results.append(result)
    return results


@family(_OP, flaw=["heads", "half_a_past", "no_caches"], values=["normal"], const=[False])
def invalid(g: Graph, flaw: str) -> list[Value]:
    g.rejected = True
    call = _Call(g, _DECODE, heads=(3, 2) if flaw == "heads" else (4, 2))
    if flaw == "half_a_past":
        call.inputs.past_value = None
    return call.node(do_rotary=1 if flaw == "no_caches" else None)
