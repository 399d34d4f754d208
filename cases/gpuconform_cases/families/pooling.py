"""Pooling in one to three dimensions."""

from gpuconform_cases import sweeps
from gpuconform_cases.family import family
from gpuconform_cases.graph import Graph, Value
from gpuconform_cases.values import Shape

_POOLS = ["AveragePool", "MaxPool"]
# Entries for three axes, of which a smaller image takes the first.
_PADS: dict[str, tuple[Shape, Shape] | str | None] = {
    "none": None,
    "even": ((1, 1, 1), (1, 1, 1)),
    "front": ((1, 1, 1), (0, 0, 0)),
    "back": ((0, 0, 0), (1, 1, 1)),
    "uneven": ((2, 0, 1), (1, 1, 0)),
    **{mode.lower(): mode for mode in ("VALID", "SAME_UPPER", "SAME_LOWER")},
}


def _profiles(op: str) -> list[str]:
    if "Max" in op:
        return ["normal", "negative", "lowest", "extreme"]
    return ["normal", "integers", "carry", "offset"]


def _geometry(
    g: Graph,
    image: Shape,
    kernel: Shape,
    strides: Shape | None,
    dilations: Shape | None,
    pads: tuple[Shape, Shape] | str | None,
    ceil_mode: int | None,
) -> dict[str, object]:
    """The attributes, for combinations in which every window holds some of the image."""
    rank = len(image)
    g.assume(ceil_mode is None or g.opset >= 10)
    g.assume(dilations is None or g.opset >= {"MaxPool": 10, "LpPool": 18}.get(g.op, 19))
    # ONNX's text and its shape inference disagree on ceil_mode with automatic padding.
    g.assume(not (ceil_mode and isinstance(pads, str)))
    for axis, extent in enumerate(image):
        step, gap = strides[axis] if strides else 1, dilations[axis] if dilations else 1
        reach = (kernel[axis] - 1) * gap + 1
        padding = [side[axis] for side in pads] if isinstance(pads, tuple) else [0]
        g.assume(max(padding) < kernel[axis] and gap <= extent)
        if isinstance(pads, str) and pads != "VALID":
            # ONNX's formula may not give negative padding, and neither oracle pads for a dilated kernel.
            g.assume((extent - 1) // step * step + reach >= extent and gap == 1)
        else:
            g.assume(reach <= extent + sum(padding))
    return {
        "kernel_shape": kernel[:rank],
        "strides": strides and strides[:rank],
        "dilations": dilations and dilations[:rank],
        "pads": pads[0][:rank] + pads[1][:rank] if isinstance(pads, tuple) else None,
        "auto_pad": pads if isinstance(pads, str) else None,
        "ceil_mode": ceil_mode,
    }


@family(
    _POOLS,
    bases=[
        {"strides": (2, 2, 2), "pads": "even", "ceil_mode": 1},
        {"strides": (2, 2, 2), "pads": "even", "ceil_mode": 1, "count_pads": 1},
        {"strides": (2, 2, 2), "pads": "same_lower"},
    ],
    image=[(6, 7), (8,), (4, 5, 3), (3, 2)],
    kernel=[(3, 2, 2), (1, 1, 1), (2, 2, 2), (4, 5, 3)],
    strides=[None, (2, 2, 2), (3, 1, 2), (4, 3, 3)],
    dilations=[None, (2, 2, 2), (1, 3, 1)],
    pads=_PADS,
    ceil_mode=[None, 1],
    count_pads=lambda op: [None, 1] if op == "AveragePool" else [None],
    opset=[21, 22, 10, 7],
    values=["normal"],
)
def windows(
    g: Graph,
    image: Shape,
    kernel: Shape,
    strides: Shape | None,
    dilations: Shape | None,
    pads: tuple[Shape, Shape] | str | None,
    ceil_mode: int | None,
    count_pads: int | None,
) -> Value:
    attributes = _geometry(g, image, kernel, strides, dilations, pads, ceil_mode)
    return g.node(g.op, g.input("f32", (2, 3, *image)), count_include_pad=count_pads, **attributes)


@family(
    _POOLS,
    bases=[{"dtype": "f16", "kernel": 35, "count_pads": None}],
    dtype=sweeps.types(),
    batch=[2, 0],
    channels=[4, 1, 2, 3, 8],
    kernel=[3, 12, 35],
    spare=[2, 15],
    count_pads=lambda op: [None, 1] if op == "AveragePool" else [None],
    values=_profiles,
)
def tensors(
    g: Graph, dtype: str, batch: int, channels: int, kernel: int, spare: int, count_pads: int | None
) -> Value:
    """A few large windows may get a workgroup each. The image is `spare` wider than the kernel."""
    x = g.input(dtype, (batch, channels, kernel, kernel + spare))
    return g.node(g.op, x, kernel_shape=[kernel] * 2, pads=[1, 0, 0, 1], count_include_pad=count_pads)


@family(
    "MaxPool",
    dtype=sweeps.FLOATS,
    image=[(5, 6), (7,), (4, 5, 3), (17, 20)],
    channels=[3, 4],
    pads={name: _PADS[name] for name in ("none", "uneven")},
    dilations=[None, (2, 2, 2)],
    storage_order=[None, 1],
    opset=[21, 8],
    values=["normal", "ties", "lowest"],
)
def indices(
    g: Graph,
    dtype: str,
    image: Shape,
    channels: int,
    pads: tuple[Shape, Shape] | None,
    dilations: Shape | None,
    storage_order: int | None,
) -> list[Value]:
    attributes = _geometry(g, image, (3, 2, 2), (2, 1, 1), dilations, pads, None)
    return g.nodes(g.op, 2, g.input(dtype, (2, channels, *image)), storage_order=storage_order, **attributes)


@family(_POOLS, flaw=["zero_stride", "kernel_rank", "pads_rank"], values=["normal"])
def bad_window(g: Graph, flaw: str) -> Value:
    g.rejected = True
    flaws = {"zero_stride": {"strides": [0, 1]}, "kernel_rank": {"kernel_shape": [2, 2, 2]}}
    attributes = {"kernel_shape": [2, 2]} | flaws.get(flaw, {"pads": [1, 1]})
    return g.node(g.op, g.input("f32", (1, 2, 4, 4)), **attributes)


@family(
    ["GlobalAveragePool", "GlobalMaxPool"],
    bases=[{"dtype": "f16", "image": (47, 47)}],
    dtype=sweeps.FLOATS,
    batch=[2, 0],
    channels=[4, 1, 3, 6, 132],
    image=[(3, 4), (1, 1), (7,), (2, 3, 2), (8, 16), (47, 47)],
    values=_profiles,
)
def whole_image(g: Graph, dtype: str, batch: int, channels: int, image: Shape) -> Value:
    g.assume(channels < 100 or max(image) < 20)
    return g.node(g.op, g.input(dtype, (batch, channels, *image)))


@family("GlobalLpPool", image=[(3, 4), (7,), (2, 3, 2), (17, 20)], p=[None, 1, 3])
def image_norm(g: Graph, image: Shape, p: int | None) -> Value:
    return g.node(g.op, g.input("f32", (2, 3, *image)), p=p)


@family(
    "LpPool",
    image=[(6, 7), (8,), (4, 5, 3), (17, 20)],
    p=[None, 1, 3],
    dilations=[None, (2, 2, 2)],
    pads={name: _PADS[name] for name in ("none", "uneven", "same_upper")},
    ceil_mode=[None, 1],
)
def window_norm(
    g: Graph,
    image: Shape,
    p: int | None,
    dilations: Shape | None,
    pads: tuple[Shape, Shape] | str | None,
    ceil_mode: int | None,
) -> Value:
    attributes = _geometry(g, image, (3, 2, 2), (2, 2, 2), dilations, pads, ceil_mode)
    return g.node(g.op, g.input("f32", (2, 3, *image)), p=p, **attributes)


@family(
    "MaxUnpool",
    image=[(4, 6), (8,), (4, 4, 6), (18, 20)],
    kernel=[2, 3],
    stride=[2, 1],
    shaped=sweeps.FLAGS,
    values=["normal", "ties"],
)
def round_trip(g: Graph, image: Shape, kernel: int, stride: int, shaped: bool) -> Value:
    shape = (2, 3, *image)
    # Unless the windows reach the edge, only the given shape makes the indices mean the same places.
    shaped = shaped or any((extent - kernel) % stride for extent in image)
    window = {"kernel_shape": [kernel] * len(image), "strides": [stride] * len(image)}
    pooled = g.nodes("MaxPool", 2, g.input("f32", shape), **window)
    return g.node(g.op, *pooled, g.constant(shape) if shaped else None, **window)
