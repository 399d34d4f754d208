"""Ops that are sums of products."""

import math

import numpy as np

from gpuconform.numerics.allowances import Allowance, Evaluation, is_whole, on_magnitudes, rule, summed


def _sum_of_products(run: Evaluation, terms: int) -> Allowance:
    return summed(run, terms, on_magnitudes(run), whole=is_whole(*run.inputs))


@rule("MatMul")
def _matmul(run: Evaluation) -> Allowance:
    return _sum_of_products(run, run.shape(0)[-1])


@rule("Gemm")
def _gemm(run: Evaluation) -> Allowance:
    a, b = (np.abs(run.given(place).astype(np.float32)) for place in (0, 1))
    a, b = (
        a.swapaxes(-1, -2) if run.attribute("transA") and a.ndim > 1 else a,
        b.T if run.attribute("transB") else b,
    )
    alpha, beta = run.attribute("alpha", 1.0), run.attribute("beta", 1.0)
    total = abs(alpha) * (a @ b)
    if run.input(2) is not None:
        total = total + abs(beta) * np.abs(run.given(2).astype(np.float32))
    return summed(run, a.shape[-1] + 2, total, whole=is_whole(*run.inputs, alpha, beta) and alpha != 0)


@rule("Conv")
def _conv(run: Evaluation) -> Allowance:
    return _sum_of_products(run, math.prod(run.shape(1)[1:]) + 1)


@rule("ConvTranspose")
def _conv_transpose(run: Evaluation) -> Allowance:
    channels, _, *window = run.shape(1)
    return _sum_of_products(run, channels * math.prod(window) + 1)


@rule("Einsum")
def _einsum(run: Evaluation) -> Allowance:
    ones = [None if x is None else np.ones(x.shape, np.float32) for x in run.inputs]
    return _sum_of_products(run, int(np.asarray(run.node(ones)[0]).max()) + len(ones))
