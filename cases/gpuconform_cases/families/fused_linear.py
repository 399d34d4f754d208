"""FusedConv, and the graphs around Conv, MatMul and Gemm that a runtime fuses or lays out anew."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from gpuconform_cases import sweeps
from gpuconform_cases.case import Array
from gpuconform_cases.definitions import defines
from gpuconform_cases.family import family
from gpuconform_cases.graph import MS, Graph, Value
from gpuconform_cases.values import Shape, uniform


class Layer(NamedTuple):
    x: Shape
    w: Shape

    @property
    def result(self) -> Shape:
        extents = (extent - k + 1 for extent, k in zip(self.x[2:], self.w[2:], strict=True))
        return self.x[0], self.w[0], *extents

    def operands(self, g: Graph, dtype: str, bias: bool = True) -> list[Value | None]:
        return [g.input(dtype, self.x), g.input(dtype, self.w), g.input(dtype, self.w[:1]) if bias else None]

    @property
    def group(self) -> int:
        return self.x[1] // self.w[1]

    def conv(self, g: Graph, dtype: str, bias: bool = True) -> Value:
        return g.node("Conv", *self.operands(g, dtype, bias), group=self.group)


# One for each path that a runtime is likely to have, since each applies the fused step by itself.
_LAYERS = {
    "vec4": Layer((1, 4, 5, 6), (8, 4, 3, 3)),
    "scalar": Layer((2, 3, 5, 6), (5, 3, 2, 2)),
    "pointwise": Layer((1, 8, 5, 6), (8, 8, 1, 1)),
    "small-pointwise": Layer((1, 3, 2, 3), (2, 3, 1, 1)),
    "whole-image": Layer((2, 4, 3, 3), (4, 4, 3, 3)),
    "depthwise": Layer((1, 4, 5, 6), (4, 1, 3, 3)),
    "grouped": Layer((1, 4, 5, 6), (6, 2, 3, 3)),
    "line": Layer((1, 4, 7), (4, 4, 3)),
    "volume": Layer((1, 2, 3, 4, 5), (4, 2, 2, 2, 2)),
}

Activation = tuple[str, tuple[float, ...]]

_FUSABLE: dict[str, Activation] = {
    "LeakyRelu": ("LeakyRelu", (0.25,)),
    "LeakyRelu-steep": ("LeakyRelu", (2.0,)),
    "Relu": ("Relu", ()),
    "Sigmoid": ("Sigmoid", ()),
    "Tanh": ("Tanh", ()),
    "Clip": ("Clip", (0.0, 6.0)),
    "Clip-narrow": ("Clip", (-1.0, 0.5)),
    "HardSigmoid": ("HardSigmoid", (0.25, 0.5)),
    "HardSigmoid-shifted": ("HardSigmoid", (0.25, 0.125)),
}
_ACTIVATIONS: dict[str, Activation] = _FUSABLE | {
    "Clip-from-below": ("Clip", (-1.0,)),
    "Elu": ("Elu", (0.5,)),
    "ThresholdedRelu": ("ThresholdedRelu", (0.0,)),
    **{name: (name, ()) for name in ("HardSwish", "Softplus", "Gelu", "SiLU")},
    "QuickGelu": (MS + "QuickGelu", (1.5,)),
}
_MEANINGS: dict[str, Callable[..., Array]] = {
    "": lambda y: y,
    "Relu": lambda y: np.maximum(y, 0),
    "Sigmoid": lambda y: (1 + np.tanh(y / 2)) / 2,
    "Tanh": np.tanh,
    "Clip": np.clip,
    "LeakyRelu": lambda y, alpha: np.where(y < 0, alpha * y, y),
    "HardSigmoid": lambda y, alpha, beta: np.clip(alpha * y + beta, 0, 1),
}
# Weights are fused into or packed only when they are constant.
_CONSTANT_FIRST = [True, False]


@defines(MS + "FusedConv")
def fused_conv(
    x: Array,
    w: Array,
    b: Array | None = None,
    z: Array | None = None,
    *,
    activation: str = "",
    activation_params: Sequence[float] = (),
    group: int = 1,
    **window: Any,
) -> Array:
    kernel, rank = np.array(w.shape[2:]), x.ndim - 2
    strides, dilations = (np.array(window.get(name, [1] * rank)) for name in ("strides", "dilations"))
    reach = (kernel - 1) * dilations + 1
    pads = np.reshape(window.get("pads", [0] * 2 * rank), (2, rank))
    if (auto_pad := window.get("auto_pad", "")).startswith("SAME"):
        total = np.maximum(0, reach - 1 - (np.array(x.shape[2:]) - 1) % strides)
        pads = np.array([total // 2, total - total // 2])[:: 1 if auto_pad == "SAME_UPPER" else -1]
    windows = sliding_window_view(np.pad(x, [(0, 0), (0, 0), *pads.T]), reach, tuple(range(2, x.ndim)))
    windows = windows[tuple(slice(None, None, step) for step in (1, 1, *strides, *dilations))]
    positions = windows.shape[2 : x.ndim]
    patches = windows.reshape(len(x), group, w.shape[1], -1, kernel.prod())
    y = np.einsum("ngcpt,gfct->ngfp", patches, w.reshape(group, -1, w.shape[1], kernel.prod()))
    y = y.reshape(len(x), len(w), *positions)
    y = y if b is None else y + b.reshape(-1, *[1] * rank)
    return _MEANINGS[activation](y if z is None else y + z, *activation_params)


@family(
    "FusedConv",
    bases=[{"layer": "depthwise", "dtype": "f16"}, {"layer": "small-pointwise"}],
    dtype=sweeps.FLOATS,
    layer=_LAYERS,
    activation=_FUSABLE,
    bias=[True, False],
    residual=sweeps.FLAGS,
    window={
        "plain": {},
        "padded": {"pads": [1, 0, 2, 1]},
        "strided": {"strides": [2, 1], "auto_pad": "SAME_LOWER"},
        "dilated": {"dilations": [1, 2], "pads": [1, 1, 1, 1]},
    },
)
def fused(
    g: Graph,
    dtype: str,
    layer: Layer,
    activation: Activation,
    bias: bool,
    residual: bool,
    window: dict[str, Any],
) -> Value:
    g.assume(not window or (len(layer.x) == 4 and not residual))
    name, parameters = activation
    return g.node(
        MS + "FusedConv",
        *layer.operands(g, dtype, bias),
        g.input(dtype, layer.result) if residual else None,
        activation=name,
        activation_params=parameters or None,
        group=layer.group,
        kernel_shape=layer.w[2:],
        **window,
    )


def _activate(g: Graph, dtype: str, y: Value, activation: Activation) -> Value:
    name, parameters = activation
    if name == "SiLU":
        return g.node("Mul", y, g.node("Sigmoid", y))
    if name == "Clip":
        return g.node(name, y, *(g.constant(limit, dtype) for limit in parameters))
    return g.node(name, y, **dict(zip(("alpha", "beta"), parameters, strict=False)))


@family(
    "Conv",
    bases=[{"layer": "grouped", "dtype": "f16"}, {"layer": "small-pointwise"}, {"dtype": "f16"}],
    dtype=sweeps.FLOATS,
    layer=_LAYERS,
    activation=_ACTIVATIONS,
    shared=sweeps.FLAGS,
    const=_CONSTANT_FIRST,
)
def activated(g: Graph, dtype: str, layer: Layer, activation: Activation, shared: bool) -> list[Value]:
    """A `shared` result is an output too, and so has to survive the fusion."""
    y = layer.conv(g, dtype)
    return [_activate(g, dtype, y, activation), *[y] * shared]


@family(
    "Conv",
    bases=[{"layer": "deep-pointwise", "dtype": "f32"}, {"layer": "tiled-pointwise"}],
    dtype=["f16", "f32"],
    layer={
        "many-filters": Layer((2, 3, 4, 5), (130, 3, 2, 3)),
        "many-channels": Layer((1, 66, 4, 5), (65, 66, 3, 3)),
        "large-image": Layer((1, 2, 47, 46), (65, 2, 2, 2)),
        "deep-pointwise": Layer((2, 516, 2, 3), (8, 516, 1, 1)),
        "wide-pointwise": Layer((1, 36, 9, 8), (516, 36, 1, 1)),
        "tiled-pointwise": Layer((2, 32, 5, 7), (34, 32, 1, 1)),
        "deep-whole-image": Layer((3, 60, 3, 3), (12, 60, 3, 3)),
    },
    bias=[True, False],
    activation={"none": None, "LeakyRelu": _FUSABLE["LeakyRelu"]},
    values=["integers", "normal"],
)
def broad(g: Graph, dtype: str, layer: Layer, bias: bool, activation: Activation | None) -> Value:
    """Layers just large enough for the kernels that a runtime tunes for one maker's GPUs."""
    y = layer.conv(g, dtype, bias)
    return _activate(g, dtype, y, activation) if activation else y


