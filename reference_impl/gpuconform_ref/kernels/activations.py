"""Activations by their ONNX names, for the ops themselves and for those that fuse one."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from gpuconform_ref.dtypes import DType
from gpuconform_ref.errors import Unsupported, require
from gpuconform_ref.kernels.elementwise import elementwise
from gpuconform_ref.tensor import Tensor

_NAMES = re.compile(r"\b(x|alpha|beta)\b")


class Activation(NamedTuple):
    expression: str
    """WGSL in the f32 values `x`, `alpha` and `beta`."""
    defaults: tuple[float, ...] = ()
    """Of `alpha` and `beta`, as far as it has them."""


ACTIVATIONS = {
    "Affine": Activation("alpha * x + beta", (1.0, 0.0)),
    "Celu": Activation("max_f32(x, 0.0) + min_f32(alpha * expm1(x / alpha), 0.0)", (1.0,)),
    "Clip": Activation("min_f32(max_f32(x, alpha), beta)", (-3.4028234663852886e38, 3.4028234663852886e38)),
    "Elu": Activation("select(x, alpha * expm1(x), x < 0.0)", (1.0,)),
    "FastGelu": Activation("gelu_tanh(x)"),
    "Gelu": Activation("gelu(x)"),
    "HardSigmoid": Activation("min_f32(max_f32(alpha * x + beta, 0.0), 1.0)", (0.2, 0.5)),
    "HardSwish": Activation("x * opaque(clamp(opaque(x + 3.0) / 6.0, 0.0, 1.0))"),
    "LeakyRelu": Activation("select(x, alpha * x, x < 0.0)", (0.01,)),
    "Mish": Activation("x * safe_tanh(softplus(x))"),
    "Relu": Activation("max_f32(x, 0.0)"),
    "ScaledTanh": Activation("alpha * safe_tanh(beta * x)", (1.0, 1.0)),
    "Selu": Activation("beta * select(x, alpha * expm1(x), x < 0.0)", (1.67326319, 1.05070102)),
    "Sigmoid": Activation("sigmoid(x)"),
    "Softplus": Activation("softplus(x)"),
    "Softsign": Activation("div_f32(x, 1.0 + abs(x))"),
    "Swish": Activation("x * sigmoid(alpha * x)", (1.0,)),
    "Tanh": Activation("safe_tanh(x)"),
    "ThresholdedRelu": Activation("select(0.0, x, less_f32(alpha, x))", (1.0,)),
}


def activate(name: str, x: Tensor, *parameters: float | None, dtype: DType | None = None) -> Tensor:
    expression, scalars = spell(name, parameters)
    require(x.dtype.is_float, f"{name} takes floats, not {x.dtype}")
    return elementwise(expression, dtype, x=x, **scalars)


def spell(
    name: str, parameters: Sequence[float | None], x: str = "x", tag: str = ""
) -> tuple[str, dict[str, float]]:
    """The WGSL that applies it to `x`, and the numbers which that names, each with `tag` at its end.

    `parameters` are alpha and beta; those that are None or left out take their defaults.
    """
    if name not in ACTIVATIONS:
        raise Unsupported(f"activation {name!r} is not implemented")
    expression, defaults = ACTIVATIONS[name]
    scalars = {
        key + tag: float(default if given is None else given)
        for key, default, given in zip(("alpha", "beta"), defaults, (*parameters, None, None), strict=False)
    }
    return _NAMES.sub(lambda found: x if found[0] == "x" else found[0] + tag, expression), scalars
