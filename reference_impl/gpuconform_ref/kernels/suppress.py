"""The kernel of non-maximum suppression."""

from dataclasses import dataclass

from gpuconform_ref.dtypes import U32
from gpuconform_ref.kernels.sort import argsort
from gpuconform_ref.runtime.launch import launch
from gpuconform_ref.runtime.spec import Kernel
from gpuconform_ref.tensor import Tensor


@dataclass(frozen=True)
class Suppress(Kernel):
    template = "suppress.wgsl"


def suppress(
    boxes: Tensor,
    scores: Tensor,
    limit: int,
    most_overlap: Tensor,
    least_score: Tensor | None,
    centered: bool,
) -> Tensor:
    """For each batch and class, the numbers of the boxes kept, counted from one and padded with zeros."""
    batches, classes, count = scores.shape
    chosen = Tensor.empty((batches, classes, limit), U32)
    order = argsort(scores, descending=True)
    thresholds = {"most_overlap": most_overlap, "least_score": least_score}
    launch(
        Suppress(),
        {"boxes": boxes, "scores": scores, "order": order, **thresholds},
        {"chosen": chosen},
        {"classes": classes, "count": count, "limit": limit, "centered": centered},
        threads=batches * classes,
        vectors=["boxes"],
    )
    return chosen
