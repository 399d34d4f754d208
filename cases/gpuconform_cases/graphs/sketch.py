"""A small graph as plain data."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import onnx
from onnx import helper

from gpuconform_cases.case import Feeds
from gpuconform_cases.graph import Graph, Node, Value
from gpuconform_cases.graphs.tensor import Tensor
from gpuconform_cases.values import DTYPES


@dataclass(frozen=True)
class Sketch:
    """An attribute of a node may be a `Tensor`, or a `Sketch` that reads the values around it."""

    opset: int
    tensors: Mapping[Value, Tensor]
    nodes: tuple[Node, ...]
    outputs: tuple[Value, ...]

    @property
    def inputs(self) -> dict[Value, Tensor]:
        return {name: tensor for name, tensor in self.tensors.items() if not tensor.is_constant}

    @property
    def computed(self) -> list[Value]:
        return [name for node in self.nodes for name in node.outputs if name]

    def every_node(self) -> Iterator[Node]:
        for node in self.nodes:
            yield node
            for body in bodies_of(node).values():
                yield from body.every_node()

    @property
    def op_types(self) -> list[str]:
        return [node.op.rpartition(".")[2] for node in self.every_node()]

    def feeds(self, draw: int = 0) -> Feeds:
        return {name: tensor.draw(name, draw) for name, tensor in self.inputs.items()}

    def model(self) -> onnx.ModelProto:
        constants = {name: tensor.draw(name) for name, tensor in self.tensors.items() if tensor.is_constant}
        written = Graph("graph", self.opset, constants=constants, steps=list(map(_concrete, self.nodes)))
        model = written.model(self.outputs, {})
        model.graph.input.extend(_declared(name, tensor) for name, tensor in self.inputs.items())
        imported = {entry.domain for entry in model.opset_import}
        of_bodies = {node.op.rpartition(".")[0] for node in self.every_node()} - imported
        model.opset_import.extend(helper.make_opsetid(domain, 1) for domain in sorted(of_bodies))
        return model

    def pruned(self) -> "Sketch":
        """Without what no output depends on."""
        needed, nodes = set(self.outputs), []
        for node in reversed(self.nodes):
            if needed.intersection(filter(None, node.outputs)):
                needed.update(reads(node))
                nodes.append(node)
        tensors = {name: tensor for name, tensor in self.tensors.items() if name in needed}
        return replace(self, tensors=tensors, nodes=tuple(reversed(nodes)))


def bodies_of(node: Node) -> dict[str, Sketch]:
    return {key: value for key, value in node.attributes.items() if isinstance(value, Sketch)}


def reads(node: Node) -> list[Value]:
    """Its inputs, and all that its bodies read."""
    inner = (name for body in bodies_of(node).values() for step in body.nodes for name in reads(step))
    return list(filter(None, [*node.inputs, *inner]))


def _concrete(node: Node) -> Node:
    tensors = {key: value.draw(key) for key, value in node.attributes.items() if isinstance(value, Tensor)}
    graphs = {key: body.model().graph for key, body in bodies_of(node).items()}
    return replace(node, attributes=node.attributes | tensors | graphs)


def _declared(name: Value, tensor: Tensor) -> onnx.ValueInfoProto:
    extents = [extent if extent >= 0 else f"n{-extent}" for extent in tensor.extents]
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(DTYPES[tensor.dtype]), extents)
