"""One run of a model by the oracle: the nodes that ran, and every tensor."""

import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import onnx

from gpuconform.core.errors import one_line
from gpuconform.oracle.tensors import Stored, Tensors
from gpuconform_cases.case import Array

MAX_TENSOR_BYTES = 4 << 30
"""For all that one run of a model computes."""
ADDED = "gpuconform/"
"""Begins the name of each node that is not the user's."""


class NodeName(NamedTuple):
    op: str
    name: str

    def __str__(self) -> str:
        return one_line(f"{self.op} {self.name!r}", 200)


@dataclass(frozen=True)
class FlatRun:
    """A flat graph. It has the branches taken, each loop and its first turns, and no node of constants."""

    name: str
    nodes: list[onnx.NodeProto]
    reads: list[list[str]]
    """For each node: its inputs, then what its subgraphs take from outside."""
    tensors: Tensors
    constants: frozenset[str]
    conditions: frozenset[str]
    """The tensors that chose a branch."""
    inputs: list[onnx.ValueInfoProto]
    outputs: list[str]
    opsets: list[onnx.OperatorSetIdProto]
    ir_version: int

    def like(self, name: str) -> Array | Stored:
        """For its shape and type."""
        return self.tensors.entries[name]

    def discard(self) -> None:
        """Deletes the files of what its nodes computed. The weights' files serve other flat runs too."""
        for tensor in map(self.like, self.writers):
            if isinstance(tensor, Stored):
                tensor.file.unlink()

    def node_name(self, place: int) -> NodeName:
        return NodeName(self.nodes[place].op_type, self.nodes[place].name)

    def written_by(self, place: int) -> list[str]:
        return [name for name in self.nodes[place].output if name]

    @functools.cached_property
    def writers(self) -> dict[str, int]:
        return {name: place for place in range(len(self.nodes)) for name in self.written_by(place)}

    @functools.cached_property
    def readers(self) -> dict[str, list[int]]:
        readers: dict[str, list[int]] = {name: [] for name in self.tensors}
        for place, names in enumerate(self.reads):
            for name in filter(None, names):
                readers[name].append(place)
        return readers

    def leading_to(self, place: int, through: Callable[[str], bool] = bool) -> list[int]:
        """A node, and all that it depends on `through` such tensors, in order."""
        found, waiting = {place}, [place]
        while waiting:
            names = (name for name in self.reads[waiting.pop()] if name in self.writers and through(name))
            waiting += (fresh := {self.writers[name] for name in names} - found)
            found |= fresh
        return sorted(found)


def subgraphs(node: onnx.NodeProto) -> list[onnx.GraphProto]:
    return [attribute.g for attribute in node.attribute if attribute.HasField("g")]


def graphs_in(graph: onnx.GraphProto) -> Iterator[onnx.GraphProto]:
    """Itself, and those in its nodes at any depth."""
    yield graph
    for node in graph.node:
        for inner in subgraphs(node):
            yield from graphs_in(inner)


def nodes_in(graph: onnx.GraphProto) -> Iterator[onnx.NodeProto]:
    return (node for each in graphs_in(graph) for node in each.node)
