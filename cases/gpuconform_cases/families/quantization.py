"""Conversions between floats and quantised integers."""

from typing import Any

import ml_dtypes
import numpy as np
from onnx import helper

from gpuconform_cases import sweeps
from gpuconform_cases.case import Array, stable_seed
from gpuconform_cases.family import family
from gpuconform_cases.graph import Graph, Value
from gpuconform_cases.values import DTYPES, Sampler, Shape, choice, fixed, uniform

# Every value of the narrow types. In int32, more than f16 holds, though not once it is scaled.
CODES = uniform(-200_000, 200_000)
SCALES: dict[str, Sampler] = {
    "real": uniform(0.01, 0.25),
    "dyadic": choice([0.25, 0.125, 0.0625]),
    "signed": uniform(-0.25, 0.25),
    "zero": fixed(0),
}

_TYPES = ["u8", "i8", "i32", "u4", "i4", "u16", "i16", "u2", "i2"]
_FIRST_OPSET = {"u4": 21, "i4": 21, "u16": 21, "i16": 21, "u2": 25, "i2": 25, "f16": 19}
_SWEPT: dict[str, Any] = {
    "dtype": _TYPES[:5],
    "scale": sweeps.FLOATS,
    "zero": [True, False],
    "scales": SCALES,
}
_SWEPT_WITH_16_BITS: dict[str, Any] = _SWEPT | {"dtype": _TYPES[:7]}


def codes(g: Graph, dtype: str, shape: Shape) -> Value:
    """Quantised values. Those narrower than a byte are an initializer, as numpy cannot feed them packed."""
    if dtype[1:] not in ("2", "4"):
        return g.input(dtype, shape, CODES)
    rng = np.random.default_rng(stable_seed(dtype, shape, len(g.constants)))
    return g.constant(np.asarray(CODES(rng, shape, DTYPES[dtype])).astype(DTYPES[dtype]), dtype)


def float_codes(g: Graph, dtype: str, shape: Shape) -> Value:
    """Floats of a byte or less, drawn from all the finite ones. They too are an initializer."""
    every = np.arange(1 << ml_dtypes.finfo(DTYPES[dtype]).bits, dtype=np.uint8).view(DTYPES[dtype])
    rng = np.random.default_rng(stable_seed(dtype, shape, len(g.constants)))
    return g.constant(rng.choice(every[np.isfinite(every)], shape), dtype)


