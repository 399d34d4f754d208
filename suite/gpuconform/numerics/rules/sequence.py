"""Attention and recurrent ops, where the default rule is not enough."""

import numpy as np

from gpuconform.numerics.allowances import EPS32, OPEN, Allowance, Evaluation, rule, sensitivity
from gpuconform_cases.case import Array


def _with_copies(run: Evaluation, *places: int) -> list[Allowance]:
    """The outputs at `places` only move data, and so are exact."""
    return [0.0 if place in places else allowance for place, allowance in enumerate(sensitivity(run))]


@rule("Attention")
def _attention(run: Evaluation) -> list[Allowance]:
    return _with_copies(run, 1, 2)


@rule("com.microsoft.MultiHeadAttention")
def _multi_head_attention(run: Evaluation) -> list[Allowance]:
    return _with_copies(run, 1, 2) if run.input(3) is None else sensitivity(run)


@rule("CausalConvWithState", "com.microsoft.CausalConvWithState")
def _causal_conv(run: Evaluation) -> list[Allowance]:
    return _with_copies(run, 1)


@rule("com.microsoft.GroupQueryAttention")
def _group_query_attention(run: Evaluation) -> list[Allowance]:
    """Outputs for padding are unspecified, and so is the cache past each batch entry's length."""
    computes_keys = run.attribute("do_rotary") or run.input(15) is not None
    allowances = _with_copies(run, 2) if computes_keys else _with_copies(run, 1, 2)
    totals = run.wide(5).reshape(-1) + 1
    queries = totals if run.input(16) is None else run.wide(16)
    for place, y in enumerate(run.outputs):
        if y is None:
            continue
        rows = _resident(run, totals, y.shape[-2]) if place in (1, 2) else queries
        if place == 1 and computes_keys and y.dtype.kind != "f":
            # A computed key may be quantised either way, in each of the values that a byte packs.
            allowances[place] = 1.0 if y.dtype == np.int8 else 17.0
        specified = np.arange(y.shape[-2])[:, None] < rows.reshape(-1, *[1] * (y.ndim - 1))
        allowances[place] = np.where(specified, allowances[place], OPEN)
    return allowances


def _resident(run: Evaluation, totals: Array, capacity: int) -> Array:
    """How many rows of the cache are in use. A windowed one drops all its slack whenever it overflows."""
    if not run.attribute("sliding_window_cache"):
        return totals
    slack = capacity - run.attribute("local_window_size") + 1
    return np.asarray(totals - slack * np.ceil(np.maximum(totals - capacity, 0) / slack))


@rule("RNN", "GRU", "LSTM")
def _recurrent(run: Evaluation) -> list[Allowance]:
    """A saturated gate does not move with its inputs, yet even the oracle's is off by a rounding of 1."""
    return [np.maximum(allowance, run.eps + 4 * EPS32) for allowance in sensitivity(run)]
