"""Ops whose result follows from a shape and a few scalars."""

from typing import Any

import numpy as np
from onnx import TensorProto

from gpuconform_cases.families.casts import onnx_type
from gpuconform_cases.family import family
from gpuconform_cases.graph import Graph, Value
from gpuconform_cases.values import DTYPES, Shape, fixed, uniform

_LITERALS = {
    "tensor": {"value": np.arange(6, dtype=np.float32).reshape(2, 3)},
    "float": {"value_float": 1.5},
    "floats": {"value_floats": [0.0, -2.5]},
    "int": {"value_int": 7},
    "ints": {"value_ints": [-1, 3]},
}


@family("Constant", literal=_LITERALS)
def literals(g: Graph, literal: dict[str, Any]) -> Value:
    """A constant alone would give the device nothing to compute."""
    dtype = "i64" if any("int" in name for name in literal) else "f32"
    return g.node("Add", g.node(g.op, **literal), g.input(dtype, ()))


@family("ConstantOfShape", dtype=["f32", None, "f16", "i64", "u8", "bool"], shape=[(2, 4), (), (7,), (3, 0)])
def filled(g: Graph, dtype: str | None, shape: Shape) -> Value:
    value = None if dtype is None else np.full(1, 3, DTYPES[dtype])
    return g.node(g.op, g.input("i64", [len(shape)], fixed(shape)), value=value)


_RANGES = {
    "up": (1, 9, 1),
    **{f"count_{count}": (0, count, 1) for count in (1, 2, 3, 5, 257, 4100)},
    "down": (10, -5, -3),
    "uneven": (-7, 10, 4),
    "empty": (3, 3, 1),
    "backwards": (5, 0, 1),
    "one_long_step": (2, 5, 100),
    "fractions": (-1.5, 2, 0.25),
    "tenths": (0, 0.95, 0.1),
    "past_f32_digits": (2**24 + 1, 2**24 + 8, 1),
    "whole_i32": (-(2**31), 2**31 - 1, 2**29),
    "past_32_bits": (2**40, 2**40 + 5, 1),
    "step_past_32_bits": (0, 2**35, 2**33),
}


@family(
    "Range", bases=[{"dtype": "i32"}, {"dtype": "i64"}], dtype=["f32", "i32", "i64", "i16"], bounds=_RANGES
)
def steps(g: Graph, dtype: str, bounds: tuple[float, float, float]) -> Value:
    reach = {"f32": 2**24, "i16": 2**14, "i32": 2**31, "i64": 2**63}[dtype]
    g.assume(all(abs(bound) <= reach and (dtype == "f32" or isinstance(bound, int)) for bound in bounds))
    return g.node(g.op, *(g.input(dtype, (), fixed(bound)) for bound in bounds))


@family("Range", dtype=["i32", "i64"])
def drawn_bounds(g: Graph, dtype: str) -> Value:
    """Each draw has another length, so that a shape or a scalar kept from an earlier run shows."""
    return g.node(g.op, *(g.input(dtype, (), uniform(*span)) for span in [(-20, 0), (5, 40), (1, 3)]))


@family(
    "Trilu",
    bases=[{"upper": 0, "k": -1}],
    dtype=["f32", "f16", "i32", "i64", "bool"],
    shape=[
        (4, 4),
        (3, 5),
        (6, 3),
        (1, 7),
        (5, 1),
        (2, 3, 4),
        (2, 1, 2, 3, 3),
        (0, 4),
        (3, 0),
        (0, 2, 2),
        (33, 68),
    ],
    upper=[None, 0, 1],
    k=[None, 0, 1, -1, 3, -4, 100, 2**31 - 1, -(2**31), 2**32, 1 - 2**32],
    values=["normal", "special"],
)
def triangle(g: Graph, dtype: str, shape: Shape, upper: int | None, k: int | None) -> Value:
    x = g.input(dtype, shape)
    return g.node(g.op, x, None if k is None else g.input("i64", (), fixed(k)), upper=upper)


@family("Trilu", values=["normal"])
def vector(g: Graph) -> Value:
    g.rejected = True
    return g.node(g.op, g.input("f32", (4,)))


@family("EyeLike", shape=[(4, 4), (3, 5), (0, 2)], k=[None, 1, -2, 9], to=[None, "i64"], values=["normal"])
def diagonal(g: Graph, shape: Shape, k: int | None, to: str | None) -> Value:
    return g.node(g.op, g.input("f32", shape), k=k, dtype=to and onnx_type(to))


@family("OneHot", shape=[(2, 3), (5,), (0,)], axis=[None, 0, 1, -2], depth=[4, 1, 7], dtype=["f32", "i64"])
def classes(g: Graph, shape: Shape, axis: int | None, depth: int, dtype: str) -> Value:
    indices = g.input("i64", shape, uniform(-depth - 1, depth))
    return g.node(g.op, indices, g.constant(depth), g.input(dtype, [2]), axis=axis)


@family(["HannWindow", "HammingWindow", "BlackmanWindow"], size=[8, 2, 7, 400], periodic=[None, 0])
def window(g: Graph, size: int, periodic: int | None) -> Value:
    return g.node(g.op, g.input("i64", (), fixed(size)), periodic=periodic)


@family(
    "MelWeightMatrix",
    bands=[8, 1, 23],
    length=[64, 16, 400],
    low=[0.0, 125.0],
    high=[7600.0, 3000.0],
    const=[False],
)
def filters(g: Graph, bands: int, length: int, low: float, high: float) -> Value:
    edges = (g.input("f32", (), fixed(hertz)) for hertz in (low, high))
    return g.node(g.op, g.constant(bands), g.constant(length), g.constant(16000), *edges)


@family("MelWeightMatrix", const=[False])
def half_filters(g: Graph) -> Value:
    edges = (g.input("f32", (), fixed(hertz)) for hertz in (0.0, 7600.0))
    return g.node(g.op, *map(g.constant, (8, 64, 16000)), *edges, output_datatype=TensorProto.FLOAT16)
