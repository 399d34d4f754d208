"""Replaces each random draw with a fixed one, so that the model has one right result."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from gpuconform.core.errors import BadInput
from gpuconform.oracle.flat_run import ADDED, graphs_in, nodes_in
from gpuconform_cases.case import Array, stable_seed

# A prime, so that no axis of a tensor sees the draws repeat.
_DRAWS = 4099
_FIRST_OPSET = 10


class _Nodes:
    """Those that take one random node's place."""

    def __init__(self, node: onnx.NodeProto, types: Mapping[str, int]) -> None:
        self.node, self.made = node, list[onnx.NodeProto]()
        self.attributes = {a.name: helper.get_attribute_value(a) for a in node.attribute}
        self.rng = np.random.default_rng(stable_seed(node.name))
        self.input_type = types.get(node.input[0], TensorProto.FLOAT) if node.input else TensorProto.FLOAT

    def add(self, op: str, *inputs: str, output: str = "", **attributes: Any) -> str:
        name = f"{ADDED}{self.node.name}/{len(self.made)}"
        self.made.append(helper.make_node(op, inputs, [output or name], name, **attributes))
        return output or name

    def constant(self, values: object, dtype: type[np.generic] = np.int64) -> str:
        return self.add("Constant", value=numpy_helper.from_array(np.array(values, dtype)))

    def drawn(self, draws: Array, shape: str) -> str:
        """These, repeated to fill an f32 tensor."""
        size = self.add("ReduceProd", self.add("Concat", shape, self.constant([1]), axis=0), keepdims=1)
        repeats = self.add("Add", self.add("Div", size, self.constant([_DRAWS])), self.constant([1]))
        tiled = self.add("Tile", self.constant(draws, np.float32), repeats)
        return self.add("Reshape", self.add("Slice", tiled, self.constant([0]), size), shape)

    def uniform_like(self, name: str) -> str:
        return self.drawn(self.rng.random(_DRAWS), self.add("Shape", name))

    def as_float(self, name: str) -> str:
        return self.add("Cast", name, to=TensorProto.FLOAT)

    def finish(self, name: str, usual_type: int) -> None:
        self.add("Cast", name, output=self.node.output[0], to=self.attributes.get("dtype", usual_type))


def _random(nodes: _Nodes) -> None:
    given = nodes.attributes
    if "Normal" in nodes.node.op_type:
        draws = nodes.rng.normal(given.get("mean", 0.0), abs(given.get("scale", 1.0)), _DRAWS)
    else:
        low, high = given.get("low", 0.0), given.get("high", 1.0)
        draws = low + (high - low) * nodes.rng.random(_DRAWS)
    shape = (
        nodes.add("Shape", nodes.node.input[0])
        if nodes.node.input
        else nodes.constant(given.get("shape", []))
    )
    nodes.finish(nodes.drawn(draws, shape), nodes.input_type)


def _bernoulli(nodes: _Nodes) -> None:
    chance = nodes.node.input[0]
    nodes.finish(nodes.add("Less", nodes.uniform_like(chance), nodes.as_float(chance)), nodes.input_type)


def _multinomial(nodes: _Nodes) -> None:
    """The largest logit after Gumbel noise is a draw from their softmax."""
    rows = nodes.add("Reshape", nodes.as_float(nodes.node.input[0]), nodes.constant([0, 1, -1]))
    logits = nodes.add("Tile", rows, nodes.constant([1, nodes.attributes.get("sample_size", 1), 1]))
    noisy = nodes.add("Add", logits, nodes.drawn(nodes.rng.gumbel(size=_DRAWS), nodes.add("Shape", logits)))
    nodes.finish(nodes.add("ArgMax", noisy, axis=2, keepdims=0), TensorProto.INT32)


def _dropout(nodes: _Nodes) -> None:
    x, ratio, training = nodes.node.input
    rate = nodes.add(
        "Mul", nodes.as_float(ratio or nodes.constant(0.5, np.float32)), nodes.as_float(training)
    )
    mask = "".join(nodes.node.output[1:])
    kept = nodes.add("Not", nodes.add("Less", nodes.uniform_like(x), rate), output=mask)
    gain = nodes.add("Div", nodes.as_float(kept), nodes.add("Sub", nodes.constant(1, np.float32), rate))
    nodes.finish(nodes.add("Mul", nodes.as_float(x), gain), nodes.input_type)


_PINS: dict[str, Callable[[_Nodes], None]] = {
    **dict.fromkeys(("RandomNormal", "RandomNormalLike", "RandomUniform", "RandomUniformLike"), _random),
    "Bernoulli": _bernoulli,
    "Multinomial": _multinomial,
    "Dropout": _dropout,
}


def random_nodes(model: onnx.ModelProto) -> list[onnx.NodeProto]:
    constants = {x.name: x for graph in graphs_in(model.graph) for x in graph.initializer}
    constants |= {
        n.output[0]: a.t for n in nodes_in(model.graph) if n.op_type == "Constant" for a in n.attribute
    }

    def may_train(dropout: onnx.NodeProto) -> bool:
        mode = "".join(dropout.input[2:])
        is_fixed = mode in constants and not constants[mode].external_data
        return bool(numpy_helper.to_array(constants[mode]).any() if is_fixed else mode)

    standard = (node for node in nodes_in(model.graph) if node.domain in ("", "ai.onnx"))
    return [n for n in standard if n.op_type in _PINS and (n.op_type != "Dropout" or may_train(n))]


def pin(model: onnx.ModelProto) -> None:
    """In place. Each node must have a name of its own."""
    if not (names := {node.name for node in random_nodes(model)}):
        return
    if any(not entry.domain and entry.version < _FIRST_OPSET for entry in model.opset_import):
        raise BadInput(
            f"the model draws random numbers, which can be pinned only from opset {_FIRST_OPSET} on"
        )
    types = _types_in(model)
    for graph in list(graphs_in(model.graph)):
        for place in reversed([n for n, node in enumerate(graph.node) if node.name in names]):
            nodes = _Nodes(graph.node.pop(place), types)
            _PINS[nodes.node.op_type](nodes)
            for made in reversed(nodes.made):
                graph.node.insert(place, made)


def _types_in(model: onnx.ModelProto) -> dict[str, int]:
    try:
        graphs = list(graphs_in(onnx.shape_inference.infer_shapes(model).graph))
    except (onnx.shape_inference.InferenceError, ValueError):
        graphs = list(graphs_in(model.graph))
    declared = (value for graph in graphs for value in (*graph.input, *graph.value_info, *graph.output))
    types = {value.name: kind for value in declared if (kind := value.type.tensor_type.elem_type)}
    return types | {x.name: x.data_type for graph in graphs for x in graph.initializer}
