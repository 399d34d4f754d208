"""Ops that move or select data."""

import math

import numpy as np

from gpuconform.numerics.allowances import (
    Allowance,
    Evaluation,
    exact,
    is_float,
    is_whole,
    on_magnitudes,
    rule,
    summed,
    ulps,
)
from gpuconform_cases.case import Array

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
    reduction = run.attribute("reduction", "none")
    if reduction not in ("add", "mean", "mul") or not is_float(run.result):
        return 0.0
    terms = _meeting(run)
    if reduction == "mul":
        return ulps(run, terms - 1)
    whole = reduction == "add" and is_whole(run.input(0), run.input(2))
    return np.where(terms > 1, summed(run, terms, on_magnitudes(run), whole=whole), 0.0)


def _meeting(run: Evaluation) -> Array:
    """How many values meet in each element, its own among them."""
    counts, indices = np.ones(run.result.shape, np.float32), run.given(1)
    if run.node.name == "ScatterND":
        picks = indices.reshape(math.prod(indices.shape[:-1]), indices.shape[-1])
        if not picks.shape[1]:
            return counts + len(picks)
        np.add.at(counts, tuple(picks.T), 1)
    else:
        places: list[Array] = list(np.indices(indices.shape, sparse=True))
        places[run.attribute("axis", 0)] = indices
        np.add.at(counts, tuple(places), 1)
    return counts
