"""Ops that move or select data."""

import math

from gpuconform.numerics.allowances import (
    Allowance,
    Evaluation,
    exact,
    is_whole,
    on_magnitudes,
    rule,
    summed,
    ulps,
)

exact(
    *("Identity", "Shape", "Size", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose", "Expand"),
    *("Slice", "Concat", "Split", "Tile", "Pad", "CenterCropPad", "DepthToSpace", "SpaceToDepth"),
    *("ReverseSequence", "Gather", "GatherElements", "GatherND", "Scatter", "TensorScatter", "Compress"),
)
exact("TopK", "Unique", "NonZero", "NonMaxSuppression", reach="everywhere")


@rule("CumSum")
def _running_sum(run: Evaluation) -> Allowance:
    terms = run.result.shape[int(run.wide(1).item())]
    return summed(run, terms, on_magnitudes(run), whole=is_whole(run.input(0)))


@rule("CumProd")
def _running_product(run: Evaluation) -> Allowance:
    return ulps(run, run.result.shape[int(run.wide(1).item())])


@rule("ScatterElements", "ScatterND")
def _scatter(run: Evaluation) -> Allowance:
    indices = run.wide(1).shape
    # The most that can meet in one element.
    updates = math.prod(indices[:-1]) if run.node.name == "ScatterND" else indices[run.attribute("axis", 0)]
    match run.attribute("reduction", "none"):
        case "add":
            return summed(run, updates, on_magnitudes(run), whole=is_whole(run.input(0), run.input(2)))
        case "mean":
            return summed(run, updates + 1, on_magnitudes(run), whole=False)
        case "mul":
            return ulps(run, updates)
    return 0.0
