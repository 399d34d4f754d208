"""Changes of element type."""

import itertools

import numpy as np
from onnx import helper

from gpuconform_cases import sweeps
from gpuconform_cases.families.unary import MAP_SHAPES
from gpuconform_cases.family import family
from gpuconform_cases.graph import Graph, Value
from gpuconform_cases.values import DTYPES, Sampler, Shape, choice, uniform

_Types = tuple[str, str]
_COMMON = ["f32", "f16", "i32", "u32", "i64", "u8", "bool"]
_RARER = [("i8", "f32"), ("f32", "i8"), ("i16", "u16"), ("u64", "f32")]


def onnx_type(dtype: str) -> int:
    return int(helper.np_dtype_to_tensor_dtype(DTYPES[dtype]))


def _labelled(*pairs: _Types) -> dict[str, _Types]:
    return {f"{source}_{result}": (source, result) for source, result in pairs}


def _domain(source: str, result: str) -> Sampler | None:
    """A float beyond the range of an integer type has no specified value in it."""
    if result == "bool":
        fractions = [0.25, -0.5] if source in sweeps.FLOATS else []
        # These have nothing set in their low byte or their low word.
        high_bits = {"i32": [256, -(2**31)], "u32": [256, 2**31], "i64": [256, 2**32, -(2**40)]}
        return choice([0, 0, 1, 2, *fractions, *high_bits.get(source, [])])
    if result == "f16" and source not in sweeps.FLOATS:
        return uniform(-7e4, 7e4)
    if source not in sweeps.FLOATS or result in sweeps.FLOATS:
        return None
    limits, reach = np.iinfo(DTYPES[result]), float(np.finfo(DTYPES[source]).max)
    return uniform(0.999 * max(limits.min, -reach), 0.999 * min(limits.max, reach))


@family(
    "Cast", types=_labelled(("f32", "f16"), *itertools.product(_COMMON, _COMMON), *_RARER), values=["large"]
)
def pairs(g: Graph, types: _Types, shape: Shape = (5, 7)) -> Value:
    return g.node(g.op, g.input(types[0], shape, _domain(*types)), to=onnx_type(types[1]))


@family(
    "Cast",
    bases=[{"types": name} for name in ("bool_f32", "i32_u8", "i32_i64", "i64_f32")],
    types=_labelled(("f32", "f16"), ("bool", "f32"), ("i32", "u8"), ("i32", "i64"), ("i64", "f32")),
    shape=MAP_SHAPES,
    values=["normal", "extreme"],
)
def shapes(g: Graph, types: _Types, shape: Shape) -> Value:
    return pairs(g, types, shape)


_ROUNDINGS = {
    "truncated": ("f32", "i32", choice([-2.5, -1.5, -0.999, -0.5, 0.5, 0.999, 1.5, 2.5])),
    "truncated_f16": ("f16", "i32", choice([-2.5, -1.5, -0.999, -0.5, 0.5, 0.999, 1.5, 2.5])),
    "truncated_i64": ("f32", "i64", choice([-2.5, -1.5, -0.999, -0.5, 0.5, 0.999, 1.5, 2.5])),
    "truncated_u8": ("f32", "u8", choice([0.5, 0.999, 1.5, 254.5, 255.5])),
    "past_i32": ("f32", "i64", choice([2**31, 2**32, -(2**31) - 256, 2**40, -(2**62)])),
    "largest_i32": ("f32", "i32", choice([2**31 - 128, -(2**31)])),
    "f16_ties": ("f32", "f16", choice([2049, 2051, -2049, 1 + 2**-11, 1 + 3 * 2**-11, 65519])),
    "tiny_is_true": ("f32", "bool", choice([0.0, -0.0, 1e-30, -1e-30])),
    "nan_is_true": ("f32", "bool", choice([0.0, np.nan, np.inf])),
}


@family("Cast", edge=_ROUNDINGS, opset=[21, 9, 25])
def edges(g: Graph, edge: tuple[str, str, Sampler]) -> Value:
    source, result, domain = edge
    return g.node(g.op, g.input(source, (4, 8), domain), to=onnx_type(result))


@family("CastLike", types=_labelled(("f32", "f16"), ("f16", "i32"), ("i64", "f32"), ("bool", "f32")))
def like(g: Graph, types: _Types) -> Value:
    return g.node(g.op, g.input(types[0], (5, 7), _domain(*types)), g.input(types[1], (1,)))


@family(
    "BitCast",
    opset=[26],
    types=_labelled(("f32", "i32"), ("f16", "u16"), ("i8", "u8"), ("i64", "u64")),
    shape=[(5, 7), ()],
)
def same_bits(g: Graph, types: _Types, shape: Shape) -> Value:
    return g.node(g.op, g.input(types[0], shape), to=onnx_type(types[1]))
