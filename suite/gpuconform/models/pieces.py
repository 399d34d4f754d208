"""Some of a model's nodes as a case of their own, whose inputs come from a flat run."""

import copy
import functools
from collections.abc import Callable, Collection, Iterable, Iterator
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

from gpuconform.core.hashing import short_hash
from gpuconform.oracle.flat_run import FlatRun, NodeName, subgraphs
from gpuconform.oracle.tensors import Stored
from gpuconform.store import evidence
from gpuconform_cases.case import Array, Case, Feeds, ModelSource
from gpuconform_cases.folders import as_id, op_label

_SETTING_ELEMENTS = 8
_LARGE_WEIGHT_BYTES = 4 << 20


class Piece(Case):
    draws = 1

    def __init__(self, flat: FlatRun, places: Iterable[int]) -> None:
        self.flat, self.places = flat, list(places)
        self._nodes = [flat.nodes[place] for place in self.places]
        self._written = dict.fromkeys(name for place in self.places for name in flat.written_by(place))
        reads = (name for place in self.places for name in flat.reads[place])
        self._given = {name: flat.like(name) for name in reads if name and name not in self._written}
        self._constants = flat.constants & self._given.keys()
        self.op = self.family = op_label(self._nodes)
        if len(self._nodes) == 1:
            self.id = as_id(f"{flat.name}/{self.places[0]}:{self._nodes[0].name}")
            self.changes = self._parameters(self._nodes[0])
        else:
            self.id = as_id(f"{flat.name}/{self.places[0]}-{self.places[-1]}")

    def _parameters(self, node: onnx.NodeProto) -> dict[str, str]:
        """All that may choose a shader. Weights cannot, but a constant such as an exponent of 2 can."""
        inputs = [self._given[name] for name in node.input if name]
        constants = [_setting(self._given[x]) if x and x in self.flat.constants else None for x in node.input]
        return {a.name: f"[{short_hash(repr(a.SerializeToString()))}]" for a in node.attribute} | {
            "dtype": ",".join(dict.fromkeys(x.dtype.name for x in inputs)),
            "shapes": str([x.shape for x in inputs]),
            "outputs": str([self.flat.like(name).shape if name else None for name in node.output]),
            "constants": str(constants),
        }

    @property
    def node(self) -> NodeName:
        """Its first."""
        return self.flat.node_name(self.places[0])

    @property
    def kind(self) -> str:
        """Nodes that share this differ only in the values that they are given."""
        return repr([self.op, self.changes])

    @property
    def nbytes(self) -> int:
        return sum(self.flat.like(name).nbytes for name in (*self._given, *self._written))

    @functools.cached_property
    def outputs(self) -> tuple[str, ...]:
        """All but those that only its own nodes read."""
        inside, readers = set(self.places), self.flat.readers
        return tuple(
            name
            for name in self._written
            if name in self.flat.outputs or not readers[name] or not inside.issuperset(readers[name])
        )

    def with_weights_fed(self) -> "Piece":
        """For the oracle, which makes several copies of an initializer and none of an input."""
        fed = copy.copy(self)
        weights = ((name, self._given[name]) for name in self._constants)
        fed._constants = frozenset(n for n, x in weights if x.nbytes < _LARGE_WEIGHT_BYTES or not is_plain(x))
        return fed

    def source(self) -> ModelSource:
        """Weights that are too large for a finding's evidence stay in the flat run's files."""
        is_large = sum(self._given[name].nbytes for name in self._constants) > evidence.MAX_BYTES
        return self._saved() if is_large else super().source()

    def _saved(self) -> Path:
        path = self.flat.tensors.folder / f"{short_hash(repr([self.id, sorted(self._constants)]))}.onnx"
        path.write_bytes(self._model(self._external).SerializeToString())
        return path

    def model(self) -> onnx.ModelProto:
        return self._model(self._initializer)

    def _model(self, initializer: Callable[[str], onnx.TensorProto]) -> onnx.ModelProto:
        flat, nodes, taken = self.flat, copy.deepcopy(self._nodes), set()
        # A loop's turns repeat its names, and onnxruntime refuses that.
        for place, node in zip(self.places, nodes, strict=True):
            node.name = f"{node.name}@{place}" if node.name in taken else node.name
            taken.add(node.name)
        outputs = ((name, flat.like(name)) for name in self.outputs)
        graph = helper.make_graph(
            nodes,
            "piece",
            [self._declared(name) for name in self._given if name not in self._constants],
            [helper.make_tensor_value_info(name, _type_of(y), [None] * len(y.shape)) for name, y in outputs],
            [initializer(name) for name in self._given if name in self._constants],
        )
        return helper.make_model(graph, opset_imports=flat.opsets, ir_version=flat.ir_version)

    def _declared(self, name: str) -> onnx.ValueInfoProto:
        return helper.make_tensor_value_info(name, _type_of(self._given[name]), self._given[name].shape)

    def _initializer(self, name: str) -> onnx.TensorProto:
        return numpy_helper.from_array(self.flat.tensors[name], name)

    def _external(self, name: str) -> onnx.TensorProto:
        x = self._given[name]
        if not isinstance(x, Stored) or not is_plain(x):
            return self._initializer(name)
        tensor = onnx.TensorProto(name=name, data_type=_type_of(x), dims=x.shape, data_location="EXTERNAL")
        tensor.external_data.add(key="location", value=x.file.name)
        return tensor

    def feeds(self, draw: int) -> Feeds:
        return {name: self.flat.tensors[name] for name in self._given if name not in self._constants}

    @property
    def elements(self) -> int:
        return sum(x.size for x in self._given.values())

    @property
    def dtypes(self) -> frozenset[str]:
        return frozenset(x.dtype.name for x in self._given.values())

    @property
    def under_test(self) -> frozenset[str]:
        is_one_op = len(self._nodes) == 1 and not subgraphs(self._nodes[0])
        return frozenset([self._nodes[0].op_type] if is_one_op else [])

    def simpler(self) -> Iterator["Piece"]:
        """Without a half, a quarter, an eighth or one of its nodes, at either end."""
        count = len(self.places)
        for cut in dict.fromkeys((count // 2, count // 4, count // 8, 1)):
            if 0 < cut < count:
                yield Piece(self.flat, self.places[:-cut])
                yield Piece(self.flat, self.places[cut:])


class Exposed(Piece):
    """A stretch of a flat run's nodes, with inner tensors as outputs. Its weights stay in their files."""

    def __init__(self, flat: FlatRun, places: range, inner: Collection[str]) -> None:
        super().__init__(flat, places)
        # What later stretches read is shown too.
        self.outputs = tuple(
            name
            for name in self._written
            if name in inner or name in flat.outputs or max(flat.readers[name], default=0) >= places.stop
        )
        self.id = f"{self.id} with {len(self.outputs)} tensors"

    def source(self) -> Path:
        return self._saved()

    def _declared(self, name: str) -> onnx.ValueInfoProto:
        """As in the model, since fixed extents bring other rewrites."""
        return next((x for x in self.flat.inputs if x.name == name), None) or super()._declared(name)


def is_plain(x: Array | Stored) -> bool:
    """Whether it can pass into and out of a runtime, which int4 and strings cannot."""
    return x.dtype.kind in "biuf"


def _type_of(x: Array | Stored) -> int:
    return int(helper.np_dtype_to_tensor_dtype(x.dtype))


def _setting(x: Array | Stored) -> object:
    """Its values, if they look like a setting rather than like weights."""
    if (
        isinstance(x, Stored)
        or x.size > _SETTING_ELEMENTS
        or x.dtype.kind not in "if"
        or x.dtype.itemsize == 1
    ):
        return False
    return bool(np.isin(np.modf(np.abs(x))[0], (0, 0.5)).all()) and x.tolist()
