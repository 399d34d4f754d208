"""The kernel that counts n-grams."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, chain

from gpuconform_ref.dtypes import F32, I64, U32
from gpuconform_ref.runtime.launch import launch
from gpuconform_ref.runtime.spec import Kernel
from gpuconform_ref.tensor import Tensor

Gram = Sequence[int]


@dataclass(frozen=True)
class Ngrams(Kernel):
    template = "ngrams.wgsl"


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
