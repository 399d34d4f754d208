"""Runs a model node by node, into its branches and loops, and writes down what ran as one flat graph."""

import copy
import itertools
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import onnx
from onnx import helper, numpy_helper

from gpuconform.oracle.flat_run import ADDED, MAX_TENSOR_BYTES, FlatRun, graphs_in, subgraphs
from gpuconform.oracle.nodewise import RunnableNode
from gpuconform.oracle.tensors import Tensors
from gpuconform_cases.case import Array, Feeds

TURNS = 8
"""How many turns of a Loop or Scan are written down."""

_ALWAYS = f"{ADDED}true"
_MAKE_SEQUENCES = {"SequenceEmpty", "SequenceConstruct", "SequenceInsert", "SequenceErase", "SplitToSequence"}


class Unfolding:
    def __init__(self, model: onnx.ModelProto, weights: Tensors, use_cpu: bool) -> None:
        """The main graph's initializers are in `weights`."""
        self._model, self._use_cpu, self._tensors = model, use_cpu, weights.copy()
        self._constants = {"", *weights}
        self._nodes: list[onnx.NodeProto] = []
        self._reads: list[list[str]] = []
        self._conditions: set[str] = set()
        self._sequences: dict[str, list[onnx.NodeProto]] = {}
        """The nodes that make each, which run only as a part of a node that reads it."""
        self._numbers = itertools.count()
        self._bytes = 0

    def flat_run(self, name: str, feeds: Feeds) -> FlatRun:
        graph = self._model.graph
        self._keep_constant(_ALWAYS, np.array(True))
        self._constants -= feeds.keys()
        for input_name, values in feeds.items():
            self._tensors[input_name] = values
        for node in graph.node:
            self._run(node)
        return FlatRun(
            name,
            self._nodes,
            self._reads,
            self._tensors,
            frozenset(self._constants),
            frozenset(self._conditions),
            [value for value in graph.input if value.name in feeds],
            [value.name for value in graph.output],
            list(self._model.opset_import),
            max(self._model.ir_version, 4),
        )

    def _run(self, node: onnx.NodeProto) -> None:
        if node.op_type == "Constant" and node.attribute[0].HasField("t"):
            self._keep_constant(node.output[0], numpy_helper.to_array(node.attribute[0].t))
        elif node.op_type == "If":
            self._take_branch(node)
        elif self._gives_sequences(node) or self._sequences.keys() & self._runnable(node).inputs:
            self._with_sequences(node)
        else:
            if node.op_type == "Loop":
                self._loop(node)
            elif node.op_type == "Scan":
                self._scan(node)
            self._evaluate(node)

    def _runnable(self, node: onnx.NodeProto) -> RunnableNode:
        return RunnableNode(node, self._model, self._use_cpu)

    def _evaluate(self, node: onnx.NodeProto) -> None:
        runnable = self._runnable(node)
        results = runnable([self._tensors[name] if name else None for name in runnable.inputs])
        for name, values in zip(node.output, results, strict=True):
            if values is not None:
                self._bytes += values.nbytes
                if self._bytes > MAX_TENSOR_BYTES:
                    raise MemoryError(f"one run computes more than {MAX_TENSOR_BYTES >> 30} GiB of tensors")
                self._tensors[name] = values
        # A runtime folds nodes of constants, but leaves quantized weights as they are.
        is_folded = node.op_type != "DequantizeLinear" and not subgraphs(node)
        if is_folded and self._constants.issuperset(runnable.inputs):
            self._constants.update(node.output)
        else:
            self._nodes.append(node)
            self._reads.append(runnable.inputs)

    def _keep_constant(self, name: str, values: Array) -> None:
        self._tensors[name] = values
        self._constants.add(name)

    def _enter(self, graph: onnx.GraphProto, given: Sequence[Array] = ()) -> list[str]:
        """Runs a subgraph under names of its own, and returns those of its outputs."""
        mark, graph = next(self._numbers), copy.deepcopy(graph)
        own = [x.name for x in (*graph.input, *graph.initializer)]
        own += [name for node in graph.node for name in node.output if name]
        _rename(graph, {name: f"{name}@{mark}" for name in own})
        for tensor in graph.initializer:
            self._keep_constant(tensor.name, numpy_helper.to_array(tensor))
        for value, values in zip(graph.input, given, strict=False):
            self._tensors[value.name] = values
        for node in graph.node:
            self._run(node)
        return [value.name for value in graph.output]

    def _take_branch(self, node: onnx.NodeProto) -> None:
        self._conditions.add(node.input[0])
        branch = "then_branch" if self._tensors[node.input[0]].item() else "else_branch"
        for inner, outer in zip(
            self._enter(helper.get_node_attr_value(node, branch)), node.output, strict=True
        ):
            self._run(helper.make_node("Identity", [inner], [outer], f"{ADDED}{outer}"))

    def _loop(self, node: onnx.NodeProto) -> None:
        count, goes_on, *state = (self._tensors[name] if name else None for name in node.input)
        turns = TURNS if count is None else min(TURNS, count.item())
        carried = [np.array(True) if goes_on is None else goes_on, *(x for x in state if x is not None)]
        for turn in range(turns):
            if not carried[0].item():
                return
            outputs = self._enter(subgraphs(node)[0], [np.array(turn, np.int64), *carried])
            carried = [self._tensors[name] for name in outputs[: len(carried)]]

    def _scan(self, node: onnx.NodeProto) -> None:
        attributes, given = self._runnable(node).attributes, [self._tensors[x] for x in node.input if x]
        count = attributes["num_scan_inputs"]
        axes, backwards = (attributes.get(f"scan_input_{key}", [0] * count) for key in ("axes", "directions"))
        carried = given[:-count]
        scanned = [
            np.moveaxis(x, axis, 0)[:: -1 if back else 1]
            for x, axis, back in zip(given[-count:], axes, backwards, strict=True)
        ]
        for slices in itertools.islice(zip(*scanned, strict=True), TURNS):
            outputs = self._enter(subgraphs(node)[0], [*carried, *(np.array(x, order="C") for x in slices)])
            carried = [self._tensors[name] for name in outputs[: len(carried)]]

    def _gives_sequences(self, node: onnx.NodeProto) -> list[str]:
        if node.op_type == "Loop":
            declared = zip(node.output, subgraphs(node)[0].output[1:], strict=False)
            return [name for name, value in declared if value.type.HasField("sequence_type")]
        passes_one_on = node.op_type == "Identity" and node.input[0] in self._sequences
        return list(node.output) if passes_one_on or node.op_type in _MAKE_SEQUENCES else []

    def _with_sequences(self, node: onnx.NodeProto) -> None:
        """Only tensors pass between flat nodes, so the nodes around a sequence run as one, inside an If."""
        sequences = self._gives_sequences(node)
        tensors = [name for name in node.output if name and name not in sequences]
        inner = copy.deepcopy(node)
        inner.output[:] = [f"{name}#inner" if name in tensors else name for name in node.output]
        read = self._runnable(node).inputs
        makers = {id(maker): maker for name in read for maker in self._sequences.get(name, [])}
        together = [*makers.values(), inner]
        self._sequences |= dict.fromkeys(sequences, together)
        if tensors:
            outputs = [helper.make_empty_tensor_value_info(f"{name}#inner") for name in tensors]
            body = helper.make_graph(together, "sequences", [], outputs)
            name = f"{ADDED}{node.name}"
            self._evaluate(
                helper.make_node("If", [_ALWAYS], tensors, name, then_branch=body, else_branch=body)
            )


def _rename(graph: onnx.GraphProto, names: Mapping[str, str]) -> None:
    for each in graphs_in(graph):
        for value in _named(each):
            value.name = names.get(value.name, value.name)
        for node in each.node:
            for listed in (node.input, node.output):
                listed[:] = [names.get(name, name) for name in listed]


def _named(graph: onnx.GraphProto) -> Iterator[onnx.ValueInfoProto | onnx.TensorProto]:
    yield from (*graph.input, *graph.output, *graph.value_info)
    yield from graph.initializer
