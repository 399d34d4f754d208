"""The inspector's side of its worker process."""

import copy
import functools
import math
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

from gpuconform.core.errors import one_line
from gpuconform.core.verdict import Truth
from gpuconform.numerics.gaps import is_visible
from gpuconform.oracle import cpu
from gpuconform.oracle.flat_run import FlatRun, nodes_in, subgraphs
from gpuconform.oracle.nodewise import RunnableNode
from gpuconform.oracle.outline import compacted, is_a_weight
from gpuconform.oracle.tensors import Tensors
from gpuconform.oracle.unfolding import Unfolding
from gpuconform_cases.case import Array, Feeds
from gpuconform_cases.folders import load_with_data, read_model

_CLOSE = {2: 2e-3, 4: 2e-6, 8: 2e-6}
"""By the bytes of a float: so near to the oracle that no bound need be worked out."""


class Inspection:
    def __init__(self, file: Path, use_cpu: bool) -> None:
        self._file, self._use_cpu = file, use_cpu
        self._session: cpu.Session | None = None
        self._apart = functools.lru_cache(maxsize=1)(self._weights_apart)

    @functools.cached_property
    def _without_weights(self) -> onnx.ModelProto:
        model = read_model(self._file)
        graph, inputs = model.graph, {value.name for value in model.graph.input}
        for tensor in filter(is_a_weight, graph.initializer):
            if tensor.name not in inputs:
                graph.input.append(helper.make_tensor_value_info(tensor.name, tensor.data_type, tensor.dims))
            tensor.Clear()
        return compacted(model)

    def inferred_bytes(self, shapes: dict[str, tuple[int, ...]]) -> int:
        """Of all the tensors whose shapes follow from those of the inputs, without computing any."""
        model = compacted(self._without_weights)
        for value in model.graph.input:
            if value.name in shapes:
                kind = value.type.tensor_type.elem_type
                value.CopyFrom(helper.make_tensor_value_info(value.name, kind, shapes[value.name]))
        try:
            graph = onnx.shape_inference.infer_shapes(model, data_prop=True).graph
        except Exception:
            return 0
        varying = set(shapes)
        for node in graph.node:
            if varying.intersection(node.input) or node.op_type not in (
                "DequantizeLinear",
                "Cast",
                "Transpose",
            ):
                varying.update(node.output)
        types = [v.type.tensor_type for v in (*graph.value_info, *graph.output) if v.name in varying]
        return sum(
            math.prod(dim.dim_value for dim in kind.shape.dim)
            * helper.tensor_dtype_to_np_dtype(kind.elem_type).itemsize
            for kind in types
            if kind.elem_type in helper.get_all_tensor_dtypes()
        )

    def on_cpu(self, feeds: Feeds) -> Truth:
        try:
            self._session = self._session or self._exact_session()
            return Truth([np.array(y) for y in self._session.run(None, feeds)], source="cpu")
        except Exception as error:
            return Truth(problem=one_line(error, 600), refused=not cpu.lacks_kernel(error))

    def _exact_session(self) -> cpu.Session:
        """At a higher accuracy level, the CPU provider would round a product's activations to int8."""
        if not any(level.i for level in _accuracy_levels(self._without_weights)):
            return cpu.session(self._file)
        for level in _accuracy_levels(model := read_model(self._file)):
            level.i = 0
        return cpu.session(model.SerializeToString(), self._file.parent)

    def unload(self) -> None:
        self._session = None

    def flat_run(self, name: str, feeds: Feeds, folder: Path) -> FlatRun:
        self.unload()
        return Unfolding(*self._apart(folder), self._use_cpu).flat_run(name, feeds)

    def _weights_apart(self, folder: Path) -> tuple[onnx.ModelProto, Tensors]:
        model, weights = load_with_data(self._file), Tensors(folder)
        for tensor in model.graph.initializer:
            weights[tensor.name] = numpy_helper.to_array(tensor)
            tensor.Clear()
        return compacted(model), weights

    def strays(self, flat: FlatRun, seen: Tensors, level: float) -> list[int]:
        """The nodes whose results, as `seen` on a target, are not close to the oracle's for the same inputs.

        The oracle takes up each tensor that was seen, and computes the others.
        """
        values, strays = Tensors(seen.folder, flat.tensors.entries | seen.entries), []
        for place, (node, reads) in enumerate(zip(flat.nodes, flat.reads, strict=True)):
            inputs = [values[name] if name else None for name in reads]
            results = zip(node.output, self._runnable(node, flat)(inputs), strict=True)
            due = {name: y for name, y in results if y is not None}
            if any(_is_far(seen[name], y, level) for name, y in due.items() if name in seen):
                strays.append(place)
            for name in due.keys() - seen.keys():
                values[name] = due[name]
        return strays

    def in_f32(self, flat: FlatRun) -> Tensors:
        """Its tensors, had none been rounded to f16. A subgraph declares its types, so it keeps them."""
        values = flat.tensors.copy()
        for node, reads in zip(flat.nodes, flat.reads, strict=True):
            inputs = [_as(values[x], flat.like(x).dtype, bool(subgraphs(node))) if x else None for x in reads]
            for name, y in zip(node.output, self._runnable(_without_f16(node), flat)(inputs), strict=True):
                if y is not None:
                    values[name] = y
        return values

    def _runnable(self, node: onnx.NodeProto, flat: FlatRun) -> RunnableNode:
        header = helper.make_model(onnx.GraphProto(), opset_imports=flat.opsets, ir_version=flat.ir_version)
        return RunnableNode(node, header, self._use_cpu)


def _accuracy_levels(model: onnx.ModelProto) -> list[onnx.AttributeProto]:
    return [a for node in nodes_in(model.graph) for a in node.attribute if a.name == "accuracy_level"]


def _as(x: Array, declared: np.dtype[np.generic], keeps_f16: bool) -> Array:
    return x.astype(declared if keeps_f16 else np.float32, copy=False) if declared == np.float16 else x


def _without_f16(node: onnx.NodeProto) -> onnx.NodeProto:
    wide = copy.deepcopy(node)
    for attribute in wide.attribute:
        if attribute.name == "to" and attribute.i == onnx.TensorProto.FLOAT16:
            attribute.i = onnx.TensorProto.FLOAT
    return wide


def _is_far(got: Array, due: Array, level: float) -> bool:
    return is_visible(got, due, max(level, _CLOSE.get(due.dtype.itemsize, 0)))
