"""The inspector's side of its worker process."""

import contextlib
import copy
import functools
import math
from collections.abc import Mapping
from pathlib import Path

import onnx
import onnx.inliner
from onnx import helper

from gpuconform.core.configuration import Precision
from gpuconform.core.errors import one_line
from gpuconform.core.verdict import Truth, Verdict
from gpuconform.numerics.bounds import bounds_of
from gpuconform.numerics.compare import held_to
from gpuconform.numerics.graph import Values, inputs_of
from gpuconform.oracle import cpu
from gpuconform.oracle.nodewise import Nodewise
from gpuconform.oracle.outline import MAX_TENSOR_BYTES, Outline
from gpuconform_cases.case import Array, Feeds
from gpuconform_cases.folders import load_with_data, read_model

_TOO_LARGE = f"would compute more than the limit of {MAX_TENSOR_BYTES >> 30} GiB of tensors from these inputs"


class Inspection:
    def __init__(self, file: Path, use_cpu: bool) -> None:
        self._file, self._use_cpu = file, use_cpu
        self._problems: dict[object, str] = {}

    def _load(self) -> onnx.ModelProto:
        model = load_with_data(self._file)
        return onnx.inliner.inline_local_functions(model) if model.functions else model

    @functools.cached_property
    def _graph(self) -> Nodewise:
        return Nodewise(self._load(), self._use_cpu)

    @functools.cached_property
    def _session(self) -> cpu.Session:
        return cpu.session(self._file)

    def vet(self, feeds: Feeds, has_outputs: bool) -> str:
        shapes = tuple(x.shape for x in feeds.values())
        if shapes not in self._problems:
            self._problems[shapes] = self._by_node(feeds)
        problem = self._problems[shapes]
        if self._use_cpu and problem != _TOO_LARGE:
            try:
                self._session.run(None, feeds)
            except Exception as error:
                if not cpu.lacks_kernel(error):
                    return f"is invalid, or its inputs are: {one_line(error, 600)}"
                problem = problem and f"cannot be run by the oracle: {one_line(error, 600)}"
            else:
                return ""
        return "" if has_outputs and problem != _TOO_LARGE else problem

    def _by_node(self, feeds: Feeds) -> str:
        """Sizes are inferred where they can be, and otherwise counted as the tensors appear."""
        if _inferred_bytes(read_model(self._file), feeds) > MAX_TENSOR_BYTES:
            return _TOO_LARGE
        sizes = []

        def count(name: str, tensor: Array) -> Array:
            sizes.append(0 if name in self._constant_names else tensor.nbytes)
            if sum(sizes) > MAX_TENSOR_BYTES:
                raise MemoryError
            return tensor

        try:
            self._graph.values(feeds, count)
        except MemoryError:
            return _TOO_LARGE
        except Exception as error:
            return f"cannot be run by the oracle: {one_line(error, 600)}"
        return ""

    @functools.cached_property
    def _constant_names(self) -> set[str]:
        names = {"", *self._graph.constants}
        for node in self._graph.nodes:
            if names.issuperset(node.inputs):
                names.update(node.proto.output)
        return names

    def outline(self) -> Outline:
        graph, constants, nodes = self._graph, dict(self._graph.constants), []
        for node in graph.nodes:
            if self._constant_names.issuperset(node.inputs):
                results = zip(node.proto.output, node(inputs_of(node, constants)), strict=True)
                constants |= {name: y for name, y in results if y is not None}
            if node.name != "Constant":
                nodes.append(node)
        protos, reads = [node.proto for node in nodes], [node.inputs for node in nodes]
        return Outline(protos, reads, constants, graph.outputs, graph.opsets, graph.ir_version)

    def values(self, feeds: Feeds) -> Values:
        values = self._graph.values(feeds)
        return {name: x for name, x in values.items() if name not in self._constant_names} | feeds

    def expose(self, tensors: Mapping[str, int], copy: Path) -> None:
        model = self._load()
        model.graph.output.extend(helper.make_tensor_value_info(*item, None) for item in tensors.items())
        onnx.save(model, copy, save_as_external_data=True, location=f"{copy.name}.data")

    def audit(self, feeds: Feeds, seen: Feeds, promised: Precision) -> dict[str, Verdict]:
        truths = _truths(self._graph, feeds, seen, promised)
        verdicts = {name: held_to([got], truths[name]) for name, got in seen.items()}
        if any(verdict.flaws for verdict in verdicts.values()):
            with contextlib.suppress(Exception):
                second = _truths(Nodewise(self._load(), use_cpu=False), feeds, seen, promised)
                verdicts = {name: held_to([got], truths[name], second[name]) for name, got in seen.items()}
        return verdicts


def _truths(graph: Nodewise, feeds: Feeds, seen: Feeds, promised: Precision) -> dict[str, Truth]:
    """Cuts the graph at each tensor seen: its writer gives an output, and its readers take an input."""
    due = {name: f"{name}#due" for name in seen}
    cut = copy.copy(graph)
    cut.nodes, cut.outputs = [node.writing(due) for node in graph.nodes], list(due.values())
    expected, bounds = cut.run(feeds | seen), bounds_of(cut, feeds | seen, promised)
    return {name: Truth([y], [bound]) for name, y, bound in zip(seen, expected, bounds, strict=True)}


def _inferred_bytes(model: onnx.ModelProto, feeds: Feeds) -> int:
    graph = model.graph
    for value in graph.input:
        if value.name in feeds:
            kind = value.type.tensor_type.elem_type
            value.CopyFrom(helper.make_tensor_value_info(value.name, kind, feeds[value.name].shape))
    try:
        graph = onnx.shape_inference.infer_shapes(model, data_prop=True).graph
    except Exception:
        return 0
    varying = set(feeds)
    for node in graph.node:
        if varying.intersection(node.input) or node.op_type not in ("DequantizeLinear", "Cast", "Transpose"):
            varying.update(node.output)
    types = [v.type.tensor_type for v in (*graph.value_info, *graph.output) if v.name in varying]
    return sum(
        math.prod(dim.dim_value for dim in kind.shape.dim)
        * helper.tensor_dtype_to_np_dtype(kind.elem_type).itemsize
        for kind in types
        if kind.elem_type in helper.get_all_tensor_dtypes()
    )