@family(
    "Conv",
    bases=[{"steps": "Add-residual-Relu"}],
    dtype=sweeps.FLOATS,
    layer=_LAYERS,
    steps=["norm", "norm-Relu", "Add", "Mul", "Mul-Add", "Add-scalar", "Add-residual", "Add-residual-Relu"],
    bias=[True, False],
    const=_CONSTANT_FIRST,
)
def folded(g: Graph, dtype: str, layer: Layer, steps: str, bias: bool) -> Value:
    y, filters = layer.conv(g, dtype, bias), layer.w[0]
    per_filter = (filters, *[1] * (len(layer.x) - 2))
    shape = layer.result if "residual" in steps else () if "scalar" in steps else per_filter
    for step in steps.split("-"):
        if step == "norm":
            statistics = [g.input(dtype, (filters,), uniform(0.5, 2)) for _ in range(4)]
            y = g.node("BatchNormalization", y, *statistics, epsilon=0.125)
        elif step in ("Add", "Mul"):
            y = g.node(step, y, g.input(dtype, shape))
        elif step == "Relu":
            y = g.node(step, y)
    return y


@family(
    "Conv",
    dtype=sweeps.FLOATS,
    pads=[
        (0, 0, 1, 2, 0, 0, 2, 0),
        (0, 0, 0, 0, 0, 0, 1, 1),
        (0, 0, -1, 0, 0, 0, 0, 1),
        (1, 0, 0, 0, 0, 0, 0, 0),
    ],
    fill=["zero", "one", "reflect", "edge"],
    window={"plain": {}, "padded": {"pads": [1, 0, 0, 1]}, "same": {"auto_pad": "SAME_UPPER"}},
    const=_CONSTANT_FIRST,
)
def after_pad(g: Graph, dtype: str, pads: Shape, fill: str, window: dict[str, Any]) -> Value:
    is_constant = fill in ("zero", "one")
    g.assume(is_constant or (min(pads) >= 0 and not pads[0]))
    x, *weights = _LAYERS["vec4"].operands(g, dtype)
    value = g.constant(fill == "one", dtype) if is_constant else None
    padded = g.node("Pad", x, g.constant(pads), value, mode=None if is_constant else fill)
    return g.node("Conv", padded, *weights, **window)


