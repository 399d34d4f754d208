"""Elementwise ops, by the WGSL specification's accuracy table. Each figure leaves room for the oracle."""

import numpy as np

from gpuconform.numerics.allowances import (
    OPEN,
    Allowance,
    Evaluation,
    exact,
    is_float,
    is_whole,
    movement,
    on_magnitudes,
    rule,
    summed,
    ulps,
)
from gpuconform_cases.case import Array

exact("Constant", "ConstantOfShape", "EyeLike", "OneHot", "Trilu", "Where", "BitCast")
# WGSL leaves arithmetic on NaN and infinity open, but these two exist to find them, and can read the bits.
exact("IsNaN", "IsInf")
exact("ai.onnx.ml.ArrayFeatureExtractor")
exact(
    *("And", "Or", "Xor", "Not", "BitShift", "BitwiseAnd", "BitwiseOr", "BitwiseXor", "BitwiseNot"),
    *("Abs", "Neg", "Sign", "Floor", "Ceil", "Round", "Relu", "ThresholdedRelu", "Clip", "Max", "Min"),
    *("Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual", "ai.onnx.ml.Binarizer"),
    reach="element",
)

_OPERATIONS = {"Add": np.add, "Sub": np.subtract, "Mul": np.multiply}


def _is_half(run: Evaluation) -> bool:
    return run.precision.dtype == np.float16


def _unless_representable(run: Evaluation, true_result: Array) -> Allowance:
    """WGSL's correct rounding may go either way, but leaves a representable result alone."""
    return np.where(true_result == run.result, 0.0, ulps(run, 1) + run.precision.smallest_subnormal)


@rule(*_OPERATIONS, reach="element")
def _correctly_rounded(run: Evaluation) -> Allowance:
    if not is_float(run.result):
        return 0.0
    return _unless_representable(run, _OPERATIONS[run.node.name](run.wide(0), run.wide(1)))


@rule("Cast", "CastLike", reach="element")
def _cast(run: Evaluation) -> Allowance:
    x = run.wide(0)
    if is_float(run.result):
        return _unless_representable(run, x)
    if is_float(run.input(0)) and run.result.dtype.kind in "iu":
        limits = np.iinfo(run.result.dtype)
        # ONNX does not say what a float outside the integer's range becomes.
        return np.where((x > limits.min - 1) & (x < limits.max + 1), 0.0, OPEN)
    return 0.0


@rule("Dropout", reach="nowhere")
def _dropout(run: Evaluation) -> list[Allowance]:
    """Only from opset 12 on does ONNX say what the mask holds outside training."""
    return [0.0, 0.0 if run.node.opset >= 12 else OPEN]


@rule("Div", "Reciprocal", reach="element")
def _divide(run: Evaluation) -> Allowance:
    if not is_float(run.result):
        return 0.0
    divisor = np.abs(run.wide(len(run.inputs) - 1))
    return np.where(divisor <= 1 / float(run.precision.tiny), ulps(run, 3), OPEN)


@rule("Sum", "com.microsoft.BiasAdd", reach="element")
def _sum(run: Evaluation) -> Allowance:
    return summed(run, len(run.inputs), on_magnitudes(run), whole=is_whole(*run.inputs))


@rule("Mean", reach="element")
def _mean(run: Evaluation) -> Allowance:
    return summed(run, len(run.inputs), on_magnitudes(run), whole=False) + ulps(run, 3)


@rule("Mod", reach="element")
def _remainder(run: Evaluation) -> Allowance:
    """WGSL's is a - b × trunc(a / b), whose product is as large as a."""
    return 2 * run.eps * np.abs(run.wide(0)) + ulps(run, 1) if is_float(run.result) else 0.0


@rule("Range")
def _range(run: Evaluation) -> Allowance:
    """The CPU adds the step again and again, and each of those roundings may fall the same way."""
    reach = np.abs(run.wide(0)) + run.magnitude
    if not is_float(run.result) or (is_whole(run.input(0), run.input(2)) and reach.max() <= 2 / run.eps):
        return 0.0
    return np.asarray((2 + np.arange(run.result.size)) * run.eps * reach)


@rule("TfIdfVectorizer", "MelWeightMatrix")
def _ratio_of_counts(run: Evaluation) -> Allowance:
    return ulps(run, 3)


@rule("Sqrt", reach="element")
def _sqrt(run: Evaluation) -> Allowance:
    return ulps(run, 6)


@rule("LeakyRelu", "PRelu", reach="element")
def _scaled(run: Evaluation) -> Allowance:
    return ulps(run, 2)


@rule("Exp", "Expm1", reach="element")
def _exp(run: Evaluation) -> Allowance:
    return ulps(run, (5 if run.node.name == "Exp" else 12) + 2 * np.abs(run.wide(0)))


@rule("Log1p", reach="element")
def _log1p(run: Evaluation) -> Allowance:
    """Relative, as keeping its digits near zero is the op's purpose."""
    return ulps(run, 12)


