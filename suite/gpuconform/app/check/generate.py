"""Generates inputs that are valid for a model."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import onnx
from onnx import helper

from gpuconform.core.errors import BadInput
from gpuconform_cases import values
from gpuconform_cases.case import Array, Feeds, stable_seed
from gpuconform_cases.folders import free_inputs

MAX_EXTENT = 1 << 16
MAX_INPUT_ELEMENTS = 1 << 26

# By a dimension's name: its usual extent, and the other one for shape B.
_EXTENTS = {"batch|^n$|\\[0\\]$": (2, 1), "channel": (3, 3), "height|width": (64, 32), "": (16, 7)}
_RESHAPES = {"Identity", "Cast", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Expand", "Tile"}
_KEEP_VALUES = _RESHAPES | {"Slice", "Split", "Transpose", "Concat", "Gather"}
_KEEP_SHAPE = {"Identity", "Cast", "DequantizeLinear"}
# For each op, the input that holds the table which each input of indices reads.
_TABLES = {
    **{op: {1: 0} for op in ("Gather", "GatherElements", "GatherBlockQuantized")},
    "EmbedLayerNormalization": {0: 2, 1: 4, 8: 3},
}
_NEED_POSITIVE = {"Log", "Sqrt", "Reciprocal"}


class Generator:
    def __init__(self, model: onnx.ModelProto, dims: Mapping[str, int], seed: int) -> None:
        self._inputs, self._dims, self._seed = free_inputs(model), dims, seed
        self._graph = model.graph
        self._readers = defaultdict(list)
        for node in model.graph.node:
            for place, name in enumerate(node.input):
                self._readers[name].append((node, place))
        for value in self._inputs:
            if not value.type.tensor_type.HasField("shape") or not _is_numeric(value):
                raise BadInput(f"input {value.name!r} is not a numeric tensor of known rank; use --inputs")
        sums = {dim for value in self._inputs for dim in _declared(value) if isinstance(dim, str)}
        symbols = sorted({term for text in sums for term in _terms(text) if not term.isdecimal()})
        if unknown := sorted(dims.keys() - symbols):
            raise BadInput(f"the model has no dimension {unknown[0]!r}; its symbolic ones are {symbols}")

    def feeds(self, number: int, *, other_shape: bool = False) -> Feeds:
        shapes = {
            value.name: tuple(self._extent(dim, other_shape) for dim in _declared(value))
            for value in self._inputs
        }
        if (elements := sum(map(math.prod, shapes.values()))) > MAX_INPUT_ELEMENTS:
            raise BadInput(
                f"the inputs would hold {elements:,} elements; the limit is {MAX_INPUT_ELEMENTS:,}"
            )
        rng = np.random.default_rng(stable_seed(self._seed, number))
        return {value.name: self._draw(value, shapes, rng) for value in self._inputs}

    def _extent(self, dim: int | str, other_shape: bool) -> int:
        if isinstance(dim, int) or dim.isdecimal():
            return int(dim)
        if len(terms := _terms(dim)) > 1:
            return sum(self._extent(term, other_shape) for term in terms)
        usual = next(pair for pattern, pair in _EXTENTS.items() if re.search(pattern, dim, re.IGNORECASE))
        return self._dims.get(terms[0], usual[other_shape])

    def _draw(
        self, value: onnx.ValueInfoProto, shapes: Mapping[str, values.Shape], rng: np.random.Generator
    ) -> Array:
        dtype = helper.tensor_dtype_to_np_dtype(value.type.tensor_type.elem_type)
        shape, uses = shapes[value.name], list(self._uses(value.name))
        if tables := [rows for node, place in uses if (rows := self._rows(node, place, shapes))]:
            sampler = values.uniform(0, min(tables) - 1) if dtype.kind in "iu" else values.fixed(0)
        elif "mask" in value.name.lower():
            sampler = _mask
        elif dtype.kind == "f":
            positive = any(node.op_type in _NEED_POSITIVE for node, _ in uses)
            sampler = values.uniform(0.1 if positive else -1, 1)
        else:
            # Narrow integers are data. Wide ones are mostly counts or positions, for which 1 is safe.
            sampler = values.uniform(-128, 255) if dtype.itemsize == 1 else values.uniform(1, 2)
        return np.asarray(sampler(rng, shape, dtype)).astype(dtype, order="C")

    def _uses(self, name: str) -> Iterator[tuple[onnx.NodeProto, int]]:
        """The nodes that read an input's values, however rearranged, and in which place."""
        waiting, seen = [name], {name, ""}
        while waiting:
            for node, place in self._readers[waiting.pop()]:
                yield node, place
                if node.op_type in _KEEP_VALUES and (place == 0 or node.op_type == "Concat"):
                    waiting += [output for output in node.output if output not in seen]
                    seen.update(node.output)

    def _rows(self, node: onnx.NodeProto, place: int, shapes: Mapping[str, values.Shape]) -> int | None:
        """How many entries the table has, if this input of the node indexes one."""
        table = _TABLES.get(node.op_type, {}).get(place)
        if table is None or table >= len(node.input):
            return None
        axis = next((a.i for a in node.attribute if a.name in ("axis", "gather_axis")), 0)
        shape = self._shape_of(node.input[table], shapes)
        # Only the first entry is sure to be there in a table of unknown size.
        return shape[axis] if -len(shape) <= axis < len(shape) else 1

    def _shape_of(self, name: str, shapes: Mapping[str, values.Shape]) -> Sequence[int]:
        for node in reversed(self._graph.node):
            if name in node.output and node.op_type == "Constant" and node.attribute:
                return list(node.attribute[0].t.dims)
            if name in node.output and node.op_type in _KEEP_SHAPE and node.input:
                name = node.input[0]
        return next((x.dims for x in self._graph.initializer if x.name == name), shapes.get(name, ()))


def _is_numeric(value: onnx.ValueInfoProto) -> bool:
    kind = value.type.tensor_type.elem_type
    return kind in helper.get_all_tensor_dtypes() and helper.tensor_dtype_to_np_dtype(kind).kind in "biuf"


def _declared(value: onnx.ValueInfoProto) -> list[int | str]:
    """A dimension without a name or a value is named after its place: `x[0]`."""
    return [
        dim.dim_value
        if dim.HasField("dim_value") and dim.dim_value >= 0
        else dim.dim_param or f"{value.name}[{axis}]"
        for axis, dim in enumerate(value.type.tensor_type.shape.dim)
    ]


def _terms(dim: str) -> list[str]:
    """Exporters write such names as `past_length + 1`."""
    return [term.strip() for term in dim.split("+")]


def _mask(rng: np.random.Generator, shape: values.Shape, dtype: np.dtype[np.generic]) -> Array:
    """Each row is ones and then padding, and the first is full."""
    if not shape or not math.prod(shape):
        return np.ones(shape)
    lengths = rng.integers(1, shape[-1], (*shape[:-1], 1), endpoint=True)
    lengths.flat[0] = shape[-1]
    return np.arange(shape[-1]) < lengths
