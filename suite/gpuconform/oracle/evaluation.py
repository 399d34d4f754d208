"""Plain runs on the CPU, without bounds: quick enough to guide the drawing and shrinking of graphs."""

import contextlib
from dataclasses import replace

import numpy as np
import onnx

from gpuconform.core.verdict import Truth
from gpuconform.oracle import cpu
from gpuconform.oracle.nodewise import Nodewise
from gpuconform.system.worker import Worker, WorkerDied
from gpuconform_cases.case import Array, Feeds
from gpuconform_cases.graphs.edits import Values
from gpuconform_cases.graphs.sketch import Sketch
from gpuconform_cases.graphs.tensor import has_label

_SECONDS = 30
_MOST_ELEMENTS = 1 << 14
# Its square still fits half precision.
_LARGEST_FLOAT = 200


class Evaluator:
    def __init__(self) -> None:
        self._worker = Worker(f"{__name__}:{_Service.__name__}")

    def outputs(self, source: bytes, feeds: Feeds) -> Truth:
        try:
            truth: Truth = self._worker.call("outputs", source, feeds, timeout=_SECONDS)
        except WorkerDied as death:
            return Truth(problem=str(death), refused=True)
        return truth

    def values(self, graph: Sketch) -> Values | None:
        """Every tensor, unless the graph is invalid, or holds one that is empty, large or far from zero."""
        names, feeds = graph.computed, graph.feeds()
        exposed = replace(graph, outputs=tuple(names)).model().SerializeToString()
        results = self.outputs(exposed, feeds).outputs
        if results is None or not all(map(_is_tame, results)):
            return None
        given = {name: feeds[name] if name in feeds else t.draw(name) for name, t in graph.tensors.items()}
        return given | dict(zip(names, results, strict=True))

    def close(self) -> None:
        self._worker.close()


def _is_tame(values: Array) -> bool:
    if not (isinstance(values, np.ndarray) and has_label(values) and 0 < values.size <= _MOST_ELEMENTS):
        return False
    return values.dtype.kind != "f" or bool(np.abs(values).max() <= _LARGEST_FLOAT)


class _Service:
    def outputs(self, source: bytes, feeds: Feeds) -> Truth:
        try:
            return Truth(cpu.session(source).run(None, feeds), source="cpu")
        except Exception as error:
            problem = Truth(problem=str(error), refused=not cpu.lacks_kernel(error))
        # Some contrib ops have a kernel only on WebGPU, and a definition in numpy.
        with contextlib.suppress(Exception):
            graph = Nodewise(onnx.load_model_from_string(source))
            if not problem.refused and any(node.proto.domain and node.definition for node in graph.nodes):
                return Truth(graph.run(feeds), source="numpy")
        return problem
