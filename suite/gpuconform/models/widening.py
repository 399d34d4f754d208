"""Rewrites some of a model's f16 nodes to compute in f32. Its inputs and outputs stay as they are."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from gpuconform.oracle.flat_run import ADDED, FlatRun, graphs_in, subgraphs


@dataclass(frozen=True)
class Halves:
    """The places of a node's inputs and outputs that are f16."""

    inputs: list[int]
    outputs: list[int]


def f16_nodes(flat: FlatRun) -> dict[str, Halves]:
    """By name, in the order in which they run."""

    def places(names: Collection[str]) -> list[int]:
        return [place for place, name in enumerate(names) if name and flat.like(name).dtype == np.float16]

    own = (node for node in flat.nodes if not node.name.startswith(ADDED) and not subgraphs(node))
    each = {node.name: Halves(places(node.input), places(node.output)) for node in own}
    return {name: halves for name, halves in each.items() if halves.inputs or halves.outputs}


def widen(model: onnx.ModelProto, nodes: Mapping[str, Halves]) -> None:
    """In place. Neighbours among `nodes` pass f32 to each other."""
    for number, graph in enumerate(list(graphs_in(model.graph))):
        wide: dict[str, str] = {}
        narrowings, place = [], 0
        for node in list(graph.node):
            if halves := nodes.get(node.name):
                before, after = _widen_node(node, halves, wide, f"f32_{number}" if number else "f32")
                for cast in before:
                    graph.node.insert(place, cast)
                    place += 1
                for cast in after:
                    place += 1
                    graph.node.insert(place, cast)
                narrowings += [cast.name for cast in after]
            place += 1
        _drop_unread(graph, set(narrowings))


def _widen_node(
    node: onnx.NodeProto, halves: Halves, wide: dict[str, str], mark: str
) -> tuple[list[onnx.NodeProto], list[onnx.NodeProto]]:
    """Returns the casts that go before it and after it."""
    before, after = [], []
    for place in halves.inputs:
        if (name := node.input[place]) not in wide:
            wide[name] = f"{name}_{mark}"
            before.append(
                helper.make_node("Cast", [name], [wide[name]], f"{name}_to_{mark}", to=TensorProto.FLOAT)
            )
        node.input[place] = wide[name]
    for place in halves.outputs:
        name = node.output[place]
        node.output[place] = wide[name] = f"{name}_{mark}"
        after.append(
            helper.make_node("Cast", [wide[name]], [name], f"{name}_from_{mark}", to=TensorProto.FLOAT16)
        )
    for attribute in node.attribute:
        if attribute.name in ("to", "dtype", "output_dtype") and attribute.i == TensorProto.FLOAT16:
            attribute.i = TensorProto.FLOAT
        elif attribute.t.data_type == TensorProto.FLOAT16:
            attribute.t.CopyFrom(
                numpy_helper.from_array(numpy_helper.to_array(attribute.t).astype(np.float32))
            )
    return before, after


def _drop_unread(graph: onnx.GraphProto, names: Collection[str]) -> None:
    read = {name for each in graphs_in(graph) for node in each.node for name in node.input}
    read.update(value.name for each in graphs_in(graph) for value in each.output)
    for place, node in reversed(list(enumerate(graph.node))):
        if node.name in names and node.output[0] not in read:
            del graph.node[place]
