"""The norms over channels and images."""

from gpuconform_cases import sweeps
from gpuconform_cases.families.norm_rows import GAIN, SHIFT
from gpuconform_cases.family import family
from gpuconform_cases.graph import MS, Graph, Value
from gpuconform_cases.values import Shape, uniform

_IMAGES: list[Shape] = [(2, 4), (1, 1), (3, 3), (3, 2), (4,), (5,), (2, 3, 2), (2, 1, 2, 3), (17, 20)]


@family(
    "InstanceNormalization",
    bases=[{"dtype": "f16", "channels": 3}],
    dtype=sweeps.FLOATS,
    batch=[2, 1, 0],
    channels=[4, 1, 2, 3, 6, 8],
    image=_IMAGES,
    opset=[21, 22],
    values=["normal"],
)
def images(g: Graph, dtype: str, batch: int, channels: int, image: Shape) -> Value:
    x = g.input(dtype, (batch, channels, *image))
    return g.node(g.op, x, g.input(dtype, [channels], GAIN), g.input(dtype, [channels], SHIFT))


@family(
    "BatchNormalization",
    bases=[{"dtype": "f16", "channels": 3}, {"variance": "zero", "epsilon": 2e-8}],
    dtype=sweeps.FLOATS,
    batch=[2, 0],
    channels=[4, 1, 3, 6],
    image=[(2, 4), (), (3, 3), (4,), (2, 3, 2), (17, 20)],
    epsilon=[None, 2e-8, 10.0],
    variance={"normal": (0.5, 2), "tiny": (1e-7, 1e-6), "zero": (0, 0)},
    opset=[21, 14, 9],
    values=["normal", "offset"],
)
def inference(
    g: Graph,
    dtype: str,
    batch: int,
    channels: int,
    image: Shape,
    epsilon: float | None,
    variance: tuple[float, float],
) -> Value:
    g.assume(dtype == "f32" or not 0 < variance[0] < 1e-4)
    x = g.input(dtype, (batch, channels, *image))
    parameters = [g.input(dtype, [channels], domain) for domain in (GAIN, SHIFT, None, uniform(*variance))]
    return g.node(g.op, x, *parameters, epsilon=epsilon)


@family(
    "BatchNormalization",
    mode=["per_element", "training", "f32_parameters", "f32_statistics"],
    shape=[(2, 3, 2, 4), (2, 4, 3), (3, 4)],
    momentum=[None, 0.25],
    bases=[{"mode": "training"}],
    values=["normal"],
    const=[False],
)
def modes(g: Graph, mode: str, shape: Shape, momentum: float | None) -> list[Value]:
    dtypes = {"f32_parameters": ["f16", *["f32"] * 4], "f32_statistics": [*["f16"] * 3, "f32", "f32"]}
    x_type, *others = dtypes.get(mode, ["f32"] * 5)
    each = shape[1:] if mode == "per_element" else shape[1:2]
    inputs = [g.input(x_type, shape), *map(g.input, others, [each] * 4, [GAIN, SHIFT, SHIFT, GAIN])]
    if mode == "per_element":
        g.opset = 7
        return [g.node(g.op, *inputs, momentum=momentum, spatial=0)]
    training = mode == "training"
    return g.nodes(g.op, 3 if training else 1, *inputs, momentum=momentum, training_mode=int(training))