def _log_error(run: Evaluation) -> float:
    return 2.0**-7 if _is_half(run) else 2.0**-21


@rule("Log", reach="element")
def _log(run: Evaluation) -> Allowance:
    return ulps(run, 4) + _log_error(run)


@rule("Pow", reach="element")
def _pow(run: Evaluation) -> Allowance:
    exponent = np.abs(run.wide(1))
    logarithm = np.abs(np.log2(np.where(run.wide(0) == 0, 1.0, np.abs(run.wide(0)))))
    return ulps(run, 5 + 6 * exponent * logarithm + exponent * _log_error(run) / run.eps)


def _sine_error(run: Evaluation) -> Array:
    """WGSL's bound holds within ±π. Beyond that, a careful reduction of the argument costs its last place.

    A target is held to this if it promises it, or if a model goes on to compute with the result.
    """
    x = np.abs(run.wide(0))
    error = (2.0**-7 if _is_half(run) else 2.0**-11) + 2 * run.eps * x
    return np.where(run.promised.sines_beyond_pi or run.is_read or x <= np.pi, error, OPEN)


@rule("Sin", "Cos", reach="element")
def _sine(run: Evaluation) -> Allowance:
    return _sine_error(run)


@rule("HannWindow", "HammingWindow", "BlackmanWindow")
def _window(run: Evaluation) -> Allowance:
    """A constant and cosines, whose weights come to less than 1."""
    return 2.0**-7 if _is_half(run) else 2.0**-11


@rule("Tan", reach="element")
def _tan(run: Evaluation) -> Allowance:
    room = np.abs(np.cos(run.wide(0))) - _sine_error(run)
    return np.where(room > 0, _sine_error(run) * (1 + run.magnitude) / room + ulps(run, 3), OPEN)


@rule("Asin", "Acos", "Atan", reach="element")
def _inverse_trigonometric(run: Evaluation) -> Allowance:
    floor = 3.91e-3 if _is_half(run) else 6.81e-5
    if run.node.name == "Atan":
        # Its bound is relative, but takes the smallest normal number below itself, where it may be flushed.
        floor = float(run.precision.tiny)
    return np.asarray(ulps(run, 6 if _is_half(run) else 4096) + floor + 4 * movement(run)[0])


@rule("Sinh", "Cosh", reach="element")
def _hyperbolic(run: Evaluation) -> Allowance:
    """Inherited from (eˣ ± e⁻ˣ) / 2, which overflows a little before the result does."""
    x = np.abs(run.wide(0))
    return np.where(np.exp(x) < run.precision.max, (6 + 2 * x) * run.eps * np.cosh(x), OPEN)


@rule("Asinh", "Acosh", "Atanh", reach="element")
def _inverse_hyperbolic(run: Evaluation) -> Allowance:
    """Inherited from log(x + sqrt(x² ± 1)), which cancels for a negative x."""
    x = run.wide(0)
    cancellation = 1 + 2 * np.minimum(x, 0) ** 2 if run.node.name == "Asinh" else 1.0
    inherited = ulps(run, 4) + _log_error(run) + 8 * run.eps * cancellation + 4 * movement(run)[0]
    return np.where(x * x < run.precision.max, inherited, OPEN)


@rule(
    *("Tanh", "Sigmoid", "Softplus", "Softsign", "Elu", "Selu", "Celu", "Gelu", "Mish", "Swish"),
    *("HardSigmoid", "HardSwish", "Shrink"),
    *(f"com.microsoft.{op}" for op in ("Gelu", "FastGelu", "BiasGelu", "QuickGelu")),
    reach="element",
)
def _activation(run: Evaluation) -> Allowance:
    """These add 1 to an exponential, or use tanh, whose bound is absolute: so they have a floor."""
    floor = _floor(run, sum(run.wide(place) for place, x in enumerate(run.inputs) if x is not None))
    if run.node.name in ("Elu", "Selu", "Celu"):
        floor *= max(1.0, abs(run.attribute("alpha", 1.0)))
    return np.asarray(ulps(run, 8) + 4 * movement(run)[0] + floor)


def _floor(run: Evaluation, x: Allowance) -> Array:
    return np.asarray(max(1e-5, 2 * run.eps) * np.clip(np.abs(x), 1, 8))


@rule("Erf", reach="element")
def _erf(run: Evaluation) -> Allowance:
    """WGSL has none. The usual one takes from 1 a polynomial whose terms come to 4.5, each rounded twice."""
    return max(1e-5, 9 * run.eps) if is_float(run.result) else 0.0


@rule("com.microsoft.BiasSplitGelu")
def _gated(run: Evaluation) -> Allowance:
    """The gate has an activation's floor, which the other half scales."""
    value, gate = np.split(run.wide(0) + run.wide(1), 2, axis=-1)
    return np.asarray(ulps(run, 10) + 4 * movement(run)[0] + np.abs(value) * _floor(run, gate))
