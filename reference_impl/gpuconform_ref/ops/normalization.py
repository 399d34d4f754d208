"""The norms. Statistics are always taken in f32."""

from collections.abc import Sequence

from onnx import TensorProto

from gpuconform_ref.dtypes import F32, DType
from gpuconform_ref.errors import Unsupported, require
from gpuconform_ref.kernels.elementwise import cast, copy, elementwise, full
from gpuconform_ref.kernels.normalize import Normalized, normalize
from gpuconform_ref.kernels.reduce import reduce
from gpuconform_ref.ops.reductions import ReduceMean
from gpuconform_ref.registry import MICROSOFT, Node, Results, op, op_in
from gpuconform_ref.tensor import Tensor


@op
def LayerNormalization(
    x: Tensor,
    scale: Tensor,
    bias: Tensor | None = None,
    *,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: int = TensorProto.FLOAT,
    node: Node,
) -> Results:
    _check_stash(stash_type)
    statistics = node.wants(1) or node.wants(2)
    return normalize(x, axis, scale, bias, epsilon=epsilon, dtype=scale.dtype, keep_statistics=statistics)


@op
@op_in("", "SimplifiedLayerNormalization")
def RMSNormalization(
    x: Tensor,
    scale: Tensor,
    *,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: int = TensorProto.FLOAT,
    node: Node,
) -> Results:
    _check_stash(stash_type)
    done = normalize(
        x, axis, scale, epsilon=epsilon, centred=False, dtype=scale.dtype, keep_statistics=node.wants(1)
    )
    return done.y, done.inverse_deviation


@op_in(MICROSOFT)
def SkipLayerNormalization(
    x: Tensor,
    skip: Tensor,
    gamma: Tensor,
    beta: Tensor | None = None,
    bias: Tensor | None = None,
    *,
    epsilon: float = 1e-12,
    node: Node,
) -> Results:
    return _skip_norm(x, skip, gamma, beta, bias, epsilon, node, centred=True)


@op_in(MICROSOFT)
def SkipSimplifiedLayerNormalization(
    x: Tensor, skip: Tensor, gamma: Tensor, bias: Tensor | None = None, *, epsilon: float = 1e-12, node: Node
) -> Results:
    return _skip_norm(x, skip, gamma, None, bias, epsilon, node, centred=False)


def _skip_norm(
    x: Tensor,
    skip: Tensor,
    gamma: Tensor,
    beta: Tensor | None,
    bias: Tensor | None,
    epsilon: float,
    node: Node,
    *,
    centred: bool,
) -> Normalized:
    require(x.rank in (2, 3), f"the input has rank {x.rank}, not 2 or 3")
    require(skip.shape[-2:] == x.shape[-2:], "the input and skip differ in sequence length or hidden size")
    _check_shape(x.shape[-1:], gamma, beta, bias)
    return normalize(
        x,
        -1,
        gamma,
        beta,
        epsilon=epsilon,
        centred=centred,
        skip=skip,
        skip_bias=bias,
        keep_statistics=node.wants(1) or node.wants(2),
        keep_total=node.wants(3),
    )


@op
def InstanceNormalization(x: Tensor, scale: Tensor, bias: Tensor, *, epsilon: float = 1e-5) -> Tensor:
    require(x.rank >= 3, f"the input has rank {x.rank}, and so no spatial axis")
    _check_shape(x.shape[1:2], scale, bias)
    return normalize(x, 2, _per_channel(scale, x), _per_channel(bias, x), epsilon=epsilon).y


@op
def GroupNormalization(
    x: Tensor,
    scale: Tensor,
    bias: Tensor,
    *,
    num_groups: int,
    epsilon: float = 1e-5,
    stash_type: int = TensorProto.FLOAT,
    node: Node,
) -> Tensor:
    _check_stash(stash_type)
    # Opset 18 has a scale and a bias for each group, not for each channel.
    _check_shape(x.shape[1:2] if node.opset >= 21 else (num_groups,), scale, bias)
    return _group_norm(x, scale, bias, num_groups, epsilon, x.dtype)


@op_in(MICROSOFT)
def GroupNorm(
    x: Tensor,
    gamma: Tensor,
    beta: Tensor,
    *,
    groups: int,
    activation: int,
    channels_last: int = 1,
    epsilon: float = 1e-5,
) -> Tensor:
    require(x.rank == 4, f"the input has rank {x.rank}, not 4")
    require(activation in (0, 1), f"activation is {activation}, not 0 or 1")
    channel_axis = 3 if channels_last else 1
    _check_shape((x.shape[channel_axis],), gamma, beta)
    y = _group_norm(x.move_axis(channel_axis, 1), gamma, beta, groups, epsilon, F32)
    return elementwise("y * sigmoid(y)" if activation else "y", x.dtype, y=y.move_axis(1, channel_axis))


