"""Elementwise ops, by the accuracy table of the WGSL specification. Each figure leaves room for the oracle."""

import numpy as np

from gpuconform.verdicts.rounding import (
    OPEN,
    Allowance,
    Run,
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

exact("Constant", "ConstantOfShape", "EyeLike", "OneHot", "Trilu", "Where", "Dropout", "BitCast")
exact("And", "Or", "Xor", "Not", "BitShift", "BitwiseAnd", "BitwiseOr", "BitwiseXor", "BitwiseNot")
exact(
    *("Abs", "Neg", "Sign", "Floor", "Ceil", "Round", "Relu", "ThresholdedRelu", "Clip", "Max", "Min"),
    *("Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual", "IsNaN", "IsInf"),
    reach="element",
)

_OPERATIONS = {"Add": np.add, "Sub": np.subtract, "Mul": np.multiply}


def _is_half(run: Run) -> bool:
    return run.precision.dtype == np.float16


def _unless_representable(run: Run, true_result: Array) -> Allowance:
    """WGSL's correct rounding may go either way, but leaves a representable result alone."""
    return np.where(true_result == run.result, 0.0, ulps(run, 1) + run.precision.smallest_subnormal)


@rule(*_OPERATIONS, reach="element")
def _correctly_rounded(run: Run) -> Allowance:
    if not is_float(run.result):
        return 0.0
    return _unless_representable(run, _OPERATIONS[run.node.name](run.wide(0), run.wide(1)))


@rule("Cast", "CastLike", reach="element")
def _cast(run: Run) -> Allowance:
    x = run.wide(0)
    if is_float(run.result):
        return _unless_representable(run, x)
    if is_float(run.input(0)) and run.result.dtype.kind in "iu":
        limits = np.iinfo(run.result.dtype)
        # ONNX does not say what a float outside the integer's range becomes.
        return np.where((x > limits.min - 1) & (x < limits.max + 1), 0.0, OPEN)
    return 0.0


@rule("Div", "Reciprocal", reach="element")
def _divide(run: Run) -> Allowance:
    if not is_float(run.result):
        return 0.0
    divisor = np.abs(run.wide(len(run.inputs) - 1))
    return np.where(divisor <= 1 / float(run.precision.tiny), ulps(run, 3), OPEN)


@rule("Sum", "com.microsoft.BiasAdd", reach="element")
def _sum(run: Run) -> Allowance:
    return summed(run, len(run.inputs), on_magnitudes(run), whole=is_whole(*run.inputs))


@rule("Sqrt", reach="element")
def _sqrt(run: Run) -> Allowance:
    return ulps(run, 6)


@rule("LeakyRelu", "PRelu", reach="element")
def _scaled(run: Run) -> Allowance:
    return ulps(run, 2)


@rule("Exp", reach="element")
def _exp(run: Run) -> Allowance:
    return ulps(run, 5 + 2 * np.abs(run.wide(0)))


def _log_error(run: Run) -> float:
    return 2.0**-7 if _is_half(run) else 2.0**-21


@rule("Log", reach="element")
def _log(run: Run) -> Allowance:
    return ulps(run, 4) + _log_error(run)


@rule("Pow", reach="element")
def _pow(run: Run) -> Allowance:
    exponent = np.abs(run.wide(1))
    logarithm = np.abs(np.log2(np.where(run.wide(0) == 0, 1.0, np.abs(run.wide(0)))))
    return ulps(run, 5 + 6 * exponent * logarithm + exponent * _log_error(run) / run.eps)


def _sine_error(run: Run) -> Array:
    """The specification's bound holds within ±π. Beyond it, reducing the argument costs its last place."""
    return np.asarray((2.0**-7 if _is_half(run) else 2.0**-11) + 2 * run.eps * np.abs(run.wide(0)))


@rule("Sin", "Cos", reach="element")
def _sine(run: Run) -> Allowance:
    return _sine_error(run)


@rule("Tan", reach="element")
def _tan(run: Run) -> Allowance:
    room = np.abs(np.cos(run.wide(0))) - _sine_error(run)
    return np.where(room > 0, _sine_error(run) * (1 + run.magnitude) / room + ulps(run, 3), OPEN)


@rule("Asin", "Acos", "Atan", reach="element")
def _inverse_trigonometric(run: Run) -> Allowance:
    floor = 0.0 if run.node.name == "Atan" else 3.91e-3 if _is_half(run) else 6.81e-5
    return ulps(run, 6 if _is_half(run) else 4096) + floor + 4 * movement(run)[0]


@rule("Sinh", "Cosh", reach="element")
def _hyperbolic(run: Run) -> Allowance:
    x = np.abs(run.wide(0))
    return np.asarray((6 + 2 * x) * run.eps * np.cosh(x))


@rule("Asinh", "Acosh", "Atanh", reach="element")
def _inverse_hyperbolic(run: Run) -> Allowance:
    """Inherited from log(x + sqrt(x² ± 1)), which cancels for a negative x."""
    x = run.wide(0)
    cancellation = 1 + 2 * np.minimum(x, 0) ** 2 if run.node.name == "Asinh" else 1.0
    inherited = ulps(run, 4) + _log_error(run) + 8 * run.eps * cancellation + 4 * movement(run)[0]
    return np.where(x * x < run.precision.max, inherited, OPEN)


@rule(
    *("Tanh", "Sigmoid", "Erf", "Softplus", "Softsign", "Elu", "Selu", "Celu", "Gelu", "Mish", "Swish"),
    *("HardSigmoid", "HardSwish", "Shrink"),
    *(f"com.microsoft.{op}" for op in ("Gelu", "FastGelu", "BiasGelu", "QuickGelu")),
    reach="element",
)
def _activation(run: Run) -> Allowance:
    """These add 1 to an exponential, or use tanh, whose bound is absolute: so they have a floor."""
    floor = max(1e-5, 2 * run.eps) * np.clip(np.abs(run.wide(0)), 1, 8)
    return ulps(run, 8) + 4 * movement(run)[0] + floor
