"""Reads back a graph that an optimiser has rewritten."""

import re
from collections.abc import Iterable
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from gpuconform_cases.graph import Node, Value
from gpuconform_cases.graphs.sketch import Sketch
from gpuconform_cases.graphs.tensor import Tensor, label_of


def rewritten(original: Sketch, model: onnx.ModelProto) -> Sketch:
    """The model as a sketch with the original's inputs. Raises KeyError for a type that no id can spell."""
    return _Importer(original).sketch(model.graph)


class _Importer:
    def __init__(self, original: Sketch) -> None:
        self._original = original
        self._names: dict[str, Value] = {"": ""}

    def sketch(self, graph: onnx.GraphProto) -> Sketch:
        tensors = {self._name(value.name): self._input(value) for value in graph.input}
        tensors |= {self._name(tensor.name): self._constant(tensor) for tensor in graph.initializer}
        outputs = self._named(value.name for value in graph.output)
        return Sketch(self._original.opset, tensors, tuple(map(self._node, graph.node)), outputs)

    def _name(self, name: str) -> Value:
        """An id takes only identifiers, and the optimiser's own names are long."""
        is_ours = re.fullmatch(r"[A-Za-z]\w{0,9}", name, re.ASCII) and name not in self._names.values()
        if name not in self._names and is_ours:
            self._names[name] = name
        elif name not in self._names:
            taken = {*self._names.values(), *self._original.tensors, *self._original.computed}
            self._names[name] = next(f"r{n}" for n in range(len(taken) + 1) if f"r{n}" not in taken)
        return self._names[name]

    def _named(self, names: Iterable[str]) -> tuple[Value, ...]:
        return tuple(map(self._name, names))

    def _input(self, value: onnx.ValueInfoProto) -> Tensor:
        kind = value.type.tensor_type
        label = label_of(np.zeros((), helper.tensor_dtype_to_np_dtype(kind.elem_type)))
        declared = Tensor(label, tuple(extent.dim_value for extent in kind.shape.dim))
        return self._original.tensors.get(value.name, declared)

    def _constant(self, tensor: onnx.TensorProto) -> Tensor:
        values, known = numpy_helper.to_array(tensor), self._original.tensors.get(tensor.name)
        is_unchanged = (
            known and known.dtype == label_of(values) and np.array_equal(known.draw(tensor.name), values)
        )
        return known if known and is_unchanged else Tensor.exactly(values)

    def _node(self, node: onnx.NodeProto) -> Node:
        op = ".".join(filter(None, [node.domain, node.op_type]))
        given = sorted(node.attribute, key=lambda attribute: attribute.name)
        attributes = {each.name: self._value(helper.get_attribute_value(each)) for each in given}
        filled = {name: value for name, value in attributes.items() if value != []}
        return Node(op, self._named(node.input), self._named(node.output), filled)

    def _value(self, value: Any) -> Any:
        match value:
            case onnx.GraphProto():
                return self.sketch(value)
            case onnx.TensorProto():
                return Tensor.exactly(numpy_helper.to_array(value))
            case list():
                return list(map(self._value, value))
            case bytes():
                return value.decode()
            case float():
                return float(str(np.float32(value)))
        return value
