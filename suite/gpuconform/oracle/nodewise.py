"""Evaluates a model one node at a time, which lets error bounds and second opinions see inside it."""

import contextlib
import copy
import functools
import inspect
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
import onnx.inliner
from onnx import helper, numpy_helper

from gpuconform.numerics.graph import Arrays, Call, Values, inputs_of
from gpuconform.oracle import cpu, settlements
from gpuconform_cases.case import Array, Feeds
from gpuconform_cases.catalogue import definition_of
from gpuconform_cases.definitions import Definition
from gpuconform_cases.sorting import reads, sort_nodes


class RunnableNode:
    """One node, which can be run on any inputs."""

    def __init__(self, proto: onnx.NodeProto, model: onnx.ModelProto, use_cpu: bool) -> None:
        self.proto = proto
        self.name = (
            f"{proto.domain}.{proto.op_type}" if proto.domain not in ("", "ai.onnx") else proto.op_type
        )
        self.inputs = [*proto.input, *sorted({*list(reads(proto))[len(proto.input) :]} - {""})]
        """Its own, then those that its subgraphs take from outside."""
        # Renamed, so that a tensor used twice can be given two values.
        renamed = [name and f"{name}#{place}" for place, name in enumerate(proto.input)]
        self._own_names = [*renamed, *self.inputs[len(renamed) :]]
        self.opset = next((e.version for e in model.opset_import if e.domain in ("", "ai.onnx")), 0)
        self._opsets = list(model.opset_import)
        self._ir_version = max(model.ir_version, 4)
        self._use_cpu = use_cpu
        self._sessions: dict[tuple[Any, ...], cpu.Session] = {}

    @functools.cached_property
    def attributes(self) -> dict[str, Any]:
        values = {a.name: helper.get_attribute_value(a) for a in self.proto.attribute}
        return {name: value.decode() if isinstance(value, bytes) else value for name, value in values.items()}

    @property
    def definition(self) -> Definition | None:
        return definition_of(self.proto.domain, self.proto.op_type)

    def __call__(self, inputs: Sequence[Array | None]) -> Arrays:
        if self._use_cpu:
            with contextlib.suppress(Exception):
                if not self.cpu_is_wrong(inputs):
                    return self._placed(self._on_cpu(inputs))
        return self.in_numpy(inputs)

    def cpu_is_wrong(self, inputs: Sequence[Array | None]) -> bool:
        return settlements.applies(settlements.CPU_IS_WRONG, Call(self, list(inputs)))

    def in_numpy(self, inputs: Sequence[Array | None]) -> Arrays:
        return self._placed(self._in_numpy(inputs))

    def without_cpu(self) -> "RunnableNode":
        node = copy.copy(self)
        node._use_cpu = False
        return node

    def _placed(self, results: Sequence[Array]) -> Arrays:
        produced = iter(results)
        return [np.asarray(next(produced)) if name else None for name in self.proto.output]

    def writing(self, names: Mapping[str, str]) -> "RunnableNode":
        """The same node, with some of its outputs renamed."""
        renamed = copy.copy(self)
        renamed.proto = copy.deepcopy(self.proto)
        renamed.proto.output[:] = [names.get(name, name) for name in self.proto.output]
        return renamed

    def alone(
        self, inputs: Sequence[Array | None], constants: Sequence[bool]
    ) -> tuple[onnx.ModelProto, Feeds]:
        """A model of this node only. Inputs marked in `constants` become initializers."""
        node = onnx.NodeProto()
        node.CopyFrom(self.proto)
        names = self._own_names
        node.input[:] = names[: len(node.input)]
        for attribute in node.attribute:
            # MatMulNBits is inexact by design at the higher levels.
            if attribute.name == "accuracy_level":
                attribute.i = 0
        given = [
            (name, x, fix) for name, x, fix in zip(names, inputs, constants, strict=True) if x is not None
        ]
        feeds = {name: x for name, x, fix in given if not fix}
        graph = helper.make_graph(
            [node],
            "node",
            [
                helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
                for name, x in feeds.items()
            ],
            [helper.make_empty_tensor_value_info(name) for name in node.output if name],
            [numpy_helper.from_array(x, name) for name, x, fix in given if fix],
        )
        return helper.make_model(graph, opset_imports=self._opsets, ir_version=self._ir_version), feeds

    def _on_cpu(self, inputs: Sequence[Array | None]) -> list[Array]:
        # onnxruntime's Python interface cannot be fed types that numpy lacks, such as int4.
        exotic = [x is not None and x.dtype.kind == "V" for x in inputs]
        signature = tuple(None if x is None else (x.dtype, x.shape) for x in inputs)
        if any(exotic) or signature not in self._sessions:
            self._sessions[signature] = None
            self._sessions[signature] = cpu.session(self.alone(inputs, exotic)[0].SerializeToString())
        given = zip(self._own_names, inputs, exotic, strict=True)
        feeds = {name: x for name, x, fixed in given if x is not None and not fixed}
        results: list[Array] = self._sessions[signature].run(None, feeds)
        return results

    def _in_numpy(self, inputs: Sequence[Array | None]) -> list[Array]:
        """In float64 where that works, then narrowed to the type of the first float input."""
        floats = [x.dtype for x in inputs if x is not None and x.dtype.kind == "f"]
        wide = [x.astype(np.float64) if x is not None and x.dtype.kind == "f" else x for x in inputs]
        if definition := self.definition:
            offered = {"opset": self.opset, "float_type": floats[0] if floats else None}
            asked = {name: offered[name] for name in offered.keys() & _parameters_of(definition)}
            returned = definition(*wide, **self.attributes, **asked)
            every = [returned] if isinstance(returned, np.ndarray | np.generic) else returned
            results = [np.asarray(y) for y, name in zip(every, self.proto.output, strict=False) if name]
        elif self.proto.op_type in _DEPEND_ON_TYPE:
            return self._onnx_reference(inputs)
        else:
            try:
                results = self._onnx_reference(wide)
            except Exception:
                return self._onnx_reference(inputs)
        return [y.astype(floats[0]) if floats and y.dtype == np.float64 else y for y in results]

    def _onnx_reference(self, inputs: Sequence[Array | None]) -> list[Array]:
        from onnx.reference import ReferenceEvaluator

        model, feeds = self.alone(inputs, [False] * len(inputs))
        for entry in model.opset_import:
            if not entry.domain:
                entry.version = max(entry.version, _FIRST_EVALUATED_OPSET.get(self.name, 0))
        return [np.asarray(y) for y in ReferenceEvaluator(model).run(None, feeds)]


