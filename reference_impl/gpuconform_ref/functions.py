"""Runs a node through a function body: one that the model defines, or the one in the op's ONNX schema."""

import functools
import graphlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, Protocol

import onnx
from onnx import helper

from gpuconform_ref.dtypes import DType
from gpuconform_ref.errors import InvalidModel, Unsupported, require
from gpuconform_ref.registry import OpFunction
from gpuconform_ref.tensor import Shape, Tensor


class CallableGraph(Protocol):
    def call(self, outer: Mapping[str, Tensor], arguments: Sequence[Tensor]) -> list[Tensor]: ...


# ONNX's stubs leave out the parts of a schema that concern function bodies.
Schema = Any
GraphBuilder = Callable[[onnx.GraphProto, Mapping[str, int]], CallableGraph]
InputTypes = tuple[tuple[DType, Shape] | None, ...]
Local = Mapping[tuple[str, str, str], onnx.FunctionProto]
"""A model's own functions, by domain, name and overload."""


def local_functions(model: onnx.ModelProto) -> Local:
    local = {(body.domain, body.name, body.overload): body for body in model.functions}
    require(len(local) == len(model.functions), "the model defines one function twice")
    try:
        graphlib.TopologicalSorter({key: set(_callees(body.node)) for key, body in local.items()}).prepare()
    except graphlib.CycleError as error:
        raise InvalidModel(f"function {error.args[1][0][1]!r} calls itself") from None
    return local


def callee(node: onnx.NodeProto) -> tuple[str, str, str]:
    return node.domain, node.op_type, node.overload


def _callees(nodes: Iterable[onnx.NodeProto]) -> Iterator[tuple[str, str, str]]:
    for node in nodes:
        yield callee(node)
        for attribute in node.attribute:
            yield from _callees(attribute.g.node)


def caller(
    body: onnx.FunctionProto, node: onnx.NodeProto, opsets: Mapping[str, int], build: GraphBuilder
) -> OpFunction:
    """Calls one of the model's functions. Its nodes follow its own opsets, which need not be the model's."""
    declared = {*body.attribute, *(default.name for default in body.attribute_proto)}
    for attribute in node.attribute:
        require(attribute.name in declared, f"the function has no attribute {attribute.name!r}")
    require(len(node.input) <= len(body.input), f"the function has only {len(body.input)} inputs")
    require(len(node.output) <= len(body.output), f"the function has only {len(body.output)} outputs")
    graph = build(_as_graph(body, body.attribute_proto, node), _opsets_within(body, opsets))
    outputs = list(node.output)
    return lambda *inputs: _call(graph, inputs, outputs)


def expander(node: onnx.NodeProto, opsets: Mapping[str, int], build: GraphBuilder) -> OpFunction:
    """A body may depend on its inputs' types and shapes, so it is expanded when they are known."""
    opset = opsets.get(node.domain, 0)
    known = onnx.defs.has(node.op_type, opset, node.domain)
    schema: Schema = onnx.defs.get_schema(node.op_type, opset, node.domain) if known else None
    if schema is None or not (schema.has_function or schema.has_context_dependent_function):
        raise Unsupported("this op is not implemented")
    call = onnx.NodeProto.FromString(node.SerializeToString())

    @functools.lru_cache(maxsize=16)
    def expanded(types: InputTypes) -> CallableGraph:
        body = _body(schema, call, opset, types)
        defaults = [a.default_value for a in schema.attributes.values() if a.default_value.type]
        return build(_as_graph(body, defaults, call), _opsets_within(body, opsets))

    def run(*inputs: Tensor | None) -> list[Tensor | None]:
        return _call(expanded(tuple(x and (x.dtype, x.shape) for x in inputs)), inputs, call.output)

    return run


def _call(
    graph: CallableGraph, inputs: Sequence[Tensor | None], outputs: Iterable[str]
) -> list[Tensor | None]:
    results = iter(graph.call({}, [x for x in inputs if x is not None]))
    return [next(results) if name else None for name in outputs]


def _opsets_within(body: onnx.FunctionProto, outer: Mapping[str, int]) -> dict[str, int]:
    return {**outer, **{"" if e.domain == "ai.onnx" else e.domain: e.version for e in body.opset_import}}


def _body(schema: Schema, node: onnx.NodeProto, opset: int, types: InputTypes) -> onnx.FunctionProto:
    def newest(versions: list[int]) -> int:
        return max((version for version in versions if version <= opset), default=min(versions))

    if not schema.has_context_dependent_function:
        return _parse(schema.get_function_with_opset_version(newest(schema.function_opset_versions)))
    protos = [
        helper.make_tensor_type_proto(helper.np_dtype_to_tensor_dtype(known[0].numpy), known[1])
        if known
        else onnx.TypeProto()
        for known in (*types, *[None] * (len(node.input) - len(types)))
    ]
    body = schema.get_context_dependent_function_with_opset_version(
        newest(schema.context_dependent_function_opset_versions),
        node.SerializeToString(),
        [proto.SerializeToString() for proto in protos],
    )
    if not body:
        raise Unsupported("ONNX defines no body for this use of the op")
    return _parse(body)


def _parse(data: bytes) -> onnx.FunctionProto:
    body = onnx.FunctionProto()
    body.ParseFromString(data)
    return body


def _as_graph(
    body: onnx.FunctionProto, defaults: Iterable[onnx.AttributeProto], call: onnx.NodeProto
) -> onnx.GraphProto:
    given = {attribute.name: attribute for attribute in (*defaults, *call.attribute)}
    inputs = [name for name, passed in zip(body.input, call.input, strict=False) if passed]
    graph = helper.make_graph(
        body.node,
        body.name,
        [onnx.ValueInfoProto(name=name) for name in inputs],
        [
            onnx.ValueInfoProto(name=name)
            for name, wanted in zip(body.output, call.output, strict=False)
            if wanted
        ],
    )
    _bind(graph, given, set(body.input) - set(inputs))
    return graph


def _bind(graph: onnx.GraphProto, given: Mapping[str, onnx.AttributeProto], omitted: set[str]) -> None:
    for node in graph.node:
        node.input[:] = ["" if name in omitted else name for name in node.input]
        for attribute in list(node.attribute):
            name, reference = attribute.name, attribute.ref_attr_name
            if reference in given:
                attribute.CopyFrom(given[reference])
                attribute.name = name
            elif reference:
                node.attribute.remove(attribute)
            elif attribute.HasField("g"):
                _bind(attribute.g, given, omitted)
