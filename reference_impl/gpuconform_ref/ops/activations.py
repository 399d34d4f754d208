"""Activations, with the contrib ops that fuse a bias into one."""

from gpuconform_ref.dtypes import BOOL
from gpuconform_ref.errors import Unsupported, require
from gpuconform_ref.kernels.activations import activate
from gpuconform_ref.kernels.checked import FLOATS, NUMBERS, map_over
from gpuconform_ref.kernels.elementwise import full
from gpuconform_ref.registry import MICROSOFT, Node, Unused, op, op_in
from gpuconform_ref.tensor import Tensor


@op
def HardSwish(x: Tensor) -> Tensor:
    return activate("HardSwish", x)


@op
def Mish(x: Tensor) -> Tensor:
    return activate("Mish", x)


@op
def Sigmoid(x: Tensor) -> Tensor:
    return activate("Sigmoid", x)


@op
def Softplus(x: Tensor) -> Tensor:
    return activate("Softplus", x)


@op
def Softsign(x: Tensor) -> Tensor:
    return activate("Softsign", x)


@op
def Tanh(x: Tensor) -> Tensor:
    return activate("Tanh", x)


@op
def Celu(x: Tensor, *, alpha: float | None = None) -> Tensor:
    return activate("Celu", x, alpha)


@op
def Elu(x: Tensor, *, alpha: float | None = None) -> Tensor:
    return activate("Elu", x, alpha)


@op
def LeakyRelu(x: Tensor, *, alpha: float | None = None) -> Tensor:
    return activate("LeakyRelu", x, alpha)


@op
def Swish(x: Tensor, *, alpha: float | None = None) -> Tensor:
    return activate("Swish", x, alpha)


@op
def ThresholdedRelu(x: Tensor, *, alpha: float | None = None) -> Tensor:
    return activate("ThresholdedRelu", x, alpha)


@op_in(MICROSOFT, "Gelu")
def ContribGelu(x: Tensor) -> Tensor:
    return activate("Gelu", x)


@op
def HardSigmoid(x: Tensor, *, alpha: float | None = None, beta: float | None = None) -> Tensor:
    return activate("HardSigmoid", x, alpha, beta)


@op
def Selu(x: Tensor, *, alpha: float | None = None, gamma: float | None = None) -> Tensor:
    return activate("Selu", x, alpha, gamma)


@op
def Gelu(x: Tensor, *, approximate: str = "none") -> Tensor:
    require(approximate in ("none", "tanh"), f"approximate is {approximate!r}, not none or tanh")
    return activate("FastGelu" if approximate == "tanh" else "Gelu", x)


@op
def Relu(x: Tensor) -> Tensor:
    return map_over(NUMBERS, "max_T(x, x_t())", x=x)


@op
def PRelu(x: Tensor, slope: Tensor) -> Tensor:
    leaky = "select(x, mul_T(slope, x), less_T(x, x_t()))"
    return map_over(NUMBERS, leaky, x=x, slope=slope.expand(*x.shape))


@op
def Shrink(x: Tensor, *, bias: float = 0.0, lambd: float = 0.5) -> Tensor:
    kind = x.dtype.kind
    real = f"{kind}_to_f32(x)"
    # A whole bias moves an integer exactly, however many digits that has.
    if x.dtype.is_float or bias.is_integer():
        raised, lowered = (f"{step}_T(x, f32_to_{kind}(bias))" for step in ("add", "sub"))
    else:
        raised, lowered = (f"f32_to_{kind}({real} {sign} bias)" for sign in "+-")
    shrunk = f"select(select(x_t(), {lowered}, less_f32(lambd, {real})), {raised}, less_f32({real}, -lambd))"
    return map_over(NUMBERS, shrunk, x=x, bias=bias, lambd=lambd)


@op
def Clip(
    x: Tensor,
    low: Tensor | None = None,
    high: Tensor | None = None,
    *,
    min: float | None = None,
    max: float | None = None,
    node: Node,
) -> Tensor:
    if node.opset < 11:
        return activate("Clip", x, min, max)
    require(min is None and max is None, "from opset 11 the bounds are inputs")
    bounds = {name: bound for name, bound in (("low", low), ("high", high)) if bound}
    require(all(bound.size == 1 for bound in bounds.values()), "a bound is not a scalar")
    raised = "max_T(x, low)" if low else "x"
    scalars = {name: bound.reshape() for name, bound in bounds.items()}
    return map_over(NUMBERS, f"min_T({raised}, high)" if high else raised, x=x, **scalars)


@op
def Dropout(
    x: Tensor,
    rate: Tensor | None = None,
    training_mode: Tensor | None = None,
    *,
    ratio: Unused[float] = 0.5,
    seed: Unused[int] = 0,
    node: Node,
) -> tuple[Tensor, Tensor]:
    if node.opset < 7 or (training_mode and training_mode.host().any() and (not rate or rate.host().any())):
        raise Unsupported("dropping elements at random is not implemented")
    return x, full(x.shape, 1, BOOL if node.opset >= 10 else x.dtype)


@op_in(MICROSOFT)
def QuickGelu(x: Tensor, *, alpha: float = 1.702) -> Tensor:
    return activate("Swish", x, alpha)


@op_in(MICROSOFT)
def FastGelu(x: Tensor, bias: Tensor | None = None) -> Tensor:
    if bias is None:
        return activate("FastGelu", x)
    return map_over(FLOATS, "gelu_tanh(x + bias)", x=x, bias=_per_channel(x, bias))


@op_in(MICROSOFT)
def BiasGelu(x: Tensor, bias: Tensor) -> Tensor:
    return map_over(FLOATS, "gelu(x + bias)", x=x, bias=_per_channel(x, bias))


@op_in(MICROSOFT)
def BiasAdd(x: Tensor, bias: Tensor, skip: Tensor) -> Tensor:
    require(skip.shape == x.shape, f"skip has shape {list(skip.shape)}, not {list(x.shape)}")
    return map_over(FLOATS, "x + bias + skip", x=x, bias=_per_channel(x, bias), skip=skip)


@op_in(MICROSOFT)
def BiasSplitGelu(x: Tensor, bias: Tensor) -> Tensor:
    half, odd = divmod(_per_channel(x, bias).size, 2)
    require(not odd, f"{bias.size} channels do not split in two")
    return map_over(
        FLOATS,
        "(x + bias) * gelu(gate + gate_bias)",
        x=x[..., :half],
        bias=bias[:half],
        gate=x[..., half:],
        gate_bias=bias[half:],
    )


def _per_channel(x: Tensor, bias: Tensor) -> Tensor:
    fits = x.rank > 0 and bias.shape == x.shape[-1:]
    require(fits, f"a bias of shape {list(bias.shape)} does not fit an input of shape {list(x.shape)}")
    return bias