_DEPEND_ON_TYPE = {"Cast", "CastLike", "BitCast", "If", "Loop", "Scan"}
# Their older versions mean the same, but onnx.reference lacks them.
_FIRST_EVALUATED_OPSET = {"QuantizeLinear": 19, "DequantizeLinear": 19}


class Nodewise:
    def __init__(self, model: onnx.ModelProto, use_cpu: bool = True) -> None:
        """A node runs on the CPU provider if it may and can, and otherwise in numpy."""
        if model.functions:
            model = onnx.inliner.inline_local_functions(model)
        sort_nodes(model.graph)
        self.nodes = [RunnableNode(proto, model, use_cpu) for proto in model.graph.node]
        self.constants = {tensor.name: numpy_helper.to_array(tensor) for tensor in model.graph.initializer}
        self.outputs = [value.name for value in model.graph.output]
        self.opsets, self.ir_version = list(model.opset_import), max(model.ir_version, 4)

    def values(self, feeds: Feeds) -> Values:
        """Every tensor of the graph."""
        values = self.constants | feeds
        for node in self.nodes:
            values |= _results(node, values)
        return values

    def run(self, feeds: Feeds) -> list[Array]:
        """The outputs. Every other tensor is dropped after its last reader."""
        values = self.constants | feeds
        last_readers = {name: node for node in self.nodes for name in node.inputs if name not in self.outputs}
        for node in self.nodes:
            values |= _results(node, values)
            for name in node.inputs:
                if last_readers.get(name) is node:
                    values.pop(name, None)
        return [values[name] for name in self.outputs]


def _results(node: RunnableNode, values: Values) -> Values:
    results = zip(node.proto.output, node(inputs_of(node, values)), strict=True)
    return {name: y for name, y in results if y is not None}


@functools.cache
def _parameters_of(definition: Definition) -> frozenset[str]:
    return frozenset(inspect.signature(definition).parameters)
