"""The sort kernel. It is stable, and puts NaN above every number."""

from dataclasses import dataclass

from gpuconform_ref.dtypes import I64, U32
from gpuconform_ref.errors import require
from gpuconform_ref.kernels.elementwise import cast, elementwise
from gpuconform_ref.kernels.gather import take
from gpuconform_ref.runtime.launch import launch
from gpuconform_ref.runtime.spec import Kernel
from gpuconform_ref.tensor import Tensor

_RUNS_PER_MERGE = 8


@dataclass(frozen=True)
class Merge(Kernel):
    template = "sort.wgsl"


def argsort(x: Tensor, *, descending: bool = False) -> Tensor:
    """The u32 positions that sort the last axis."""
    return argsort_rows(x[..., None], descending=descending)


def argsort_rows(keys: Tensor, *, descending: bool = False, first: int | None = None) -> Tensor:
    """The u32 positions that put the rows of each matrix in lexicographic order, or the `first` few."""
    length, parts = keys.shape[-2:]
    kept = length if first is None else first
    order, run = None, 1
    while order is None or run < length:
        merged = min(run * _RUNS_PER_MERGE, length)
        out = Tensor.empty(keys.shape[:-1], U32)
        uniforms = {"length": length, "parts": parts, "run": run, "merged": merged, "descending": descending}
        launch(
            Merge(),
            {"keys": keys, "order": order},
            {"out": out},
            {"kept": kept, **uniforms},
            threads=out.size,
        )
        order, run = out, merged
    return order[..., :kept]


def top_k(x: Tensor, k: int, axis: int = -1, *, largest: bool = True) -> tuple[Tensor, Tensor]:
    """Values and int64 indices, best first. Among equal values the lower index comes first."""
    rows = x.move_axis(axis, -1).dense()
    length = rows.shape[-1]
    require(0 <= k <= length, f"k is {k}, but axis {axis} has {length} elements")
    best = argsort_rows(rows[..., None], descending=largest, first=k)
    values = take(rows.reshape(rows.size), elementwise("i / k * n + best", best=best, k=k, n=length))
    return values.move_axis(-1, axis), cast(best, I64).move_axis(-1, axis)
