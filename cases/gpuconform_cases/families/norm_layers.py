"""The options of the layer norms, and the graphs that runtimes fuse into them."""

from gpuconform_cases import sweeps
from gpuconform_cases.families.norm_rows import GAIN, SHIFT
from gpuconform_cases.family import family
from gpuconform_cases.graph import MS, Graph, Value
from gpuconform_cases.values import Shape

_LAYER_NORMS = ["LayerNormalization", "RMSNormalization", "SimplifiedLayerNormalization"]
_OPSETS = {"LayerNormalization": [21, 16], "RMSNormalization": [23], "SimplifiedLayerNormalization": [21]}
_OUTPUTS = {
    "LayerNormalization": {"y": "1", "mean": "11", "inverse": "101", "both": "111"},
    "RMSNormalization": {"y": "1"},
    "SimplifiedLayerNormalization": {"y": "1", "inverse": "11"},
    "SkipLayerNormalization": {
        "y": "1", "sum": "1001", "mean": "11", "inverse": "101", "both": "111", "mean_sum": "1101",
        "inverse_sum": "1011", "all": "1111",
    },
    # Without centring, the mean has no stated meaning.
    "SkipSimplifiedLayerNormalization": {"y": "1", "sum": "1001", "inverse": "101", "inverse_sum": "1011"},
}  # fmt: skip
"""A digit for each output, 1 if it is wanted."""


def _wanted(outputs: str) -> list[bool]:
    return [digit == "1" for digit in outputs]


def _with_bias(op: str) -> list[bool]:
    return [True, False] if op in ("LayerNormalization", "SkipLayerNormalization") else [False]


@family(
    _LAYER_NORMS,
    bases=[{"outputs": "both", "dtype": "f16"}, {"outputs": "inverse", "shape": (1, 1, 1024)}],
    dtype=sweeps.FLOATS,
    shape=[(2, 3, 4), (2, 3, 5), (6,), (2, 1, 3, 2, 6), (2, 0, 4), (1, 1, 1024)],
    axis=[None, 0, 1, -2],
    outputs=_OUTPUTS.__getitem__,
    biased=_with_bias,
    stash_type=[None, 1],
    opset=_OPSETS.__getitem__,
    values=["normal"],
    const=[False],
)
def options(
    g: Graph, dtype: str, shape: Shape, axis: int | None, outputs: str, biased: bool, stash_type: int | None
) -> list[Value]:
    g.assume(-len(shape) <= (axis or 0) < len(shape))
    row = shape[-1 if axis is None else axis :]
    inputs = [
        g.input(dtype, shape),
        g.input(dtype, row, GAIN),
        g.input(dtype, row, SHIFT) if biased else None,
    ]
    return g.nodes(g.op, _wanted(outputs), *inputs, axis=axis, stash_type=stash_type)


_BROADCASTS: list[Shape] = [(4,), (), (1, 1, 4), (4, 1), (2, 1, 4), (2, 4, 4)]
"""Against an input of 2 × 4 × 4, so that some have as many elements as a row, yet another meaning."""


@family(
    _LAYER_NORMS,
    scale=_BROADCASTS,
    bias=lambda op: _BROADCASTS if op == "LayerNormalization" else [None],
    axis=[2, 1],
    opset=lambda op: _OPSETS[op][:1],
    values=["normal"],
    const=[False],
)
def broadcast(g: Graph, scale: Shape, bias: Shape | None, axis: int) -> Value:
    inputs = [g.input("f32", (2, 4, 4)), g.input("f32", scale, GAIN)]
    return g.node(g.op, *inputs, None if bias is None else g.input("f32", bias, SHIFT), axis=axis)


@family(
    _LAYER_NORMS,
    types=[("f16", "f32"), ("f32", "f16")],
    length=[8, 7],
    opset=lambda op: _OPSETS[op][-1:],
    values=["normal"],
    const=[False],
)
def mixed_types(g: Graph, types: tuple[str, str], length: int) -> Value:
    """The result takes the scale's type. LayerNormalization allowed that only before it was standard."""
    y = g.node(g.op, g.input(types[0], (3, length)), g.input(types[1], [length], GAIN))
    # Here numpy stands in for the CPU provider, and answers in the input's type.
    return g.node("Cast", y, to=1) if g.op == "RMSNormalization" else y


