"""The fused gates of recurrent and hybrid decoders."""

from gpuconform_ref.dtypes import F32
from gpuconform_ref.errors import Unsupported, require
from gpuconform_ref.kernels.activations import activate
from gpuconform_ref.kernels.checked import FLOATS, map_over
from gpuconform_ref.kernels.elementwise import elementwise
from gpuconform_ref.kernels.normalize import normalize
from gpuconform_ref.registry import MICROSOFT, Results, op_in
from gpuconform_ref.tensor import Tensor

_GATES = {"silu": "gate * sigmoid(gate)", "swish": "gate * sigmoid(gate)", "sigmoid": "sigmoid(gate)"}


@op_in(MICROSOFT)
def GatedAdd(x: Tensor, y: Tensor, gate: Tensor) -> Tensor:
    require(y.shape == x.shape and gate.shape == (*x.shape[:-1], 1), "the inputs differ in shape")
    return map_over(FLOATS, f"x + rounded_to_{x.dtype}(y * gate)", x=x, y=y, gate=gate)


@op_in(MICROSOFT)
def GatedRMSNorm(
    x: Tensor, scale: Tensor, gate: Tensor, *, activation: str = "silu", epsilon: float = 1e-5
) -> Tensor:
    if activation not in _GATES:
        raise Unsupported(f"activation {activation!r} is not implemented")
    require(x.rank and gate.shape == x.shape, "the input and the gate differ in shape")
    fits = scale.rank == 1 and scale.size and not x.shape[-1] % scale.size
    require(fits, f"a scale of shape {list(scale.shape)} does not divide rows of {x.shape[-1]}")
    heads = x.reshape(-1, scale.size)
    normed = normalize(heads, 1, scale, epsilon=epsilon, centred=False, dtype=F32).y
    return elementwise(f"x * {_GATES[activation]}", x.dtype, x=normed.reshape(*x.shape), gate=gate)


@op_in(MICROSOFT)
def LinearAttentionGate(a: Tensor, dt_bias: Tensor, decay_scale: Tensor, b: Tensor | None = None) -> Results:
    require(dt_bias.shape == decay_scale.shape == a.shape[-1:], "a parameter is not one for each head")
    decay = elementwise("gain * softplus(a + bias)", a=a, bias=dt_bias, gain=decay_scale)
    return decay, b and activate("Sigmoid", b)


@op_in(MICROSOFT)
def ScaledSiLU(x: Tensor, scale: Tensor | None = None, *, alpha: float = 1.0) -> Tensor:
    scaled = f"rounded_to_{x.dtype}(gain * x)"
    require(x.dtype.is_float, f"the input cannot be {x.dtype}")
    gain = scale.reshape() if scale else alpha
    return elementwise(f"{scaled} * rounded_to_{x.dtype}(sigmoid({scaled}))", x=x, gain=gain)
