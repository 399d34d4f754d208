"""A model loaded on a context."""

import functools
import os
from collections.abc import Hashable, Mapping
from pathlib import Path
from typing import Literal

import numpy as np
import onnx

from gpuconform_ref import dtypes, features
from gpuconform_ref.carried import Carried
from gpuconform_ref.dtypes import Array
from gpuconform_ref.errors import InvalidModel, Unsupported
from gpuconform_ref.executor import Graph, Shared
from gpuconform_ref.functions import local_functions
from gpuconform_ref.plan import Plan, record
from gpuconform_ref.runtime.context import Context
from gpuconform_ref.tensor import Tensor, download
from gpuconform_ref.weights import load_tensor

ModelSource = onnx.ModelProto | bytes | str | os.PathLike[str]

_Known = Plan | Literal["seen", "unplannable"]
_PLANS_REMEMBERED = 4
_MOST_STEERING_ELEMENTS = 16


class Model:
    def __init__(
        self,
        source: ModelSource,
        context: Context,
        *,
        enable_features: features.Names = None,
        disable_features: features.Names = None,
    ) -> None:
        """Give a path if the model has external data."""
        proto, path = _read(source)
        request = features.for_model(
            features.parse_request(enable_features, disable_features), context.request
        )
        self.context = context
        self.features = features.resolve(request, context.device.features)
        self._types = {value.name: _tensor_type(value) for value in proto.graph.input}
        opsets = {"" if e.domain == "ai.onnx" else e.domain: e.version for e in proto.opset_import}
        shared = Shared(functools.partial(load_tensor, model_path=path), local_functions(proto))
        with context.activate(self.features):
            self._graph = Graph(proto.graph, opsets, shared)
        self.inputs = [name for name in self._graph.inputs if name not in self._graph.constants]
        self.outputs = self._graph.outputs
        self._history: dict[Hashable, _Known] = {}
        self._steering: set[str] = set()
        self._carried = Carried(self._graph, {})

    def carry(self, inputs_by_output: Mapping[str, str]) -> None:
        """Keep these outputs on the device as the next run's inputs, and leave them out of `outputs`."""
        if inputs_by_output != self._carried.inputs_by_output:
            self._carried = Carried(self._graph, inputs_by_output)
            self.outputs = [name for name in self._graph.outputs if name not in inputs_by_output]
            self._history.clear()

    def carried(self) -> dict[str, Array]:
        """The values of the carried outputs, by name."""
        with self.context.activate(self.features):
            return self._carried.download()

    def run(self, feeds: Mapping[str, Array]) -> list[Array]:
        carried = self._carried
        if missing := [name for name in self.inputs if name not in feeds and name not in carried.tensors]:
            raise InvalidModel(f"input {missing[0]!r} is missing")
        fed = {name: np.asarray(values) for name, values in feeds.items()}
        for name, values in fed.items():
            self._check(name, values)
        with self.context.activate(self.features):
            if carried.start_from(fed):
                self._history.clear()
            fed = {name: values for name, values in fed.items() if name not in carried.tensors}
            # Only inputs that come a second time are recorded, so a single run pays nothing.
            key = self._key(fed)
            known = self._history.pop(key, None)
            if isinstance(known, Plan) and (replayed := known.run(fed)) is not None:
                self._remember(key, known)
                return replayed
            tensors = {name: Tensor.of(values) for name, values in fed.items()} | carried.tensors
            if known == "seen":
                outputs, plan = record(carried.run, tensors, {name for name in fed if _may_steer(fed[name])})
                self._steering.update(plan.steering if plan else ())
                self._remember(self._key(fed), plan or "unplannable")
            else:
                outputs = carried.run(tensors)
                self._remember(key, "unplannable" if known == "unplannable" else "seen")
            return download(outputs)

    def plan_for(self, feeds: Mapping[str, Array]) -> Plan | None:
        """The plan that the next run on these inputs would replay."""
        known = self._history.get(self._key(feeds))
        return known if isinstance(known, Plan) else None

    def _key(self, feeds: Mapping[str, Array]) -> Hashable:
        """The inputs' shapes, and the values of those that have steered a run."""
        return frozenset(
            (name, np.shape(values), name in self._steering and np.asarray(values).tobytes())
            for name, values in feeds.items()
            if name not in self._carried.tensors
        )

    def _remember(self, key: Hashable, known: _Known) -> None:
        self._history[key] = known
        if len(self._history) > _PLANS_REMEMBERED:
            del self._history[next(iter(self._history))]

    def _check(self, name: str, values: Array) -> None:
        """A replay pays for this too, so a message is only written when it is needed."""
        if name not in self._types:
            raise InvalidModel(f"the model has no input {name!r}")
        dtype, shape = self._types[name]
        if values.dtype != dtype.numpy:
            raise InvalidModel(f"input {name!r} is {values.dtype}, not {dtype.numpy}")
        if shape is None:
            return
        if len(shape) != values.ndim or any(
            n not in (None, m) for n, m in zip(shape, values.shape, strict=True)
        ):
            raise InvalidModel(f"input {name!r} has shape {list(values.shape)}, not {shape}")


def _may_steer(values: Array) -> bool:
    """Shapes, lengths and scales often come again with the same values. Larger inputs are data."""
    return values.size <= _MOST_STEERING_ELEMENTS


def _read(source: ModelSource) -> tuple[onnx.ModelProto, Path | None]:
    if isinstance(source, onnx.ModelProto):
        return source, None
    if isinstance(source, bytes):
        return onnx.load_model_from_string(source), None
    return onnx.load(source, load_external_data=False), Path(source)


def _tensor_type(value: onnx.ValueInfoProto) -> tuple[dtypes.DType, list[int | None] | None]:
    if not value.type.HasField("tensor_type"):
        raise Unsupported(f"input {value.name!r} is not a tensor")
    declared = value.type.tensor_type
    shape = [
        dim.dim_value if dim.HasField("dim_value") and dim.dim_value >= 0 else None
        for dim in declared.shape.dim
    ]
    return dtypes.from_onnx(declared.elem_type), shape if declared.HasField("shape") else None
