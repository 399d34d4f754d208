"""Reductions, pooling and Softmax."""

import math
from dataclasses import replace

import numpy as np

from gpuconform.numerics.allowances import (
    Allowance,
    Evaluation,
    exact,
    is_float,
    is_whole,
    on_magnitudes,
    rule,
    sensitivity,
    summed,
    ulps,
)
from gpuconform.numerics.blocks import blockwise
from gpuconform_cases.case import Array

exact("ReduceMax", "ReduceMin", "ArgMax", "ArgMin", "Hardmax", reach="everywhere")
exact("MaxPool", "GlobalMaxPool", "MaxUnpool", reach="everywhere")


def _terms(run: Evaluation) -> int:
    window = run.attribute("kernel_shape")
    return math.prod(window) if window else run.given(0).size // run.result.size


def _drift(run: Evaluation, terms: int) -> float:
    """The relative error of a product, or of a sum whose terms all have one sign."""
    as_unit = replace(run, outputs=[np.ones((), run.precision.dtype)])
    return float(summed(as_unit, terms, np.ones(()), whole=False))


def _in_floats(run: Evaluation, x: Array) -> Array:
    return np.asarray(run.node([x.astype(np.float32), *run.inputs[1:]])[0], np.float64)


def _log_error(run: Evaluation) -> Allowance:
    """WGSL bounds a logarithm near 1 by 2⁻²¹ (2⁻⁷ in f16), and elsewhere by 3 ULP."""
    return (4 if run.precision.bits > 16 else 8) * run.eps + ulps(run, 4)


@rule("ReduceSum", "ReduceL1", "ReduceSumSquare")
def _sum(run: Evaluation) -> Allowance:
    return summed(run, _terms(run), on_magnitudes(run), whole=is_whole(run.input(0)))


@rule("ReduceMean", "GlobalAveragePool", "AveragePool")
def _mean(run: Evaluation) -> Allowance:
    terms = max(_terms(run), 1)
    return summed(run, terms, on_magnitudes(run), whole=is_whole(run.input(0)), over=terms) + ulps(run, 4)


@rule("ReduceProd")
def _product(run: Evaluation) -> Allowance:
    return ulps(run, _drift(run, _terms(run)) / run.eps)


@rule("ReduceL2")
def _root_of_squares(run: Evaluation) -> Allowance:
    root = _in_floats(run, run.given(0))
    error = root * (_drift(run, _terms(run)) / 2 + 4 * run.eps)
    # An integer root is truncated from a float, which may fall on either side of a whole number.
    return error if is_float(run.result) else np.floor(root + error) - np.floor(root - error)


@rule("ReduceLogSum")
def _log_of_sum(run: Evaluation) -> Allowance:
    cancellation: Array = np.exp(_in_floats(run, np.abs(run.given(0))) - run.result)
    return _drift(run, _terms(run)) * cancellation + _log_error(run)


@rule("ReduceLogSumExp")
def _log_sum_exp(run: Evaluation) -> Allowance:
    # Unshifted, exp(x) may be 3 + 2|x| ULP off, and the x that count are about as large as the result.
    return _drift(run, _terms(run)) + _log_error(run) + 4 * run.eps + ulps(run, 2)


def _row_length(shares: Array) -> int:
    """Whatever the opset makes of `axis`, each row's shares add up to one."""
    return round(shares.size / max(float(np.nansum(shares, dtype=np.float64)), 1.0))


def _exp_error(run: Evaluation, depth: Array, terms: int) -> Array:
    """The relative error of exp(x - peak) / sum, where x lies at most `depth` below the peak.

    The difference is rounded, and exp is 3 + 2|x| ULP off. The sum inherits the weighted mean of that,
    in which the depth is at most log(terms). Then comes one division.
    """
    return np.asarray((3 * (depth + math.log(terms)) + 10) * run.eps)


@rule("Softmax", reach="place")
def _softmax(run: Evaluation) -> Allowance:
    terms, tiny = _row_length(run.result), float(run.precision.tiny)
    drift = _drift(run, terms)

    def allowance(y: Array) -> Array:
        shares = y.astype(np.float64)
        # The oracle's own exp stops at about the smallest normal number.
        return np.asarray(
            shares * (drift + _exp_error(run, -np.log(np.maximum(shares, tiny)), terms)) + 2 * tiny
        )

    return blockwise(allowance, run.result)


@rule("LogSoftmax", reach="place")
def _log_softmax(run: Evaluation) -> Allowance:
    terms = _row_length(np.exp(-run.magnitude))
    return _drift(run, terms) + _exp_error(run, run.magnitude, terms) + _log_error(run)


@rule("SoftmaxCrossEntropyLoss")
def _cross_entropy(run: Evaluation) -> list[Allowance]:
    """The logarithm of a sum near 1 has an absolute error, however small the loss is."""
    losses = run.given(1).size if run.attribute("reduction", "mean") == "sum" else 1
    weight = 1.0 if run.input(2) is None else np.abs(run.wide(2)).max()
    return [allowance + losses * max(weight, 1.0) * np.max(_log_error(run)) for allowance in sensitivity(run)]
