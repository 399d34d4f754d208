"""Rewrites some of a model's f16 nodes to compute in f32. Its inputs and outputs stay as they are."""

from collections.abc import Collection, Mapping, MutableSequence
from dataclasses import dataclass

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from gpuconform.oracle.flat_run import ADDED, FlatRun, graphs_in, subgraphs
from gpuconform_cases.sorting import reads, sort_nodes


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
        mark, read, written = f"f32_{number}" if number else "f32", list[str](), list[str]()
        for node in graph.node:
            if halves := nodes.get(node.name):
                read += _renamed(node.input, halves.inputs, mark)
                written += _renamed(node.output, halves.outputs, mark)
                _widen_attributes(node)
        needed = {x for node in graph.node for x in reads(node)} | {y.name for y in graph.output}
        graph.node.extend(
            helper.make_node("Cast", [x], [f"{x}_{mark}"], f"{x}_to_{mark}", to=TensorProto.FLOAT)
            for x in dict.fromkeys(read)
            if x not in written
        )
        graph.node.extend(
            helper.make_node("Cast", [f"{y}_{mark}"], [y], f"{y}_from_{mark}", to=TensorProto.FLOAT16)
            for y in written
            if y in needed
        )
    sort_nodes(model.graph)


def _renamed(names: MutableSequence[str], places: list[int], mark: str) -> list[str]:
    """Marks the names in these places, and returns them as they were."""
    before = [names[place] for place in places]
    for place in places:
        names[place] += f"_{mark}"
    return before


def _widen_attributes(node: onnx.NodeProto) -> None:
    for attribute in node.attribute:
        if attribute.name in ("to", "dtype", "output_dtype") and attribute.i == TensorProto.FLOAT16:
            attribute.i = TensorProto.FLOAT
        elif attribute.t.data_type == TensorProto.FLOAT16:
            attribute.t.CopyFrom(
                numpy_helper.from_array(numpy_helper.to_array(attribute.t).astype(np.float32))
            )