@op_in(MICROSOFT)
def SkipGroupNorm(
    x: Tensor,
    gamma: Tensor,
    beta: Tensor,
    skip: Tensor,
    bias: Tensor | None = None,
    *,
    groups: int,
    activation: int,
    channels_last: int = 1,
    epsilon: float = 1e-5,
) -> Results:
    require(x.rank == 4, f"the input has rank {x.rank}, not 4")
    spatial = (..., None, None)
    if skip.rank == 2:
        skip = skip[:, None, None] if channels_last else skip[spatial]
    total = elementwise("x + skip", F32, x=x, skip=skip.expand(*x.shape))
    if bias:
        _check_shape(gamma.shape, bias)
        total = elementwise("total + bias", total=total, bias=bias if channels_last else bias[spatial])
    y = GroupNorm(
        total, gamma, beta, groups=groups, activation=activation, channels_last=channels_last, epsilon=epsilon
    )
    return cast(y, x.dtype), cast(total, x.dtype)


def _group_norm(x: Tensor, scale: Tensor, bias: Tensor, groups: int, epsilon: float, dtype: DType) -> Tensor:
    require(x.rank >= 2, f"the input has rank {x.rank}, and so no channels")
    batch, channels, *spatial = x.shape
    require(groups > 0 and channels % groups == 0, f"{channels} channels do not split into {groups} groups")
    scale, bias = (part.reshape(groups, -1, *[1] * len(spatial)) for part in (scale, bias))
    grouped = x.reshape(batch, groups, channels // groups, *spatial)
    return normalize(grouped, 2, scale, bias, epsilon=epsilon, dtype=dtype).y.reshape(*x.shape)


@op
def BatchNormalization(
    x: Tensor,
    scale: Tensor,
    bias: Tensor,
    mean: Tensor,
    variance: Tensor,
    *,
    epsilon: float = 1e-5,
    momentum: float = 0.9,
    spatial: int = 1,
    training_mode: int = 0,
) -> Results:
    shape = x.shape
    if x.rank == 1:
        x = x[:, None]
    _check_shape(x.shape[1:2] if spatial else x.shape[1:], scale, bias, mean, variance)
    running = []
    if training_mode:
        batch = [moment.reshape(*mean.shape) for moment in _moments(x, [0, *range(2, x.rank)])]
        running = [
            elementwise("old * momentum + fresh * (1.0 - momentum)", old=old, fresh=fresh, momentum=momentum)
            for old, fresh in zip((mean, variance), batch, strict=True)
        ]
        mean, variance = batch
    parameters = {"scale": scale, "bias": bias, "mean": mean, "variance": variance}
    y = elementwise(
        "opaque(x - mean) * inverseSqrt(variance + epsilon) * scale + bias",
        x=x,
        epsilon=epsilon,
        **{name: _per_channel(parameter, x) for name, parameter in parameters.items()},
    )
    return y.reshape(*shape), *running


@op
def MeanVarianceNormalization(x: Tensor, *, axes: Sequence[int] = (0, 2, 3), epsilon: float = 1e-9) -> Tensor:
    mean, variance = _moments(x, [x.axis(axis) for axis in axes] or range(x.rank))
    return elementwise(
        "(x - mean) / (sqrt(variance) + epsilon)", x=x, mean=mean, variance=variance, epsilon=epsilon
    )


@op
def LpNormalization(x: Tensor, *, axis: int = -1, p: int = 2) -> Tensor:
    require(p in (1, 2), f"p is {p}, not 1 or 2")
    total = reduce("sum", x, [axis], dtype=F32, term="magnitude" if p == 1 else "square")
    norm = "total" if p == 1 else "sqrt(total)"
    return elementwise(f"select(div_f32(x, {norm}), 0.0, equal_f32(total, 0.0))", x=x, total=total)


@op
def LRN(x: Tensor, *, size: int, alpha: float = 1e-4, beta: float = 0.75, bias: float = 1.0) -> Tensor:
    require(x.rank >= 2 and size > 0, "the input needs channels, and size must be positive")
    batch, channels, *spatial = x.shape
    before = (size - 1) // 2
    squares = copy(full((batch, channels + size - 1, *spatial), 0, F32))
    elementwise("x * x", squares.slice(1, before, before + channels), x=x)
    windows = squares.view((*x.shape, size), (*squares.strides, squares.strides[1]))
    return elementwise(
        "x * safe_pow(bias + alpha * total / f32(size), -beta)",
        x=x,
        total=reduce("sum", windows, [-1], keepdims=False),
        size=size,
        alpha=alpha,
        beta=beta,
        bias=bias,
    )


def _moments(x: Tensor, axes: Sequence[int]) -> tuple[Tensor, Tensor]:
    mean = ReduceMean(x, axes)
    return mean, ReduceMean(elementwise("(x - mean) * (x - mean)", F32, x=x, mean=mean), axes)


def _per_channel(parameter: Tensor, x: Tensor) -> Tensor:
    return parameter.reshape(*parameter.shape, *[1] * (x.rank - 1 - parameter.rank))


def _check_shape(shape: tuple[int, ...], *parameters: Tensor | None) -> None:
    for parameter in filter(None, parameters):
        require(parameter.shape == shape, f"a parameter has shape {list(parameter.shape)}, not {list(shape)}")


def _check_stash(stash_type: int) -> None:
    if stash_type != TensorProto.FLOAT:
        raise Unsupported(f"stash_type {stash_type} is not implemented")