@family(
    ["GroupNorm", "SkipGroupNorm"],
    bases=[{"types": ("f16", "f32"), "activation": 1, "split": (2, 3)}],
    types=[("f32", "f32"), ("f16", "f16"), ("f16", "f32"), ("f32", "f16")],
    batch=[2, 1],
    split=[(2, 4), (4, 1), (2, 2), (2, 3), (1, 6), (3, 8), (32, 10)],
    image=[(2, 3), (1, 1), (17, 20)],
    activation=[0, 1],
    channels_last=[None, 0],
    skip=lambda op: ["full", "pixel", "matrix"] if "Skip" in op else [None],
    biased=lambda op: [True, False] if "Skip" in op else [False],
    outputs=lambda op: [2, 1] if "Skip" in op else [1],
    values=["normal", "large"],
    const=[False],
)
def groups(
    g: Graph,
    types: tuple[str, str],
    batch: int,
    split: tuple[int, int],
    image: Shape,
    activation: int,
    channels_last: int | None,
    skip: str | None,
    biased: bool,
    outputs: int,
) -> list[Value]:
    """`split` is the number of groups and the channels in each."""
    dtype, channels = types[0], split[0] * split[1]
    g.assume(channels_last is None or skip != "pixel")
    shape = (batch, *image, channels) if channels_last is None else (batch, channels, *image)
    inputs = [
        g.input(dtype, shape),
        g.input(types[1], [channels], GAIN),
        g.input(types[1], [channels], SHIFT),
    ]
    if skip:
        skips = {"full": shape, "pixel": (batch, 1, 1, channels), "matrix": (batch, channels)}
        inputs.append(g.input(dtype, skips[skip]))
    if biased:
        inputs.append(g.input(dtype, [channels], SHIFT))
    return g.nodes(
        MS + g.op, outputs, *inputs, groups=split[0], activation=activation, channels_last=channels_last
    )


@family(
    "GroupNormalization",
    dtype=sweeps.FLOATS,
    shape=[(2, 6, 2, 4), (2, 6, 5), (1, 6, 17, 20)],
    count=[2, 1, 6],
    epsilon=[None, 0.5],
    values=["normal"],
)
def grouped(g: Graph, dtype: str, shape: Shape, count: int, epsilon: float | None) -> Value:
    inputs = [g.input(dtype, shape), g.input(dtype, shape[1:2], GAIN), g.input(dtype, shape[1:2], SHIFT)]
    return g.node(g.op, *inputs, num_groups=count, epsilon=epsilon)


@family(
    "LpNormalization",
    bases=[{"p": 1, "axis": 1}, {"dtype": "f16", "values": "offset", "shape": (2, 3, 68)}],
    dtype=sweeps.FLOATS,
    shape=[(2, 3, 4), (2, 3, 5), (2, 1, 1), (6,), (2, 0, 4), (2, 3, 68), (1, 2, 2049)],
    axis=[None, 0, 1, -2],
    p=[None, 1],
    opset=[21, 22],
    values=["normal", "offset", "zeros"],
)
def unit_norm(g: Graph, dtype: str, shape: Shape, axis: int | None, p: int | None) -> Value:
    g.assume(-len(shape) <= (axis or 0) < len(shape))
    return g.node(g.op, g.input(dtype, shape), axis=axis, p=p)


@family(
    "MeanVarianceNormalization",
    shape=[(2, 3, 2, 4), (3, 2, 5, 1), (2, 3, 17, 20)],
    axes=[None, (2, 3), (0, 1, 2, 3), (0,)],
    opset=[13, 9],
)
def standardized(g: Graph, shape: Shape, axes: tuple[int, ...] | None) -> Value:
    return g.node(g.op, g.input("f32", shape), axes=axes)


@family(
    "LRN",
    shape=[(2, 5, 2, 4), (1, 1, 3, 3), (1, 8, 17, 20)],
    size=[3, 1, 7],
    alpha=[0.5, None],
    beta=[None, 2.0],
    bias=[None, 0.25],
)
def local(
    g: Graph, shape: Shape, size: int, alpha: float | None, beta: float | None, bias: float | None
) -> Value:
    return g.node(g.op, g.input("f32", shape), size=size, alpha=alpha, beta=beta, bias=bias)


@family("MeanVarianceNormalization", epsilon=[0.25], opset=[29], values=["normal"])
def softened(g: Graph, epsilon: float) -> Value:
    return g.node(g.op, g.input("f32", (2, 3, 2, 4)), epsilon=epsilon)
