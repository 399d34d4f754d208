"""Attention in which each token has its own keys, and reads them where they lie in a cache.

Its work follows the lengths that the device holds, whatever the size of the cache. `attention.py` shares keys
among queries, and so is quicker for a long prompt.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from gpuconform_ref.dtypes import F32, DType
from gpuconform_ref.errors import require
from gpuconform_ref.kernels.kv_cache import Cache
from gpuconform_ref.kernels.rows import RowKernel, launch_rows, team_for
from gpuconform_ref.runtime.context import active
from gpuconform_ref.runtime.launch import launch, vector_width
from gpuconform_ref.runtime.spec import Kernel
from gpuconform_ref.tensor import Tensor

_CHUNK = 32
_MOST_PARTS = 64
_WORKGROUPS_THAT_FILL_A_GPU = 1024
_WORKGROUPS_THAT_FILL_A_CPU = 16
_SHARERS_ON_A_GPU = 4
_FEWEST_PARTS_FOR_A_TEAM = 8


@dataclass(frozen=True)
class AttendInParts(Kernel):
    template = "token_attention.wgsl"
    heads: int
    """The query heads that share a workgroup."""
    is_capped: bool
    width: int
    sharers: int
    """The threads that share a key, and the loads that each has under way: a GPU's time goes in waiting."""

    @property
    def workgroup_size(self) -> int:
        return _CHUNK * self.sharers


@dataclass(frozen=True)
class JoinParts(RowKernel):
    template = "token_attention_join.wgsl"


class Keys(NamedTuple):
    """What a token attends to in a cache: the positions of its span, unless some are `selected`."""

    cache: Cache
    selected: Tensor | None = None
    """[tokens, slots], with -1 in a slot that is not used."""

    @property
    def slots(self) -> int:
        return self.selected.shape[1] if self.selected else self.cache.positions


def attend_tokens(
    q: Tensor,
    places: Tensor,
    sources: Sequence[Keys],
    dtype: DType,
    *,
    scale: float | None = None,
    softcap: float = 0.0,
    sink: Tensor | None = None,
) -> Tensor:
    """One softmax over all `sources`, for `q` [tokens, heads, width]. A token that sees no key gives zeros.

    `places` is [tokens, 4]: each one's request and position, and the start and the end of its span.
    """
    (tokens, heads, channels), out = q.shape, Tensor.empty(q.shape, dtype)
    if not out.size:
        return out
    width, sharers = vector_width(channels, out), 1 if active().is_software else _SHARERS_ON_A_GPU
    # Each row of a part ends in two statistics.
    pitch, counts = channels + max(width, 2), [_parts_for(q, source) for source in sources]
    parts = Tensor.empty((sum(counts), tokens, heads, pitch), F32)
    layout = {"pitch": pitch // width, "all_heads": tokens * heads}
    for number, (cache, selected) in enumerate(sources):
        entries, page, key_heads, _ = cache.keys.shape
        require(cache.keys.shape[3] == channels, "the queries and keys differ in width")
        require(not selected or selected.shape[0] == tokens, "the selection is not a row for each token")
        readers = heads // key_heads
        launch(
            AttendInParts(min(readers, 4), softcap > 0, width, sharers),
            {"queries": q, **cache.bound, "pages": cache.pages, "selected": selected, "places": places},
            {"parts": parts},
            {
                **layout,
                "steps": channels // width,
                "first_part": sum(counts[:number]),
                "parts": counts[number],
                "readers": readers,
                "key_heads": key_heads,
                "slots": sources[number].slots,
                "positions": cache.positions,
                "entries": entries,
                "page": page,
                "strides": cache.strides(width),
                "gain": float(channels**-0.5 if scale is None else scale),
                "cap": float(softcap),
            },
            workgroups=_teams(q, cache) * counts[number],
            vectors=("queries", "keys", "values", "places", "parts") if width == 4 else (),
        )
    rows, length = out.size // width, sum(counts)
    launch_rows(
        JoinParts(team_for(rows, length, width, shortest_shared=_FEWEST_PARTS_FOR_A_TEAM)),
        rows,
        length * width,
        {"parts": parts, "sink": sink and sink.expand(tokens, heads)},
        {"out": out},
        {**layout, "head_steps": channels // width},
        per_row=["sink"],
    )
    return out


def _teams(q: Tensor, cache: Cache) -> int:
    """The sets of up to four query heads that share a token and a key head."""
    (tokens, heads, _), key_heads = q.shape, cache.keys.shape[2]
    require(key_heads and not heads % key_heads, f"{heads} query heads cannot share {key_heads} key heads")
    return tokens * key_heads * -(-heads // key_heads // 4)


def _parts_for(q: Tensor, source: Keys) -> int:
    ample = _WORKGROUPS_THAT_FILL_A_CPU if active().is_software else _WORKGROUPS_THAT_FILL_A_GPU
    return max(min(ample // _teams(q, source.cache), -(-source.slots // _CHUNK), _MOST_PARTS), 1)
