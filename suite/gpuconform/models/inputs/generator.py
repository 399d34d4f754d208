"""Generates inputs that are valid for a model."""

import math
import re
import shlex
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import onnx
from onnx import helper

from gpuconform.core.errors import BadInput
from gpuconform.models.decoder import recognise
from gpuconform.oracle.flat_run import graphs_in, nodes_in
from gpuconform_cases import values
from gpuconform_cases.case import Array, Feeds, stable_seed
from gpuconform_cases.folders import declared_extent, free_inputs

MAX_INPUT_ELEMENTS = 1 << 26

# Inputs that are larger come in a batch of one, to save time.
_LARGE_ELEMENTS = 1 << 17
_BATCH = re.compile(r"batch|^[nb]$|\[0\]$", re.IGNORECASE)
# By a dimension's name: its extent in shapes A to D. C passes the tiles of attention kernels.
_EXTENTS = {
    _BATCH.pattern: (2, 1, 1, 1),
    "channel": (3, 3, 3, 3),
    "height|width": (64, 32, 64, 16),
    "": (16, 7, 70, 4),
}
_SHAPES, _SMALL_SHAPES = (0, 1, 0, 2), (1, 3, 1, 3)
# New tokens and cached ones: a prompt, a step, a prompt after a cache, and then longer ones.
_DECODER_LENGTHS = ((70, 0), (1, 70), (33, 37), (130, 0), (1, 257))
_RESHAPES = {"Identity", "Cast", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Expand", "Tile"}
_KEEP_VALUES = _RESHAPES | {"Slice", "Split", "Transpose", "Concat", "Gather"}
_KEEP_SHAPE = {"Identity", "Cast", "DequantizeLinear"}
# For each op, the input that holds the table which each input of indices reads.
_TABLES = {
    **{op: {1: 0} for op in ("Gather", "GatherElements", "GatherBlockQuantized")},
    "EmbedLayerNormalization": {0: 2, 1: 4, 8: 3},
}
_SETTINGS = 4
_NEED_POSITIVE = {"Log", "Sqrt", "Reciprocal"}
_FACTOR = re.compile(r"speed|scale|temperature|sigma", re.IGNORECASE)
_LENGTH = re.compile(r"(^|_)(len|lens|length|lengths)$", re.IGNORECASE)
_SAMPLE_RATE = re.compile(r"^sr$|sampl\w*_rate", re.IGNORECASE)

Shapes = Mapping[str, values.Shape]


@dataclass(frozen=True)
class Recipe:
    """What can be varied until a model takes its inputs, and stays finite on them."""

    keeps_shape: bool = False
    """Every set has the first one's shapes."""
    is_small: bool = False
    extent: int | None = None
    """Of every free axis but the batch, which is then 1."""
    floats: tuple[float, float] = (-1, 1)


class Generator:
    def __init__(self, model: onnx.ModelProto, dims: Mapping[str, int], seed: int) -> None:
        self._inputs, self._dims, self._seed = free_inputs(model), dims, seed
        self._graph, self._decoder = model.graph, recognise(model)
        self._nodes = list(nodes_in(model.graph))
        self._readers = defaultdict(list)
        for node in self._nodes:
            for place, name in enumerate(node.input):
                self._readers[name].append((node, place))
        for value in self._inputs:
            if not value.type.tensor_type.HasField("shape") or not _is_numeric(value):
                raise BadInput(f"input {value.name!r} is not a numeric tensor of known rank; use --inputs")
        sums = {dim for value in self._inputs for dim in _declared(value) if isinstance(dim, str)}
        self._symbols = sorted({term for text in sums for term in _terms(text) if not term.isdecimal()})
        if unknown := sorted(dims.keys() - self._symbols):
            raise BadInput(
                f"the model has no dimension {unknown[0]!r}; its symbolic ones are {self._symbols}"
            )

    @property
    def usual_count(self) -> int:
        attends = any(node.op_type.endswith("Attention") for node in self._nodes)
        return 4 if attends and self._symbols and not self._decoder else 3

    def feeds(self, number: int, recipe: Recipe) -> Feeds:
        shapes = self._shapes(0 if recipe.keeps_shape else number, recipe)
        if (elements := sum(map(math.prod, shapes.values()))) > MAX_INPUT_ELEMENTS:
            raise BadInput(
                f"the inputs would hold {elements:,} elements; the limit is {MAX_INPUT_ELEMENTS:,}: "
                f"{self.how_to_shrink(shapes)}"
            )
        rng = np.random.default_rng(stable_seed(self._seed, number))
        feeds = {value.name: self._draw(value, shapes, recipe, rng) for value in self._inputs}
        return self._decoder.consistent(feeds) if self._decoder else feeds

    def how_to_shrink(self, shapes: Shapes) -> str:
        free = [
            (extent, value.name, dim)
            for value in self._inputs
            for dim, extent in zip(_declared(value), shapes[value.name], strict=True)
            if dim in self._symbols
        ]
        if not free:
            return "its inputs have fixed shapes, so export it with smaller ones"
        extent, name, dim = max(free)
        return f"shrink input {name!r} with --dim {shlex.quote(f'{dim}={extent // 2}')}"

    def _shapes(self, number: int, recipe: Recipe) -> Shapes:
        declared = {value.name: _declared(value) for value in self._inputs}
        extents = {name: _usual_extent(name, number, recipe) for name in self._symbols}
        for name, dims in declared.items():
            if channels := self._channels(name):
                extents |= dict.fromkeys(extents.keys() & dims[1:2], channels)
        elements = sum(math.prod(_extent(dim, extents) for dim in dims) for dims in declared.values())
        if self._decoder or elements > _LARGE_ELEMENTS:
            extents |= {dim: 1 for dim in extents if _BATCH.search(dim)}
        if decoder := self._decoder:
            new, cached = _DECODER_LENGTHS[number % len(_DECODER_LENGTHS)]
            # Attention kernels take new tokens after a cache only in a batch of one.
            lengths = [(declared[decoder.tokens][0], 1), (declared[decoder.tokens][1], new)]
            lengths += [(declared[past][axis], cached) for past, axis in decoder.length_axes.items()]
            extents |= {dim: extent for dim, extent in reversed(lengths) if isinstance(dim, str)}
        extents |= self._dims
        shapes = {name: tuple(_extent(dim, extents) for dim in dims) for name, dims in declared.items()}
        return decoder.fitted(shapes, declared) if decoder else shapes

    def _channels(self, name: str) -> int | None:
        """What a convolution that reads this input takes."""
        for node, place in self._readers[name]:
            if (
                node.op_type == "Conv"
                and place == 0
                and len(filters := self._shape_of(node.input[1], {})) > 1
            ):
                return filters[1] * next((a.i for a in node.attribute if a.name == "group"), 1)
        return None

    def _draw(
        self, value: onnx.ValueInfoProto, shapes: Shapes, recipe: Recipe, rng: np.random.Generator
    ) -> Array:
        dtype = helper.tensor_dtype_to_np_dtype(value.type.tensor_type.elem_type)
        sampler = self._sampler(value.name, dtype, shapes, recipe)
        return np.asarray(sampler(rng, shapes[value.name], dtype)).astype(dtype, order="C")

    def _sampler(
        self, name: str, dtype: np.dtype[np.generic], shapes: Shapes, recipe: Recipe
    ) -> values.Sampler:
        uses = list(self._uses(name))
        if tables := [rows for node, place in uses if (rows := self._rows(node, place, shapes))]:
            return values.uniform(0, min(tables) - 1) if dtype.kind in "iu" else values.fixed(0)
        if "mask" in name.lower():
            return _mask
        if dtype.kind == "f":
            if _FACTOR.search(name) and math.prod(shapes[name]) <= _SETTINGS:
                return values.uniform(0.8, 1.2)
            is_positive = recipe.floats[0] < 0 and any(node.op_type in _NEED_POSITIVE for node, _ in uses)
            return values.uniform(0.1, 1) if is_positive else values.uniform(*recipe.floats)
        if dtype.itemsize == 1:
            return values.uniform(-128, 255)
        if _SAMPLE_RATE.search(name):
            return values.fixed(16_000)
        lengths = [shape[1] for shape in shapes.values() if len(shape) > 1]
        # Other wide integers are mostly counts or positions, for which 1 is safe.
        return values.fixed(min(lengths)) if lengths and _LENGTH.search(name) else values.uniform(1, 2)

    def _uses(self, name: str) -> Iterator[tuple[onnx.NodeProto, int]]:
        """The nodes that read an input's values, however rearranged, and in which place."""
        waiting, seen = [name], {name, ""}
        while waiting:
            for node, place in self._readers[waiting.pop()]:
                yield node, place
                if node.op_type in _KEEP_VALUES and (place == 0 or node.op_type == "Concat"):
                    waiting += [output for output in node.output if output not in seen]
                    seen.update(node.output)

    def _rows(self, node: onnx.NodeProto, place: int, shapes: Shapes) -> int | None:
        """How many entries the table has, if this input of the node indexes one."""
        table = _TABLES.get(node.op_type, {}).get(place)
        if table is None or table >= len(node.input):
            return None
        axis = next((a.i for a in node.attribute if a.name in ("axis", "gather_axis")), 0)
        shape = self._shape_of(node.input[table], shapes)
        # Only the first entry is sure to be there in a table of unknown size.
        return shape[axis] if -len(shape) <= axis < len(shape) else 1

    def _shape_of(self, name: str, shapes: Shapes) -> Sequence[int]:
        for node in reversed(self._nodes):
            if name in node.output and node.op_type == "Constant" and node.attribute:
                return list(node.attribute[0].t.dims)
            if name in node.output and node.op_type in _KEEP_SHAPE and node.input:
                name = node.input[0]
        weights = (x for graph in graphs_in(self._graph) for x in graph.initializer)
        return next((x.dims for x in weights if x.name == name), shapes.get(name, ()))


def varied(feeds: Feeds) -> Iterator[Feeds]:
    """Other values of the same shapes, and in about the same range. The model may refuse some."""
    floats = {name: x for name, x in feeds.items() if x.dtype.kind == "f"}
    shrunk = {name: x * 0.75 if x.any() else x + 0.5 for name, x in floats.items()}
    others = {name: x for name, x in feeds.items() if x.dtype.kind in "biu"}
    rolled = {name: np.roll(x, 1) for name, x in others.items()}
    halved = {name: x // 2 if x.any() else x + 1 for name, x in others.items()}
    for changes in (shrunk | rolled, shrunk, halved, {name: np.roll(x, 1) for name, x in floats.items()}):
        yield feeds | {name: np.asarray(x, feeds[name].dtype) for name, x in changes.items()}


def _is_numeric(value: onnx.ValueInfoProto) -> bool:
    kind = value.type.tensor_type.elem_type
    return kind in helper.get_all_tensor_dtypes() and helper.tensor_dtype_to_np_dtype(kind).kind in "biuf"


def _declared(value: onnx.ValueInfoProto) -> list[int | str]:
    """A dimension without a name or a value is named after its place: `x[0]`."""
    extents = map(declared_extent, value.type.tensor_type.shape.dim)
    return [f"{value.name}[{axis}]" if extent == -1 else extent for axis, extent in enumerate(extents)]


def _usual_extent(name: str, number: int, recipe: Recipe) -> int:
    if recipe.extent and "channel" not in name.lower():
        return 1 if _BATCH.search(name) else recipe.extent
    each = next(each for pattern, each in _EXTENTS.items() if re.search(pattern, name, re.IGNORECASE))
    order = _SMALL_SHAPES if recipe.is_small else _SHAPES
    return each[order[number % len(order)]]


def _extent(dim: int | str, extents: Mapping[str, int]) -> int:
    if isinstance(dim, int):
        return dim
    return sum(int(term) if term.isdecimal() else extents[term] for term in _terms(dim))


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
