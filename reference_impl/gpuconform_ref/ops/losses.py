"""The classification losses."""

from gpuconform_ref.dtypes import F32, I64, DType
from gpuconform_ref.errors import require
from gpuconform_ref.kernels.elementwise import cast, elementwise, full
from gpuconform_ref.kernels.gather import gather, gather_elements
from gpuconform_ref.kernels.reduce import reduce
from gpuconform_ref.kernels.softmax import softmax
from gpuconform_ref.registry import Node, Results, op
from gpuconform_ref.tensor import Tensor


@op
def NegativeLogLikelihoodLoss(
    x: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    *,
    ignore_index: int | None = None,
    reduction: str = "mean",
) -> Tensor:
    return _loss(x, target, weight, ignore_index, reduction, x.dtype)


@op
def SoftmaxCrossEntropyLoss(
    scores: Tensor,
    labels: Tensor,
    weights: Tensor | None = None,
    *,
    ignore_index: int | None = None,
    reduction: str = "mean",
    node: Node,
) -> Results:
    log_prob = softmax(scores, 1, F32, log=True)
    loss = _loss(log_prob, labels, weights, ignore_index, reduction, scores.dtype)
    return loss, cast(log_prob, scores.dtype) if node.wants(1) else None


def _loss(
    log_prob: Tensor, target: Tensor, weight: Tensor | None, ignored: int | None, reduction: str, dtype: DType
) -> Tensor:
    require(reduction in ("none", "sum", "mean"), f"reduction {reduction!r} is not none, sum or mean")
    require(
        log_prob.rank >= 2 and target.shape == (log_prob.shape[0], *log_prob.shape[2:]),
        f"targets of shape {list(target.shape)} do not fit scores of shape {list(log_prob.shape)}",
    )
    counts = full(target.shape, 1, F32)
    if ignored is not None:
        counts = elementwise("f32(any(a != b))", F32, a=cast(target, I64), b=Tensor.of(ignored, I64))
        # An ignored target need not be a class.
        target = elementwise("select(out_t(), label, counts > 0.0)", label=target, counts=counts)
    if weight:
        require(weight.shape == log_prob.shape[1:2], "there must be one weight for each class")
        counts = elementwise("counts * weight", counts=counts, weight=gather(weight, target))
    picked = gather_elements(log_prob, target[:, None], 1)[:, 0]
    loss = elementwise("select(-picked * counts, 0.0, counts == 0.0)", counts=counts, picked=picked)
    if reduction != "none":
        loss = reduce("sum", loss, range(loss.rank), keepdims=False)
    if reduction == "mean":
        count = reduce("sum", counts, range(counts.rank), keepdims=False)
        loss = elementwise("div_f32(loss, count)", loss=loss, count=count)
    return cast(loss, dtype)