_BETWEEN: dict[str, Callable[[Graph, Value], Value]] = {
    "MaxPool": lambda g, y: g.node("MaxPool", y, kernel_shape=[2, 2], strides=[2, 1]),
    "AveragePool": lambda g, y: g.node("AveragePool", y, kernel_shape=[2, 3]),
    "GlobalAveragePool": lambda g, y: g.node("GlobalAveragePool", y),
    "nothing": lambda g, y: y,
    "Transpose": lambda g, y: g.node("Transpose", y, perm=[0, 1, 3, 2]),
    "Concat": lambda g, y: g.node("Concat", y, y, axis=2),
    "Slice": lambda g, y: g.node("Slice", y, g.constant([1]), g.constant([4]), g.constant([3])),
    "Softmax": lambda g, y: g.node("Softmax", y, axis=1),
    "ReduceMean": lambda g, y: g.node("ReduceMean", y, g.constant([2])),
    "Resize": lambda g, y: g.node("Resize", y, None, g.constant([1, 1, 2, 2], "f32")),
    "gate": lambda g, y: g.node("Mul", y, g.node("Sigmoid", g.node("GlobalAveragePool", y))),
}


@family(
    "Conv",
    bases=[{"channels": 3, "last": "ConvTranspose"}],
    dtype=sweeps.FLOATS,
    channels=[4, 3, 1],
    between=_BETWEEN,
    last=["Conv", "ConvTranspose"],
    values=["normal", "integers"],
    const=_CONSTANT_FIRST,
)
def chain(g: Graph, dtype: str, channels: int, between: Callable[[Graph, Value], Value], last: str) -> Value:
    """A runtime that prefers channels last moves its transposes across the ops in between."""
    y = Layer((2, 3, 6, 7), (channels, 3, 3, 3)).conv(g, dtype)
    return g.node(last, between(g, y), g.input(dtype, (channels, channels, 2, 2)), pads=[1, 0, 0, 1])


