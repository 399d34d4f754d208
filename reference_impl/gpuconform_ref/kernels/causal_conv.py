"""A causal convolution of each channel by itself, which starts from the samples that came before."""

from dataclasses import dataclass

from gpuconform_ref.errors import Unsupported, require
from gpuconform_ref.kernels.ragged import Requests
from gpuconform_ref.runtime.launch import launch, vector_width
from gpuconform_ref.runtime.spec import Kernel
from gpuconform_ref.tensor import Tensor


@dataclass(frozen=True)
class CausalConv(Kernel):
    template = "causal_conv.wgsl"
    channels_last: bool
    silu: bool
    width: int


def reach_of(weight: Tensor, dilation: int) -> int:
    """How many earlier samples a result depends on."""
    require(weight.rank == 3 and weight.shape[1] == 1, f"the weight is {list(weight.shape)}")
    require(min(weight.shape[2], dilation) >= 1, "the kernel's size and the dilation must be at least 1")
    return (weight.shape[2] - 1) * dilation


def convolve_causally(
    x: Tensor,
    requests: Requests,
    past: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    dilation: int,
    activation: str,
) -> Tensor:
    """`x` is [tokens, channels], or for an even batch [requests, channels, steps], as `past` always is."""
    if activation not in ("none", "silu", "swish"):
        raise Unsupported(f"activation {activation!r} is not implemented")
    channels = x.shape[1]
    require(weight.shape[0] == channels, f"the weight is {list(weight.shape)}, for {channels} channels")
    require(not bias or bias.shape == (channels,), f"the bias is not one for each of {channels} channels")
    fits = past.rank == 3 and past.shape[:2] == (requests.count, channels)
    require(fits and past.shape[2] >= reach_of(weight, dilation), f"the state has shape {list(past.shape)}")
    out = Tensor.empty(x.shape, x.dtype)
    channels_last, width = x.rank == 2, vector_width(x.shape[-1], out)
    taps = weight[:, 0].permute(1, 0).dense() if channels_last else weight
    extents = {"channels": channels, "taps": weight.shape[2], "dilation": dilation, "held": past.shape[2]}
    launch(
        CausalConv(channels_last, activation != "none", width),
        {"bounds": requests.bounds, "x": x, "past": past, "weight": taps, "bias": bias},
        {"out": out},
        requests.uniforms | extents,
        threads=out.size // width,
        vectors=() if width == 1 else ("x", "weight", "bias", "out") if channels_last else ("out",),
    )
    return out
