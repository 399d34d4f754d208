"""The kernels that count n-grams, and that mix the ids of each into one number."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, chain
from typing import NamedTuple

from gpuconform_ref.dtypes import F32, I64, U32
from gpuconform_ref.kernels.ragged import Requests
from gpuconform_ref.runtime.launch import launch
from gpuconform_ref.runtime.spec import Kernel
from gpuconform_ref.tensor import Tensor

Gram = Sequence[int]


@dataclass(frozen=True)
class Ngrams(Kernel):
    template = "ngrams.wgsl"


@dataclass(frozen=True)
class MixNgrams(Kernel):
    template = "ngram_mix.wgsl"


class Segments(NamedTuple):
    """An n-gram does not reach back into another segment. Without `past`, the past is never another."""

    ids: Tensor | None
    past: Tensor | None


def count_ngrams(rows: Tensor, columns: Sequence[Sequence[Gram]], skips: int) -> Tensor:
    """How often each column's n-grams occur in each row of int64, with up to `skips` between their items."""
    grams = list(chain.from_iterable(columns))
    tables = {
        "first_gram": Tensor.of([0, *accumulate(map(len, columns))], U32),
        "first_item": Tensor.of([0, *accumulate(map(len, grams))], U32),
        "items": Tensor.of([*chain.from_iterable(grams), 0], I64),
    }
    out = Tensor.empty((rows.shape[0], len(columns)), F32)
    length = rows.shape[1]
    extents = {"length": length, "columns": len(columns), "skips": min(skips, length)}
    launch(Ngrams(), {"x": rows, **tables}, {"out": out}, extents, threads=out.size)
    return out


def mix_ngrams(
    ids: Tensor,
    requests: Requests,
    past: Tensor,
    multipliers: Tensor,
    filler: Tensor,
    filler_cuts: bool,
    segments: Segments,
) -> Tensor:
    """For each token, the exclusive or of id × multiplier over the last 2, 3 and more ids.

    `past` is [requests, orders]. `filler` stands for the ids that are cut off: those of another segment,
    and if `filler_cuts`, those before an earlier `filler`.
    """
    out = Tensor.empty((requests.tokens, past.shape[1]), ids.dtype)
    inputs = {"ids": ids, "past": past, "multipliers": multipliers, "filler": filler}
    launch(
        MixNgrams(),
        {"bounds": requests.bounds, **inputs, "segments": segments.ids, "past_segments": segments.past},
        {"out": out},
        {**requests.uniforms, "held": past.shape[1], "filler_cuts": int(filler_cuts)},
        threads=requests.tokens,
    )
    return out
