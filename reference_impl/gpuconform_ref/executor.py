"""Runs a graph node by node."""

import functools
from collections import ChainMap
from collections.abc import Callable, Mapping, MutableMapping, Sequence
from typing import Any, NamedTuple

import onnx
from onnx import AttributeProto, helper

from gpuconform_ref import dtypes, functions
from gpuconform_ref.errors import InvalidModel, Refusal, Unsupported
from gpuconform_ref.ops import all_ops
from gpuconform_ref.registry import Node, signature_of
from gpuconform_ref.runtime.context import active
from gpuconform_ref.tensor import Tensor

Scope = Mapping[str, Tensor]


class Shared(NamedTuple):
    """What all the graphs of one model draw on."""

    load: Callable[[onnx.TensorProto], Tensor]
    functions: functions.Local


class Graph:
    """A graph with its ops resolved and its constants loaded."""

    def __init__(self, proto: onnx.GraphProto, opsets: Mapping[str, int], shared: Shared) -> None:
        if proto.sparse_initializer:
            raise Unsupported("sparse initializers are not implemented")
        self.inputs = [value.name for value in proto.input]
        self.outputs = [value.name for value in proto.output]
        self.output_types = [value.type.SerializeToString() for value in proto.output]
        self.constants = {tensor.name: shared.load(tensor) for tensor in proto.initializer}
        self._steps = [_Step(node, opsets, shared) for node in proto.node]
        self.reads: set[str] = {name for step in self._steps for name in step.reads} | set(self.outputs)
        # Dropping a value after its last use returns its buffer to the pool.
        last_reader = {name: step for step in self._steps for name in (*step.reads, *step.node.outputs)}
        for name in sorted(last_reader.keys() - set(self.outputs)):
            last_reader[name].last_uses.append(name)

    def run(self, feeds: Scope, outer: Scope | None = None) -> list[Tensor]:
        values = {**self.constants, **feeds}
        scope = values if outer is None else ChainMap(values, dict(outer))
        for step in self._steps:
            step.run(scope)
            for name in step.last_uses:
                values.pop(name, None)
        return [_look_up(scope, name) for name in self.outputs]

    def only_updates(self, source: str, result: str) -> bool:
        """Whether nothing reads the input `source` but the op that makes the output `result`, and it once."""
        readers = [step for step in self._steps if source in step.reads]
        is_alone = len(readers) == 1 and source not in self.outputs
        return is_alone and result in readers[0].node.outputs and readers[0].keeps_to_itself(source)

    def call(self, outer: Scope, arguments: Sequence[Tensor]) -> list[Tensor]:
        if len(arguments) != len(self.inputs):
            raise InvalidModel(f"a subgraph with {len(self.inputs)} inputs is given {len(arguments)}")
        return self.run(dict(zip(self.inputs, arguments, strict=True)), outer)


class _BoundGraph(NamedTuple):
    graph: Graph
    scope: Scope

    def __call__(self, arguments: Sequence[Tensor]) -> list[Tensor]:
        return self.graph.call(self.scope, arguments)

    def empty_stacks(self, first: int) -> list[Tensor]:
        declared = [onnx.TypeProto.FromString(data).tensor_type for data in self.graph.output_types[first:]]
        return [
            Tensor.empty(
                [0, *(max(d.dim_value, 0) for d in kind.shape.dim)], dtypes.from_onnx(kind.elem_type)
            )
            for kind in declared
        ]


class _Step:
    def __init__(self, proto: onnx.NodeProto, opsets: Mapping[str, int], shared: Shared) -> None:
        domain = "" if proto.domain == "ai.onnx" else proto.domain
        self._label = f"{proto.op_type} node {proto.name or next(filter(None, proto.output), '')!r}"
        self._inputs = list(proto.input)
        while self._inputs and not self._inputs[-1]:
            self._inputs.pop()
        self.last_uses: list[str] = []
        try:
            if domain not in opsets:
                raise InvalidModel(f"the model imports no opset for domain {domain!r}")
            self.node = Node(opsets[domain], tuple(proto.output))
            key, build = (domain, proto.op_type), functools.partial(Graph, shared=shared)
            self._function: Callable[..., Any]
            self._attributes: dict[str, Any] = {}
            registered = active().parts.ops.get(key) or all_ops().get(key)
            self._is_op = bool(registered)
            if registered:
                self._function = registered
                self._attributes = {a.name: _decode(a, opsets, shared) for a in proto.attribute}
            elif body := shared.functions.get(functions.callee(proto)):
                self._function = functions.caller(body, proto, opsets, build)
            else:
                self._function = functions.expander(proto, opsets, build)
            self._check_signature(self._function)
        except Refusal as error:
            raise self._named(error) from None
        self._subgraphs = {name: a for name, a in self._attributes.items() if isinstance(a, Graph)}
        self.reads: set[str] = {
            *self._inputs,
            *(name for graph in self._subgraphs.values() for name in graph.reads),
        }

    def keeps_to_itself(self, name: str) -> bool:
        """A subgraph or a function's body could hand the input to several nodes."""
        return self._is_op and not self._subgraphs and self._inputs.count(name) == 1

    def _check_signature(self, function: Callable[..., Any]) -> None:
        signature = signature_of(function)
        if "node" in signature.parameters:
            self._attributes["node"] = self.node
        try:
            signature.bind_partial(*self._inputs, **self._attributes)
        except TypeError as error:
            raise Unsupported(f"an input or attribute is not implemented ({error})") from None
        try:
            signature.bind(*self._inputs, **self._attributes)
        except TypeError as error:
            raise InvalidModel(str(error)) from None

    def run(self, scope: MutableMapping[str, Tensor]) -> None:
        bound = {name: _BoundGraph(graph, scope) for name, graph in self._subgraphs.items()}
        try:
            inputs = [_look_up(scope, name) if name else None for name in self._inputs]
            returned = self._function(*inputs, **(self._attributes | bound))
            results = [returned] if isinstance(returned, Tensor) else list(returned)
            for place, name in enumerate(self.node.outputs):
                if not name:
                    continue
                if place >= len(results) or results[place] is None:
                    raise Unsupported(f"output {place} is not implemented")
                scope[name] = results[place]
        except Refusal as error:
            raise self._named(error) from None

    def _named(self, error: Refusal) -> Refusal:
        return type(error)(f"{self._label}: {error}")


def _look_up(scope: Scope, name: str) -> Tensor:
    if name not in scope:
        raise InvalidModel(f"nothing produces {name!r} before it is used")
    return scope[name]


def _decode(attribute: AttributeProto, opsets: Mapping[str, int], shared: Shared) -> Any:
    match attribute.type:
        case AttributeProto.GRAPH:
            return Graph(attribute.g, opsets, shared)
        case AttributeProto.TENSOR:
            return shared.load(attribute.t)
        case AttributeProto.STRING:
            return attribute.s.decode()
        case AttributeProto.STRINGS:
            return [text.decode() for text in attribute.strings]
    return helper.get_attribute_value(attribute)
