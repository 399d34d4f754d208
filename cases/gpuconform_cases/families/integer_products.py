"""MatMul and Conv on quantised integers."""

from typing import Any

from gpuconform_cases import sweeps
from gpuconform_cases.families.quantization import CODES
from gpuconform_cases.family import family
from gpuconform_cases.graph import Graph, Value
from gpuconform_cases.values import Shape, choice, uniform

_TYPES = {"u8": ("u8", "u8"), "i8": ("i8", "i8"), "mixed": ("u8", "i8")}
# On x86 without VNNI, the CPU provider saturates pairs of products of 8-bit weights.
_WEIGHTS = uniform(-63, 63)
_ZEROS = uniform(-20, 60)
# Powers of two keep the requantisation exact, so that a tie has one right answer.
_SCALES = choice([0.25, 0.125])


def _product(
    g: Graph, types: tuple[str, str], shapes: tuple[Shape, Shape], per: Shape, *bias: Shape, **attributes: Any
) -> Value:
    """`per` is the shape of the weights' parameters."""
    x, w = g.input(types[0], shapes[0], CODES), g.input(types[1], shapes[1], _WEIGHTS)
    x_zero, w_zero = g.input(types[0], (), _ZEROS), g.input(types[1], per, _ZEROS)
    if g.op.endswith("Integer"):
        return g.node(g.op, x, w, x_zero, w_zero, **attributes)
    return g.node(
        g.op,
        *(x, g.input("f32", (), _SCALES), x_zero),
        *(w, g.input("f32", per, _SCALES), w_zero),
        *(g.input("f32", (), choice([8, 16])), g.input(types[0], (), uniform(50, 100))),
        *(g.input("i32", shape, uniform(-5000, 5000)) for shape in bias),
        **attributes,
    )


@family(
    ["MatMulInteger", "QLinearMatMul"],
    types=_TYPES,
    shapes=[
        ((3, 4), (4, 4)), ((2, 7), (7, 5)), ((5,), (5, 3)), ((2, 3, 4), (4, 2)), ((2, 1, 3, 4), (3, 4, 2)),
        ((0, 4), (4, 3)), ((33, 68), (68, 36)),
    ],
    per_column=sweeps.FLAGS,
)  # fmt: skip
def product(g: Graph, types: tuple[str, str], shapes: tuple[Shape, Shape], per_column: bool) -> Value:
    g.assume(not per_column or len(shapes[1]) == 2)
    return _product(g, types, shapes, shapes[1][-1:] if per_column else ())


@family(
    ["ConvInteger", "QLinearConv"],
    types=_TYPES,
    size=[(5, 6), (9,), (3, 4, 3), (24, 25)],
    window={
        "plain": {},
        "padded": {"pads": 1},
        "strided": {"strides": 2},
        "dilated": {"dilations": 2},
        "same": {"auto_pad": "SAME_LOWER"},
    },
    group=[1, 2],
    per_channel=lambda op: sweeps.FLAGS if op == "QLinearConv" else [False],
    bias=lambda op: [True, False] if op == "QLinearConv" else [False],
)
def convolution(
    g: Graph,
    types: tuple[str, str],
    size: Shape,
    window: dict[str, Any],
    group: int,
    per_channel: bool,
    bias: bool,
) -> Value:
    attributes = {
        name: value if name == "auto_pad" else [value] * len(size) * (2 if name == "pads" else 1)
        for name, value in window.items()
    }
    shapes = (2, 4, *size), (6, 4 // group, *[2] * len(size))
    return _product(g, types, shapes, (6,) if per_channel else (), *[(6,)] * bias, group=group, **attributes)