def blocked_shape(shape: Shape, axis: int, block: int) -> Shape:
    """The shape of the scales."""
    return tuple(-(-n // block) if place == axis % len(shape) else n for place, n in enumerate(shape))


def unpack(packed: Array, bits: int) -> Array:
    """The fields of the bytes along the last axis, the low ones first."""
    fields = packed[..., None].astype(np.int64) >> np.arange(0, 8, bits) & (1 << bits) - 1
    return fields.reshape(*packed.shape[:-1], packed.shape[-1] * 8 // bits)


def packed_length(count: int, bits: int) -> int:
    return -(-count * bits // 8)


def _dequantize(
    g: Graph,
    shape: Shape,
    per: Shape,
    dtype: str,
    scale: str,
    zero: bool,
    scales: Sampler,
    **attributes: object,
) -> Value:
    g.assume(all(g.opset >= _FIRST_OPSET.get(name, 0) for name in (dtype, scale)))
    inputs = [codes(g, dtype, shape), g.input(scale, per, scales)]
    if zero:
        inputs.append(g.input(dtype, per, fixed(0)) if dtype == "i32" else codes(g, dtype, per))
    return g.node("DequantizeLinear", *inputs, **attributes)


@family(
    "DequantizeLinear",
    bases=[
        {"dtype": "i8", "scale": "f16", "shape": (7,)},
        {"dtype": "i32", "zero": False},
        {"dtype": "i4", "shape": (3, 5)},
    ],
    **_SWEPT_WITH_16_BITS,
    shape=[*sweeps.SHAPES, (2052,)],
    per=[(), (1,)],
    opset=[21, 10, 13, 19, 23, 25],
)
def per_tensor(
    g: Graph, dtype: str, scale: str, zero: bool, scales: Sampler, shape: Shape, per: Shape
) -> Value:
    return _dequantize(g, shape, per, dtype, scale, zero, scales)


@family(
    "DequantizeLinear",
    bases=[{"scale": "f16", "output": "f32"}, {"dtype": "i2", "opset": 25}],
    dtype=_TYPES,
    scale=sweeps.FLOATS,
    output=["f16", "f32"],
    shape=[(2, 4), (7,)],
    opset=[23, 25],
)
def output_type(g: Graph, dtype: str, scale: str, output: str, shape: Shape) -> Value:
    wanted = helper.np_dtype_to_tensor_dtype(DTYPES[output])
    return _dequantize(g, shape, (), dtype, scale, True, SCALES["real"], output_dtype=wanted)


@family(
    "DequantizeLinear",
    bases=[{"dtype": "i8", "scale": "f16", "axis": -1}, {"dtype": "u4", "axis": 0}],
    **_SWEPT,
    shape=[
        (2, 3, 4), (5,), (8,), (3, 5), (4, 4), (9, 6), (1, 4), (4, 1), (2, 3, 4, 5), (2, 3, 1, 2, 3),
        (2, 3, 2, 1, 2, 3), (0, 4), (3, 0), (33, 68),
    ],
    axis=[None, *sweeps.axes(3)],
    opset=[21, 13, 19, 23],
)  # fmt: skip
def per_axis(
    g: Graph, dtype: str, scale: str, zero: bool, scales: Sampler, shape: Shape, axis: int | None
) -> Value:
    place = 1 if axis is None else axis
    g.assume(-len(shape) <= place < len(shape))
    return _dequantize(g, shape, (shape[place],), dtype, scale, zero, scales, axis=axis)


@family(
    "DequantizeLinear",
    bases=[
        {"dtype": "i4", "scale": "f16", "axis": 0, "shape": (7, 5)},
        {"dtype": "i8", "axis": -1, "shape": (8,)},
    ],
    corners=[{"shape": (2, 4, 3, 2), "axis": 2, "dtype": dtype} for dtype in ("u8", "i4")],
    **_SWEPT,
    shape=[
        (4, 8), (8,), (7,), (3, 5), (3, 6), (7, 5), (1, 4), (4, 1), (2, 5, 3), (2, 4, 3, 2), (3, 3, 1, 2, 3),
        (0, 4), (3, 0), (33, 68),
    ],
    axis=[1, None, 0, 2, -1, -2],
    block=[2, 1, 3, 4, 5, 8, 32],
    opset=[21, 23, 25],
)  # fmt: skip
def blocked(
    g: Graph, dtype: str, scale: str, zero: bool, scales: Sampler, shape: Shape, axis: int | None, block: int
) -> Value:
    place = 1 if axis is None else axis
    g.assume(-len(shape) <= place < len(shape))
    per = blocked_shape(shape, place, block)
    return _dequantize(g, shape, per, dtype, scale, zero, scales, axis=axis, block_size=block)


@family(
    "DequantizeLinear",
    flaw={
        "axis_out_of_range": ((3,), {"axis": 2}),
        "too_few_scales": ((2,), {"axis": 1}),
        "too_many_scales": ((5,), {"axis": 1}),
        "too_few_blocks": ((3, 2), {"axis": 1, "block_size": 1}),
        "negative_block": ((3, 2), {"axis": 1, "block_size": -2}),
    },
    const=[False],
)
def invalid(g: Graph, flaw: tuple[Shape, dict[str, int]]) -> Value:
    g.rejected = True
    return _dequantize(g, (3, 4), flaw[0], "u8", "f32", True, SCALES["real"], **flaw[1])


@family(
    "QuantizeLinear",
    bases=[{"grain": "blocked", "shape": (3, 5), "dtype": "i8"}],
    dtype=["u8", "i8", "u16", "i16", "u4", "i4", "u2", "i2"],
    source=sweeps.FLOATS,
    grain=["tensor", "axis", "blocked"],
    zero=[True, False],
    shape=[(2, 4), (7,), (3, 5), (0, 4), (33, 68)],
    values=["normal", "large", "ties"],
)
def linear(g: Graph, dtype: str, source: str, grain: str, zero: bool, shape: Shape) -> Value:
    g.opset = max(g.opset, _FIRST_OPSET.get(dtype, 0))
    per = {"tensor": (), "axis": shape[-1:], "blocked": blocked_shape(shape, -1, 2)}[grain]
    # Powers of two divide exactly, so that a tie has one right answer.
    x, scale = g.input(source, shape), g.input(source, per, choice([1, 0.125]))
    layout = {"axis": -1, "block_size": 2 if grain == "blocked" else None}
    if zero:
        y = g.node(g.op, x, scale, codes(g, dtype, per), **layout)
    else:
        y = g.node(g.op, x, scale, output_dtype=helper.np_dtype_to_tensor_dtype(DTYPES[dtype]), **layout)
    # numpy cannot receive packed values either.
    return y if dtype[1:] in ("8", "16") else g.node("DequantizeLinear", y, scale, **layout)


@family(
    "DynamicQuantizeLinear",
    shape=[(2, 4), (), (7,), (2, 3, 5), (33, 68)],
    values=["normal", "large", "negative", "offset", "zeros"],
)
def dynamic(g: Graph, shape: Shape) -> list[Value]:
    return g.nodes(g.op, 3, g.input("f32", shape))