@family(
    "MatMul",
    bases=[{"a": (2, 9, 12), "n": 12}],
    dtype=sweeps.FLOATS,
    a=[(4, 4), (3, 5), (1, 8), (2, 9, 12), (8,)],
    n=[4, 5, 12],
    bias=["row", "whole", "column", "scalar", "batches"],
    activation={"none": None, "Relu": _FUSABLE["Relu"], "Gelu": _ACTIVATIONS["Gelu"]},
    const=_CONSTANT_FIRST,
)
def biased(g: Graph, dtype: str, a: Shape, n: int, bias: str, activation: Activation | None) -> Value:
    shapes = {"row": (n,), "whole": (*a[:-1], n), "column": (*a[:-1], 1), "scalar": (), "batches": (2, 1, n)}
    y = g.node("MatMul", g.input(dtype, a), g.input(dtype, (a[-1], n)))
    y = g.node("Add", y, g.input(dtype, shapes[bias]))
    return _activate(g, dtype, y, activation) if activation else y


@family(
    ["MatMul", "Gemm"],
    dtype=sweeps.FLOATS,
    batch=lambda op: [(), (2,), (2, 3)] if op == "MatMul" else [()],
    size=[(4, 8, 12), (3, 5, 7), (20, 36, 40)],
    transposed=["b", "a", "a-b", "y", "a-b-y"],
)
def transposed(g: Graph, dtype: str, batch: Shape, size: Shape, transposed: str) -> Value:
    m, k, n = size
    perm = [*range(len(batch)), len(batch) + 1, len(batch)]

    def operand(name: str, rows: int, columns: int) -> Value:
        if name in transposed:
            return g.node("Transpose", g.input(dtype, (*batch, columns, rows)), perm=perm)
        return g.input(dtype, (*batch, rows, columns))

    y = g.node(g.op, operand("a", m, k), operand("b", k, n))
    return g.node("Transpose", y, perm=perm) if "y" in transposed else y


@family("MatMul", dtype=sweeps.FLOATS, where=["y", "a", "b", "a-b-y"], by=["Mul", "Div"], scale=[0.125, -4.0])
def rescaled(g: Graph, dtype: str, where: str, by: str, scale: float) -> Value:
    def scaled(name: str, value: Value) -> Value:
        return g.node(by, value, g.constant(scale, dtype)) if name in where else value

    a, b = scaled("a", g.input(dtype, (2, 3, 8))), scaled("b", g.input(dtype, (2, 8, 4)))
    return scaled("y", g.node("MatMul", a, b))


@family("Gemm", dtype=sweeps.FLOATS, n=[8, 5], activation=_ACTIVATIONS, const=_CONSTANT_FIRST)
def dense_layer(g: Graph, dtype: str, n: int, activation: Activation) -> Value:
    y = g.node("Gemm", g.input(dtype, (3, 8)), g.input(dtype, (n, 8)), g.input(dtype, (n,)), transB=1)
    return _activate(g, dtype, y, activation)
