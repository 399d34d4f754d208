"""Hyper-connections: ops on a residual that is split into several streams, or branches."""

from gpuconform_ref.dtypes import F32
from gpuconform_ref.errors import require
from gpuconform_ref.kernels.elementwise import elementwise
from gpuconform_ref.kernels.matmul import matmul
from gpuconform_ref.kernels.normalize import normalize
from gpuconform_ref.kernels.reduce import reduce
from gpuconform_ref.registry import MICROSOFT, Results, op_in
from gpuconform_ref.tensor import Tensor


@op_in(MICROSOFT)
def BranchwiseRMSNorm(
    x: Tensor, scale: Tensor | None = None, *, epsilon: float = 1e-5, num_branches: int = 0
) -> Tensor:
    streams = _grouped(x, num_branches)
    scale = scale and scale.reshape(-1, streams.shape[-1])
    return normalize(streams, -1, scale, epsilon=epsilon, centred=False).y.reshape(*x.shape)


@op_in(MICROSOFT)
def HyperConnectionPreMix(
    x: Tensor, pre_mix: Tensor, *, num_branches: int = 0, reduction_scale: float = 1.0
) -> Tensor:
    streams = _grouped(x, num_branches)
    gains = _gains(pre_mix, streams)
    if gains.shape[-1] == 1:
        return matmul(gains.move_axis(-1, -2), streams, x.dtype, alpha=reduction_scale)[..., 0, :]
    terms = elementwise("x * gain * scale", F32, x=streams, gain=gains, scale=reduction_scale)
    return reduce("sum", terms, [-2], keepdims=False, dtype=x.dtype)


@op_in(MICROSOFT)
def HyperConnectionPostMix(
    x: Tensor,
    block_output: Tensor,
    post_mix: Tensor,
    stream_mix: Tensor | None = None,
    *,
    num_branches: int = 0,
) -> Tensor:
    streams = _grouped(x, num_branches)
    mixed = matmul(stream_mix.move_axis(-1, -2), streams, F32) if stream_mix else streams
    out, gains = Tensor.empty(streams.shape, x.dtype), _gains(post_mix, streams)
    elementwise("x + gain * block", out, x=mixed, gain=gains, block=block_output[..., None, :])
    return out.reshape(*x.shape)


@op_in(MICROSOFT)
def EngramGate(
    key: Tensor,
    query: Tensor,
    value: Tensor,
    key_norm_scale: Tensor,
    query_norm_scale: Tensor,
    conv_norm_scale: Tensor | None = None,
    *,
    epsilon: float = 1e-5,
) -> Results:
    require(key.rank == 4 and query.shape == key.shape, "the keys and queries are not of one shape of rank 4")
    k, q = (
        normalize(x, 3, scale, epsilon=epsilon, centred=False, dtype=F32).y
        for x, scale in ((key, key_norm_scale), (query, query_norm_scale))
    )
    agreement = matmul(k[..., None, :], q[..., None], alpha=max(key.shape[3], 1) ** -0.5)[..., 0]
    gate = elementwise("sigmoid(sign(x) * sqrt(max_f32(abs(x), 1e-6)))", x=agreement)
    gated = elementwise(
        "gate * value", Tensor.empty(key.shape, key.dtype), gate=gate, value=value[:, :, None]
    )
    if not conv_norm_scale:
        return gated
    # The norm would magnify a small product that f16 had rounded to a few bits.
    exact = gated if key.dtype is F32 else elementwise("gate * value", gate=gate, value=value[:, :, None])
    return gated, normalize(exact, 3, conv_norm_scale, epsilon=epsilon, centred=False, dtype=key.dtype).y


def _grouped(x: Tensor, branches: int) -> Tensor:
    """As [..., branches, width]. With a number of branches given, the last axis holds them all."""
    require(branches >= 0 and x.rank >= (1 if branches else 2), f"{list(x.shape)} has no branches")
    return x.reshape(*x.shape[:-1], branches, x.shape[-1] // branches) if branches else x


def _gains(mix: Tensor, streams: Tensor) -> Tensor:
    """As [..., branches, 1 or width]."""
    *rows, branches, width = streams.shape
    trailing = mix.shape[len(rows) :]
    fits = trailing in ((branches,), (branches, 1), (branches, width), (branches * width,))
    require(fits, f"gates of shape {list(mix.shape)} do not fit streams of {list(streams.shape)}")
    return mix.reshape(*rows, branches, 1 if trailing in ((branches,), (branches, 1)) else width)
