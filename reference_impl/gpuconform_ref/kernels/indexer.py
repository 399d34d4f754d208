"""The bookkeeping of the sparse-attention indexers."""

from dataclasses import dataclass
from typing import NamedTuple

from gpuconform_ref.dtypes import I32
from gpuconform_ref.errors import require
from gpuconform_ref.kernels.sort import argsort_rows
from gpuconform_ref.runtime.launch import launch
from gpuconform_ref.runtime.spec import Kernel
from gpuconform_ref.tensor import Tensor


@dataclass(frozen=True)
class ListBest(Kernel):
    template = "indexer_list.wgsl"


@dataclass(frozen=True)
class PlanFolding(Kernel):
    template = "indexer_step.wgsl"


@dataclass(frozen=True)
class MarkFirst(Kernel):
    template = "indexer_mark.wgsl"


@dataclass(frozen=True)
class ListMarked(Kernel):
    template = "indexer_merge.wgsl"


class Folding(NamedTuple):
    """For each request, how a step folds its held rows and its new ones into entries."""

    state: Tensor
    """[requests, 2]: the entries and the held rows after the step."""
    entries: Tensor
    """Before the step, as is `held`."""
    held: Tensor
    first: Tensor
    """The first row that the first new entry takes in. It is negative if that lacks a window before it."""
    dropped: Tensor
    """The rows that are no longer held."""
    status: Tensor
    """1 if its lengths are invalid, or 2 if its entries would not fit. Then the step leaves it as it was."""


def plan_folding(
    state: Tensor, lengths: Tensor, pasts: Tensor, ratio: int, capacity: int, overlaps: bool
) -> Folding:
    """If entries overlap, each takes in the window of `ratio` rows before its own."""
    requests = lengths.size
    require(
        state.dtype is I32 and state.shape == (requests, 2), f"the state's lengths are not [{requests}, 2]"
    )
    out = Tensor.empty((7, requests), I32)
    uniforms = {"requests": requests, "ratio": ratio, "capacity": capacity, "overlap": int(overlaps)}
    inputs = {"state": state, "lengths": lengths, "pasts": pasts}
    launch(PlanFolding(), inputs, {"out": out}, uniforms, threads=requests)
    return Folding(out[:2].permute(1, 0), *(out[row] for row in range(2, 7)))


def list_best(scores: Tensor, seen: Tensor, best: int, members: int) -> tuple[Tensor, Tensor]:
    """For each row of scores, the members of its `best` entries, padded with -1; and their number.

    A row sees its first `seen` members. Those of an incomplete entry always come last.
    """
    (tokens, entries), slots = scores.shape, (best + 1) * members - 1
    order = argsort_rows(scores[..., None], descending=True, first=min(best, entries))
    indices, counts = Tensor.empty((tokens, slots), I32), Tensor.empty([tokens], I32)
    launch(
        ListBest(),
        {"order": order, "seen": seen},
        {"indices": indices, "counts": counts},
        {"slots": slots, "members": members, "kept": order.shape[1]},
        threads=indices.size,
    )
    return indices, counts


def merge_lists(
    base: tuple[Tensor, Tensor, Tensor], added: Tensor | None, firsts: Tensor | None, ends: Tensor, most: int
) -> tuple[Tensor, Tensor, Tensor]:
    """Each query's indices without repeats, padded to `most`; their number; and its status.

    `base` has lists, their lengths, and the list that each query starts from. It goes on with its row of
    `added` up to its end, or else with the numbers from its first to its end.
    """
    (lists, lengths, chosen), queries = base, ends.size
    # One number more than can be kept shows that a range is too long.
    width = lists.shape[1] + (added.shape[1] if added else most + 1)
    marked, indices = (Tensor.empty((queries, slots), I32) for slots in (width + 1, most))
    counts, status = Tensor.empty([queries], I32), Tensor.empty([queries], I32)
    launch(
        MarkFirst(),
        {
            "lists": lists,
            "lengths": lengths,
            "chosen": chosen,
            "added": added,
            "firsts": firsts,
            "ends": ends,
        },
        {"out": marked},
        {"lists": lists.shape[0], "listed": lists.shape[1], "width": width},
        threads=marked.size,
    )
    outputs = {"indices": indices, "counts": counts, "status": status}
    launch(ListMarked(), {"marked": marked}, outputs, {"width": width, "most": most}, threads=queries)
    return indices, counts, status