@family(
    ["SkipLayerNormalization", "SkipSimplifiedLayerNormalization"],
    bases=[{"outputs": "sum", "biased": True, "shape": (1, 1, 1024)}],
    dtype=sweeps.FLOATS,
    shape=[(2, 3, 4), (2, 3, 5), (2, 3, 6), (3, 8), (2, 9, 68), (1, 1, 1024)],
    skip=["full", "one_batch", "no_batch", "itself"],
    with_beta=_with_bias,
    biased=sweeps.FLAGS,
    outputs=_OUTPUTS.__getitem__,
    values=["normal"],
    const=[False],
)
def residual(
    g: Graph, dtype: str, shape: Shape, skip: str, with_beta: bool, biased: bool, outputs: str
) -> list[Value]:
    g.assume(len(shape) == 3 or skip in ("full", "itself"))
    x, hidden = g.input(dtype, shape), shape[-1:]
    skip_shape = {"one_batch": (1, *shape[1:]), "no_batch": shape[1:]}.get(skip, shape)
    inputs: list[Value | None] = [x, x if skip == "itself" else g.input(dtype, skip_shape)]
    inputs.append(g.input(dtype, hidden, GAIN))
    if g.op == "SkipLayerNormalization":
        inputs.append(g.input(dtype, hidden, SHIFT) if with_beta else None)
    return g.nodes(MS + g.op, _wanted(outputs), *inputs, g.input(dtype, hidden, SHIFT) if biased else None)


@family(
    ["LayerNormalization", "SkipLayerNormalization", "InstanceNormalization"], extent=[3, 8], const=[False]
)
def bad_scale(g: Graph, extent: int) -> Value:
    g.rejected = True
    x = g.input("f32", (2, 4, 4), SHIFT)
    scale, bias = g.input("f32", [extent], GAIN), g.input("f32", [4], SHIFT)
    return g.node(MS + g.op, x, x, scale, bias) if "Skip" in g.op else g.node(g.op, x, scale, bias)


@family(
    ["LayerNormalization", "RMSNormalization"],
    dtype=sweeps.FLOATS,
    shape=[(2, 4, 4), (2, 5, 5), (3, 9, 68)],
    axes=[(-1,), (2,), (1, 2), (1,)],
    epsilon=[1e-5, 0.5],
    scale=["row", "scalar", "column"],
    squared_by=["Pow", "Mul"],
    exposed=sweeps.FLAGS,
    opset=[17, 21, 13],
    values=["normal", "offset"],
    const=[True, False],
)
def decomposed(
    g: Graph,
    dtype: str,
    shape: Shape,
    axes: tuple[int, ...],
    epsilon: float,
    scale: str,
    squared_by: str,
    exposed: bool,
) -> list[Value]:
    """As exporters write it, with f16 cast up. Some only look like the pattern, and must not fuse."""

    def mean(x: Value) -> Value:
        if g.opset < 18:
            return g.node("ReduceMean", x, axes=axes)
        return g.node("ReduceMean", x, g.constant(axes))

    x = g.input(dtype, shape)
    x = g.node("Cast", x, to=1) if dtype == "f16" else x
    centred = g.op == "LayerNormalization"
    x = g.node("Sub", x, mean(x)) if centred else x
    variance = mean(g.node(squared_by, x, g.constant(2, "f32") if squared_by == "Pow" else x))
    y = g.node("Div", x, g.node("Sqrt", g.node("Add", variance, g.constant(epsilon, "f32"))))
    y = g.node("Cast", y, to=10) if dtype == "f16" else y
    weights = {"row": shape[-1:], "scalar": (), "column": (shape[1], 1)}[scale]
    y = g.node("Mul", y, g.input(dtype, weights, GAIN))
    y = g.node("Add", y, g.input(dtype, weights, SHIFT)) if centred else y
    return [y, variance] if exposed else [y]


@family(
    "SkipLayerNormalization",
    dtype=sweeps.FLOATS,
    skip=[(2, 3, 8), (1, 3, 8), (3, 8), (2, 1, 8)],
    biased=sweeps.FLAGS,
    axis=[-1, 1],
    epsilon=[None, 0.5],
    with_beta=[True, False],
    exposed=sweeps.FLAGS,
    values=["normal", "offset"],
)
def after_add(
    g: Graph,
    dtype: str,
    skip: Shape,
    biased: bool,
    axis: int,
    epsilon: float | None,
    with_beta: bool,
    exposed: bool,
) -> list[Value]:
    shape = (2, 3, 8)
    x = g.input(dtype, shape)
    x = g.node("Add", x, g.input(dtype, shape[-1:], SHIFT)) if biased else x
    total = g.node("Add", x, g.input(dtype, skip))
    gamma, beta = (
        g.input(dtype, shape[axis:], GAIN),
        g.input(dtype, shape[axis:], SHIFT) if with_beta else None,
    )
    y = g.node("LayerNormalization", total, gamma, beta, axis=axis, epsilon=epsilon)
    return [y, total] if exposed else [y]
