"""Conv and ConvTranspose in one to three dimensions, DeformConv and Col2Im."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from gpuconform_cases import sweeps
from gpuconform_cases.family import Options, family
from gpuconform_cases.graph import Graph, Value
from gpuconform_cases.values import Sampler, Shape, choice, uniform

Steps = Shape | None
Padding = Shape | str | None
"""Explicit pads, or a value of auto_pad."""

_AUTO_PADS: list[Padding] = ["SAME_UPPER", "SAME_LOWER", "VALID"]
_HALF_INTEGERS = {"dtype": "f16", "values": "integers"}


def _reaches(kernel: Shape, dilations: Steps) -> list[int]:
    return [(k - 1) * d + 1 for k, d in zip(kernel, dilations or (1,) * len(kernel), strict=True)]


def _result_extents(
    op: str, image: Shape, kernel: Shape, strides: Steps, dilations: Steps, pads: Steps
) -> list[int]:
    rank, extents = len(image), []
    for axis, reach in enumerate(_reaches(kernel, dilations)):
        stride, padding = strides[axis] if strides else 1, sum(pads[axis::rank]) if pads else 0
        if op == "ConvTranspose":
            extents.append((image[axis] - 1) * stride + reach - padding)
        else:
            extents.append((image[axis] + padding - reach) // stride + 1)
    return extents


def _declare(op: str, name: str, bases: Sequence[Mapping[str, Any]], **options: Options) -> None:
    """The families of each rank differ only in their options. `channels` and `filters` count per group."""
    skewed = _SKEWED[name] | {"batch": 3 if name == "plane" else 2, "values": "integers"}
    corners = [
        skewed | {"dtype": dtype, "group": group, "channels": channels, "filters": filters}
        for dtype in sweeps.FLOATS
        for group, channels, filters in [(1, 4, 4), (1, 3, 3), (1, 6, 2), (2, 4, 4), (2, 3, 2), (2, 1, 1)]
        if group == 1 or name != "volume"
    ]

    def builder(
        g: Graph,
        dtype: str,
        batch: int,
        group: int,
        channels: int,
        filters: int,
        image: Shape,
        kernel: Shape,
        strides: Steps,
        dilations: Steps,
        padding: Padding,
        bias: bool,
        kernel_shape: bool = False,
    ) -> Value:
        auto_pad, pads = (padding, None) if isinstance(padding, str) else (None, padding)
        if auto_pad in (None, "VALID"):
            g.assume(min(_result_extents(op, image, kernel, strides, dilations, pads)) > 0)
        elif strides:
            # SAME must not need negative padding, which the specification leaves open.
            ends = [
                s if op == "ConvTranspose" else (n - 1) % s + 1 for n, s in zip(image, strides, strict=True)
            ]
            g.assume(all(end <= reach for end, reach in zip(ends, _reaches(kernel, dilations), strict=True)))
        weights = (group * channels, filters) if op == "ConvTranspose" else (group * filters, channels)
        return g.node(
            op,
            g.input(dtype, (batch, group * channels, *image)),
            g.input(dtype, (*weights, *kernel)),
            g.input(dtype, (group * filters,)) if bias else None,
            auto_pad=auto_pad,
            dilations=dilations,
            group=group,
            kernel_shape=kernel if kernel_shape else None,
            pads=pads,
            strides=strides,
        )

    builder.__name__ = name
    family(op, bases=bases, corners=corners, **(_ANY_RANK | options))(builder)


_ANY_RANK: dict[str, Options] = {
    "dtype": sweeps.FLOATS,
    "batch": [1, 2],
    "group": [1, 2],
    "channels": [2, 1, 3, 4, 6, 9],
    "filters": [2, 1, 3, 4],
    "bias": [True, False],
    "values": ["normal", "integers"],
}
_LINE: dict[str, Options] = {
    "image": [(7,), (1,), (3,), (8,), (2051,)],
    "kernel": [(3,), (1,), (2,), (7,)],
    "strides": [None, (2,), (3,)],
    "dilations": [None, (2,)],
    "padding": [None, (1, 1), (2, 0), (0, 2), *_AUTO_PADS],
}
_PLANE: dict[str, Options] = {
    "batch": [1, 3, 0],
    "group": [1, 2, 4, 3],
    "channels": [4, 1, 2, 3, 5, 6, 7, 8, 33, 9, 10, 12, 15],
    "filters": [4, 1, 2, 3, 5, 6, 8, 36],
    "image": [(5, 6), (3, 3), (1, 7), (7, 1), (8, 8), (17, 19), (3, 2051)],
    "kernel": [(3, 3), (1, 1), (2, 2), (1, 3), (3, 1), (5, 6)],
    "strides": [None, (2, 2), (1, 2), (3, 1)],
    "dilations": [None, (2, 2), (1, 2)],
    "padding": [None, (1, 1, 1, 1), (0, 0, 1, 2), (2, 0, 0, 1), (0, 1, 0, 0), (3, 3, 3, 3), *_AUTO_PADS],
    "kernel_shape": sweeps.FLAGS,
    "opset": [21, 22, 10],
}
_VOLUME: dict[str, Options] = {
    "image": [(3, 4, 5), (2, 2, 2), (7, 8, 9)],
    "kernel": [(2, 2, 2), (1, 1, 1), (1, 2, 3), (3, 4, 5)],
    "strides": [None, (2, 1, 1), (1, 2, 3)],
    "dilations": [None, (2, 1, 1), (1, 2, 3)],
    "padding": [None, (1, 1, 1, 1, 1, 1), (1, 0, 2, 0, 0, 0), (0, 0, 0, 2, 1, 0), *_AUTO_PADS],
}

_SKEWED: dict[str, dict[str, Shape]] = {
    "line": {"strides": (3,), "dilations": (2,), "padding": (2, 0)},
    "plane": {"image": (8, 8), "strides": (3, 1), "dilations": (1, 2), "padding": (2, 0, 0, 1)},
    "volume": {"strides": (2, 1, 1), "dilations": (1, 2, 3), "padding": (1, 0, 2, 0, 0, 0)},
}
"""Windows in which no step is 1 or 0 on every axis, since those hide a wrong factor or a wrong sign."""

_declare("Conv", "line", [{"strides": (2,), "padding": "SAME_UPPER", "group": 2} | _HALF_INTEGERS], **_LINE)
_declare(
    "Conv",
    "plane",
    [
        {"kernel": (1, 1)},
        {"group": 4, "channels": 1, "filters": 1, "padding": (1, 1, 1, 1)},
        {"channels": 3, "image": (17, 19), "filters": 8, "strides": (2, 2), "padding": "SAME_LOWER"}
        | _HALF_INTEGERS,
    ],
    **_PLANE,
)
_declare("Conv", "volume", [{"strides": (1, 2, 3), "padding": "SAME_LOWER"} | _HALF_INTEGERS], **_VOLUME)
_declare("ConvTranspose", "line", [], **_LINE)
_declare(
    "ConvTranspose",
    "plane",
    [
        {"group": 2, "strides": (2, 2), "channels": 3, "filters": 2},
        {"strides": (1, 2), "padding": "SAME_UPPER", "filters": 1} | _HALF_INTEGERS,
    ],
    **_PLANE,
)
_declare("ConvTranspose", "volume", [], **_VOLUME)


@family(
    ["Conv", "ConvTranspose"],
    bases=[{"dtype": "f16"}],
    dtype=sweeps.FLOATS,
    shapes=[
        ((1, 64, 8, 8), (64, 64, 3, 3)), ((1, 16, 5, 5), (16, 16, 3, 3)), ((2, 32, 9, 9), (32, 32, 1, 1)),
        ((1, 0, 4, 4), (0, 0, 3, 3)),
    ],
    values=["integers", "carry", "normal", "large"],
)  # fmt: skip
def deep(g: Graph, dtype: str, shapes: tuple[Shape, Shape]) -> Value:
    """Long sums over as many filters as channels, as in the body of a network."""
    return g.node(g.op, *(g.input(dtype, shape) for shape in shapes), pads=[1] * 4)


@family(
    ["Conv", "ConvTranspose"],
    bases=[{"rank": 3, "side": 5}],
    rank=[2, 1, 3],
    side=[0, 1, 2, 3, 4, 5],
    kernel=[1, 2],
    stride=[1, 2],
    values=["normal"],
    const=[False],
)
def one_pad(g: Graph, rank: int, side: int, kernel: int, stride: int) -> Value:
    """Padding on a single side, which a test for the unpadded shortcuts can overlook."""
    pads = [int(place == side % (2 * rank)) for place in range(2 * rank)]
    x, weights = g.input("f32", (1, 4, *[3] * rank)), g.input("f32", (4, 4, *[kernel] * rank))
    # With a bias, an output that is never written cannot pass for padding.
    return g.node(g.op, x, weights, g.input("f32", [4]), pads=pads, strides=[stride] * rank)


@family(
    "Conv",
    dtype=sweeps.FLOATS,
    batch=[3, 1, 9],
    image=[(3, 4), (3, 3), (1, 1), (5,)],
    channels=[4, 1, 3],
    filters=[4, 3, 9],
    group=[1, 2],
    pads=[None, (0, 0, 1, 2), (1, 2, 0, 0)],
)
def whole_image(
    g: Graph, dtype: str, batch: int, image: Shape, channels: int, filters: int, group: int, pads: Steps
) -> Value:
    """Without padding, a kernel as large as its image makes a plain matrix product."""
    g.assume(not pads or len(image) == 2)
    x = g.input(dtype, (batch, group * channels, *image))
    w = g.input(dtype, (group * filters, channels, *image))
    return g.node(g.op, x, w, g.input(dtype, (group * filters,)), group=group, pads=pads)


@family(["Conv", "ConvTranspose"], side=[3, 4])
def with_itself(g: Graph, side: int) -> Value:
    x = g.input("f32", (side,) * 4)
    return g.node(g.op, x, x)


@family(
    "ConvTranspose",
    bases=[{"trim": (1, 2), "output_padding": None}],
    dtype=sweeps.FLOATS,
    rank=[2, 1],
    strides=[(3, 2), (2, 2), (4, 5)],
    output_padding=[(1, 1), None, (0, 1), (2, 0)],
    trim=[None, (0, 0), (1, 2), (2, 3), (3, 1)],
    padding=[None, (1, 0, 0, 2), *_AUTO_PADS],
)
def sized(
    g: Graph, dtype: str, rank: int, strides: Shape, output_padding: Steps, trim: Steps, padding: Padding
) -> Value:
    """With `trim`, output_shape asks for that much less than the unpadded result."""
    image, kernel, strides = (3, 4)[:rank], (4, 5)[:rank], strides[:rank]
    extra = (output_padding or (0, 0))[:rank]
    g.assume(all(more < stride for more, stride in zip(extra, strides, strict=True)))
    g.assume(not (trim and padding == "VALID"))
    whole = _result_extents(g.op, image, kernel, strides, None, None)
    return g.node(
        g.op,
        g.input(dtype, (1, 2, *image)),
        g.input(dtype, (2, 3, *kernel)),
        g.input(dtype, (3,)),
        strides=strides,
        output_padding=output_padding and extra,
        output_shape=trim and [whole[axis] + extra[axis] - trim[axis] for axis in range(rank)],
        auto_pad=padding if isinstance(padding, str) else None,
        pads=padding[:: 3 - rank] if isinstance(padding, tuple) else None,
    )


@family(
    ["Conv", "ConvTranspose"],
    problem={
        "channels-differ": {"w": (3, 3, 2, 2)},
        "rank-differs": {"w": (4, 4, 2)},
        "short-bias": {"b": (3,)},
        "odd-group": {"group": 3},
        "zero-stride": {"strides": (0, 1)},
        "zero-dilation": {"dilations": (0, 1)},
        "short-pads": {"pads": (1, 1)},
        "negative-pads": {"pads": (-1, 0, 0, 0)},
        "kernel-differs": {"kernel_shape": (3, 3)},
    },
    values=["normal"],
    const=[False],
)
def invalid(g: Graph, problem: dict[str, Any]) -> Value:
    g.rejected = True
    given = {"x": (1, 4, 5, 5), "w": (4, 4, 2, 2), "b": (4,)} | problem
    return g.node(g.op, *[g.input("f32", given.pop(name)) for name in "xwb"], **given)


_GEOMETRY: dict[str, Any] = {
    "dtype": sweeps.FLOATS,
    "strides": [None, (2, 1)],
    "dilations": [None, (1, 2)],
    "pads": [None, (1, 0, 2, 1)],
}


@family(
    "DeformConv",
    **_GEOMETRY,
    image=[(5, 6), (17, 19)],
    group=[1, 2],
    offset_group=[1, 2],
    optional=["bias-mask", "bias", "mask", "none"],
    offsets={"near": uniform(-2, 2), "whole": choice([-7, -1, 0, 1, 6])},
    opset=[21, 22],
)
def deformed(
    g: Graph,
    dtype: str,
    image: Shape,
    strides: Steps,
    dilations: Steps,
    pads: Steps,
    group: int,
    offset_group: int,
    optional: str,
    offsets: Sampler,
) -> Value:
    kernel = (2, 3)
    positions = _result_extents(g.op, image, kernel, strides, dilations, pads)
    taps = offset_group * math.prod(kernel)
    return g.node(
        g.op,
        g.input(dtype, (2, 4, *image)),
        g.input(dtype, (6, 4 // group, *kernel)),
        g.input(dtype, (2, 2 * taps, *positions), offsets),
        g.input(dtype, (6,)) if "bias" in optional else None,
        g.input(dtype, (2, taps, *positions), uniform(0, 1)) if "mask" in optional else None,
        strides=strides,
        dilations=dilations,
        pads=pads,
        group=group,
        offset_group=offset_group,
        kernel_shape=kernel,
    )


@family(
    "Col2Im",
    **_GEOMETRY,
    shapes=[((5, 6), (2, 3)), ((4, 5), (1, 1)), ((17, 19), (3, 3)), ((7,), (3,)), ((3, 4, 5), (2, 1, 2))],
    values=["normal", "integers"],
)
def blocks(
    g: Graph, dtype: str, shapes: tuple[Shape, Shape], strides: Steps, dilations: Steps, pads: Steps
) -> Value:
    image, block = shapes
    g.assume(len(image) == 2 or not (strides or dilations or pads))
    count = math.prod(_result_extents(g.op, image, block, strides, dilations, pads))
    x = g.input(dtype, (2, 3 * math.prod(block), count))
    return g.node(
        g.op, x, g.constant(image), g.constant(block), strides=strides, dilations=dilations, pads=pads
    )
