"""Quantised ops."""

from dataclasses import replace

import numpy as np

from gpuconform.numerics.allowances import (
    OPEN,
    Allowance,
    Evaluation,
    exact,
    farthest,
    is_whole,
    level_nearby,
    rule,
    sensitivity,
    shifted,
    summed,
    ulps,
)
from gpuconform_cases.case import Array
from gpuconform_cases.catalogue import definition_of

exact("MatMulInteger", "ConvInteger")

# WGSL's division is good to 2.5 ULP, and the oracle rounds too.
_DIVISION_ULPS = 4
# MatMulNBits may narrow its activations: to f16 at accuracy level 2, to bf16 at 3, and to int8 at 4.
_ACTIVATION_EPS = {2: 2.0**-10, 3: 2.0**-7}
_INT8_LEVEL = 4
# How far rounding QMoE's hidden layer moves a result, against rounding its input: see benchmarks/bounds.py.
_HIDDEN_GAIN = 6
_WEIGHTS_AT_ONCE = 1 << 18
# Of MatMulNBits: its weights, scales, zero points and bias.
_BY_COLUMN = (1, 2, 3, 5)


@rule("DequantizeLinear")
def _dequantize(run: Evaluation) -> Allowance:
    """ONNX multiplies in the output's type, which need not hold a large int32 at all."""
    return np.where(np.abs(run.given(0).astype(np.float32)) <= run.precision.max, ulps(run, 2), OPEN)


@rule("com.microsoft.GatherBlockQuantized")
def _gather_and_dequantize(run: Evaluation) -> Allowance:
    return ulps(run, 2)


def _flips(run: Evaluation, scale_input: int, roundings: int) -> Array:
    """Where the integer result changes if the quotient before its rounding is slightly off."""
    before, (scale, *after) = run.inputs[:scale_input], run.inputs[scale_input:]
    error = roundings * run.eps * run.wide(scale_input)
    return farthest(run, ([*before, shifted(np.asarray(scale), by), *after] for by in (error, -error)))[0]


def _are_powers_of_two(run: Evaluation, *places: int) -> bool:
    """Such scales multiply and divide exactly, so even a tie has one right answer."""
    return all(np.all(np.abs(np.frexp(run.wide(place))[0]) == 0.5) for place in places)


@rule("QuantizeLinear")
def _quantize(run: Evaluation) -> Allowance:
    return 0.0 if _are_powers_of_two(run, 1) else _flips(run, 1, _DIVISION_ULPS)


@rule("QLinearMatMul", "QLinearConv")
def _requantize(run: Evaluation) -> Allowance:
    return 0.0 if _are_powers_of_two(run, 1, 4, 6) else _flips(run, 6, 2 * _DIVISION_ULPS)


@rule("DynamicQuantizeLinear")
def _quantize_dynamically(run: Evaluation) -> list[Allowance]:
    x = run.wide(0)
    low, high = min(x.min(), 0.0), max(x.max(), 0.0)
    scale = (high - low) / 255 or 1.0
    zero_point = _is_near_a_tie(run, np.asarray(low / scale))
    return [_is_near_a_tie(run, x / scale) + zero_point, _DIVISION_ULPS * run.eps * scale, zero_point]


