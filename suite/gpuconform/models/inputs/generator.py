"""Generates inputs that are valid for a model."""

import math
import re
import shlex
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

import numpy as np
import onnx
from onnx import helper

from gpuconform.core.errors import BadInput
from gpuconform.models import roles
from gpuconform.models.configs import Config
from gpuconform.models.decoder import recognise
from gpuconform.models.inputs.extents import Structure, configured
from gpuconform_cases import values
from gpuconform_cases.case import Array, Feeds, stable_seed
from gpuconform_cases.folders import free_inputs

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
# For each op, the input that holds the table which each input of indices reads.
_TABLES = {
    **{op: {1: 0} for op in ("Gather", "GatherElements", "GatherBlockQuantized")},
    "EmbedLayerNormalization": {0: 2, 1: 4, 8: 3},
}
_SETTINGS = 4
_NEED_POSITIVE = {"Log", "Sqrt", "Reciprocal"}
_FACTOR = re.compile(r"speed|scale|temperature|sigma", re.IGNORECASE)
_LENGTH = re.compile(r"(^|_)(len|lens|length|lengths)$", re.IGNORECASE)
_ENCODER_LENGTH = re.compile(r"encoder.*len", re.IGNORECASE)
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
    given: Mapping[str, Array] = field(default_factory=dict)
    """Real values of some inputs, such as an image. The others are made to fit them."""


class Generator:
    def __init__(
        self, model: onnx.ModelProto, dims: Mapping[str, int], seed: int, config: Config | None = None
    ) -> None:
        self._inputs, self._dims, self._seed = free_inputs(model), dims, seed
        self._declared, self._symbols = roles.declared_shapes(model), roles.symbols(model)
        self._structure, self._decoder = Structure(model.graph), recognise(model)
        for value in self._inputs:
            if not value.type.tensor_type.HasField("shape") or not _is_numeric(value):
                raise BadInput(
                    f"input {value.name!r} holds strings, or declares no type or rank; give it with --inputs"
                )
        self._configured = configured(self._symbols, config or {})
        self._needed = {
            str(shape[axis]): extent
            for name, shape in self._declared.items()
            for axis, extent in self._structure.needed(name).items()
            if -len(shape) <= axis < len(shape) and shape[axis] in self._symbols
        }

    @property
    def usual_count(self) -> int:
        attends = any(node.op_type.endswith("Attention") for node in self._structure.nodes)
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
        if not (free := self._free(shapes)):
            return "its inputs have fixed shapes, so export it with smaller ones"
        extent, name, dim = max(free)
        return f"shrink input {name!r} with --dim {shlex.quote(f'{dim}={extent // 2}')}"

    def guesses(self, shapes: Shapes) -> list[str]:
        """`NAME=N` for each extent that neither the user, nor a node, nor a configuration file gave."""
        known = self._dims.keys() | self._needed.keys() | self._configured.keys()
        return list(dict.fromkeys(f"{dim}={n}" for n, _, dim in self._free(shapes) if dim not in known))

    def _free(self, shapes: Shapes) -> list[tuple[int, str, str]]:
        return [
            (extent, name, str(dim))
            for name, dims in self._declared.items()
            for dim, extent in zip(dims, shapes[name], strict=True)
            if dim in self._symbols
        ]

    def _shapes(self, number: int, recipe: Recipe) -> Shapes:
        declared = self._declared
        extents = {name: _usual_extent(name, number, recipe) for name in self._symbols}
        extents |= ({} if recipe.extent else self._configured) | self._needed
        elements = sum(math.prod(_extent(dim, extents) for dim in dims) for dims in declared.values())
        if self._decoder or recipe.given or elements > _LARGE_ELEMENTS:
            extents |= {dim: 1 for dim in extents if _BATCH.search(dim)}
        if decoder := self._decoder:
            new, cached = _DECODER_LENGTHS[number % len(_DECODER_LENGTHS)]
            # Attention kernels take new tokens after a cache only in a batch of one.
            lengths = [(declared[decoder.tokens][0], 1), (declared[decoder.tokens][1], new)]
            lengths += [(declared[past][axis], cached) for past, axis in decoder.length_axes.items()]
            extents |= {dim: extent for dim, extent in reversed(lengths) if isinstance(dim, str)}
        extents |= self._dims
        if (states := recipe.given.get(roles.ENCODER_STATES)) is not None:
            extents |= {dim: states.shape[1] for dim in extents if _ENCODER_LENGTH.search(dim)}
        for name, x in recipe.given.items():
            extents |= {str(dim): extent for dim, extent in zip(declared[name], x.shape, strict=False)}
        shapes = {name: tuple(_extent(dim, extents) for dim in dims) for name, dims in declared.items()}
        shapes |= {name: x.shape for name, x in recipe.given.items()}
        return decoder.fitted(shapes, declared) if decoder else shapes

    def _draw(
        self, value: onnx.ValueInfoProto, shapes: Shapes, recipe: Recipe, rng: np.random.Generator
    ) -> Array:
        dtype = helper.tensor_dtype_to_np_dtype(value.type.tensor_type.elem_type)
        if value.name in recipe.given:
            return recipe.given[value.name].astype(dtype, order="C")
        if recipe.given and "type" in value.name:
            # One text is all of the first segment.
            return np.zeros(shapes[value.name], dtype)
        sampler = self._sampler(value.name, dtype, shapes, recipe)
        return np.asarray(sampler(rng, shapes[value.name], dtype)).astype(dtype, order="C")

    def _sampler(
        self, name: str, dtype: np.dtype[np.generic], shapes: Shapes, recipe: Recipe
    ) -> values.Sampler:
        uses = list(self._structure.uses(name, _KEEP_VALUES))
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

    def _rows(self, node: onnx.NodeProto, place: int, shapes: Shapes) -> int | None:
        """How many entries the table has, if this input of the node indexes one."""
        table = _TABLES.get(node.op_type, {}).get(place)
        if table is None or table >= len(node.input):
            return None
        axis = next((a.i for a in node.attribute if a.name in ("axis", "gather_axis")), 0)
        shape = self._structure.shape_of(node.input[table], shapes)
        # Only the first entry is sure to be there in a table of unknown size.
        return shape[axis] if -len(shape) <= axis < len(shape) else 1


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


def _usual_extent(name: str, number: int, recipe: Recipe) -> int:
    if recipe.extent and "channel" not in name.lower():
        return 1 if _BATCH.search(name) else recipe.extent
    each = next(each for pattern, each in _EXTENTS.items() if re.search(pattern, name, re.IGNORECASE))
    order = _SMALL_SHAPES if recipe.is_small else _SHAPES
    return each[order[number % len(order)]]


def _extent(dim: int | str, extents: Mapping[str, int]) -> int:
    if isinstance(dim, int):
        return dim
    return sum(int(term) if term.isdecimal() else extents[term] for term in roles.terms(dim))


def _mask(rng: np.random.Generator, shape: values.Shape, dtype: np.dtype[np.generic]) -> Array:
    """Each row is ones and then padding, and the first is full."""
    if not shape or not math.prod(shape):
        return np.ones(shape)
    lengths = rng.integers(1, shape[-1], (*shape[:-1], 1), endpoint=True)
    lengths.flat[0] = shape[-1]
    return np.arange(shape[-1]) < lengths
