"""A graph as a case."""

import functools

import onnx

from gpuconform_cases.case import Case, Feeds, ModelSource
from gpuconform_cases.errors import BadCase
from gpuconform_cases.graphs import notation
from gpuconform_cases.graphs.sketch import Sketch
from gpuconform_cases.values import DTYPES

GRAPH = "Graph"
"""In place of an op."""


class GraphCase(Case):
    op = family = GRAPH

    def __init__(self, sketch: Sketch) -> None:
        self.sketch, self.outputs = sketch, sketch.outputs
        self.id = f"{GRAPH}/{sketch.opset}:{notation.spelt(sketch)}"

    @staticmethod
    def parse(opset: str, text: str) -> "GraphCase":
        """From the parts of its id."""
        try:
            case = GraphCase(notation.parsed(text, int(opset)))
            _check_names(case.sketch)
            case.source(), case.feeds(0)
        except (SyntaxError, ValueError, TypeError, OverflowError, RecursionError) as error:
            raise BadCase(f"not the id of a graph, as in {GRAPH}/21:...;out(y): {error}") from None
        return case

    def model(self) -> onnx.ModelProto:
        return onnx.load_model_from_string(self._serialized)

    def source(self) -> ModelSource:
        return self._serialized

    @functools.cached_property
    def _serialized(self) -> bytes:
        return bytes(self.sketch.model().SerializeToString())

    def feeds(self, draw: int) -> Feeds:
        return self.sketch.feeds(draw)

    @property
    def elements(self) -> int:
        return sum(tensor.size for tensor in self.sketch.tensors.values())

    @property
    def dtypes(self) -> frozenset[str]:
        return frozenset(DTYPES[tensor.dtype].name for tensor in self.sketch.inputs.values())

    @property
    def under_test(self) -> frozenset[str]:
        """The optimiser may replace any node, so it is enough that one runs on WebGPU."""
        return frozenset()


def _check_names(sketch: Sketch) -> None:
    defined = {*sketch.tensors, *(name for node in sketch.every_node() for name in node.outputs)}
    read = [*(name for node in sketch.nodes for name in node.inputs if name), *sketch.outputs]
    if unknown := [name for name in read if name not in defined]:
        raise ValueError(f"nothing is named {unknown[0]!r}")
    if not all(any(node.outputs) for node in sketch.every_node()):
        raise ValueError("a node needs an output")