@rule("com.microsoft.MatMulNBits", "com.microsoft.MatMulBnb4")
def _matmul_with_packed_weights(run: Evaluation) -> Allowance:
    """MatMulNBits goes a few columns at a time, since its weights take far more room once unpacked."""
    columns, step = run.attribute("N"), max(1, _WEIGHTS_AT_ONCE // run.attribute("K"))
    if columns <= step or run.node.proto.op_type != "MatMulNBits":
        return _of_columns(run)

    def part(start: int) -> Array:
        kept, inputs = slice(start, start + step), list(run.inputs)
        for place, x in enumerate(inputs):
            if x is not None and place in _BY_COLUMN:
                inputs[place] = (x if place in (1, 5) else x.reshape(columns, -1))[kept]
        result = run.result[..., kept]
        return _of_columns(replace(run, inputs=inputs, outputs=[result]), N=result.shape[-1])

    return np.concatenate([part(start) for start in range(0, columns, step)], axis=-1)


def _of_columns(run: Evaluation, **changes: int) -> Array:
    a, bias = run.wide(0), run.input(5)
    definition = definition_of(run.node.proto.domain, run.node.proto.op_type)
    assert definition is not None
    signed = np.asarray(definition(np.eye(a.shape[-1]), *run.inputs[1:5], **run.node.attributes | changes))
    weights = np.abs(signed)
    total = np.abs(a) @ weights + (0.0 if bias is None else np.abs(bias))
    allowance = summed(run, a.shape[-1] + 2, total, whole=is_whole(a, weights, bias))
    if run.promised.sums_in_f32(run.node.name):
        allowance = allowance + _rounded_weights(run, a, weights)
    level = run.attribute("accuracy_level", 0)
    if level == _INT8_LEVEL:
        return np.asarray(allowance + _int8_error(run, a, signed) + _DIVISION_ULPS * run.eps * total)
    return np.asarray(allowance + _ACTIVATION_EPS.get(level, 0.0) * total)


def _int8_error(run: Evaluation, a: Array, weights: Array) -> Array:
    """What rounding the activations to int8 may do. If the target says how it rounds, twice what it does."""
    worst, block = _int8_rounding(a) * np.abs(weights).sum(0), run.promised.int8_block
    if not block or a.shape[-1] % block:
        return np.asarray(worst)
    blocks = a.reshape(*a.shape[:-1], -1, block)
    step = np.maximum(2 * _int8_rounding(blocks), np.finfo(np.float64).tiny)
    codes = blocks / step
    rounding = ((np.round(codes) - codes) * step).reshape(a.shape)
    ties = (_is_near_a_tie(run, codes) * step).reshape(a.shape)
    return np.asarray(np.minimum(worst, 2 * np.abs(rounding @ weights) + ties @ np.abs(weights)))


def _is_near_a_tie(run: Evaluation, quotient: Array) -> Array:
    return np.asarray(np.abs(quotient % 1 - 0.5) <= 2 * _DIVISION_ULPS * run.eps * np.abs(quotient), float)


def _rounded_weights(run: Evaluation, a: Array, weights: Array) -> Array:
    """However wide the sum, a weight may be dequantised in its scale's type.

    Those roundings are independent, and each has a deviation below 0.3 ε, so this is over six deviations.
    """
    inexact = np.where(weights.astype(run.precision.dtype) == weights, 0.0, weights)
    return np.asarray(2 * run.eps * np.sqrt(a**2 @ inexact**2))


@rule("com.microsoft.QMoE")
def _quantized_experts(run: Evaluation) -> Allowance:
    """A target may declare that products of some depths round their activations to int8."""
    x, rng, step = run.given(0), np.random.default_rng(0), run.promised.int8_expert_depth
    inner = (
        run.shape(5)[-1]
        * 8
        // run.attribute("fc2_expert_weight_bits", run.attribute("expert_weight_bits", 4))
    )
    if not step or (x.shape[-1] % step and inner % step):
        return sensitivity(run)[0]
    rounded = (shifted(x, rng.choice([-1.0, 1.0], x.shape) * _int8_rounding(x)) for _ in range(4))
    moved = farthest(run, ([sample, *run.inputs[1:]] for sample in rounded))[0]
    # The hidden layer is rounded too, and more coarsely: its peak stands far above its typical value.
    # A gated layer is a product of two, whose peak stands about twice as far out.
    gain = _HIDDEN_GAIN * (2 if run.attribute("activation_type") == "swiglu" else 1)
    return np.asarray(sensitivity(run)[0] + gain * np.maximum(moved, level_nearby(moved)))


def _int8_rounding(a: Array) -> Array:
    """Half a step of int8, whose range spans at most the largest activation of the row."""
    return np.asarray(np.abs(a).max(-1, keepdims=True) / 254)
