"""Runs an op that has no function of ours through the body in its ONNX schema."""

import functools
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

import onnx
from onnx import helper

from gpuconform_ref.dtypes import DType
from gpuconform_ref.errors import Unsupported
from gpuconform_ref.registry import OpFunction
from gpuconform_ref.tensor import Shape, Tensor

if TYPE_CHECKING:
    from gpuconform_ref.executor import Graph

# ONNX's stubs leave out the parts of a schema that concern function bodies.
Schema = Any
GraphBuilder = Callable[[onnx.GraphProto, Mapping[str, int]], "Graph"]
InputTypes = tuple[tuple[DType, Shape] | None, ...]


def expander(node: onnx.NodeProto, opsets: Mapping[str, int], build: GraphBuilder) -> OpFunction:
    """A body may depend on its inputs' types and shapes, so it is expanded when they are known."""
    opset = opsets.get(node.domain, 0)
    known = onnx.defs.has(node.op_type, opset, node.domain)
    schema: Schema = onnx.defs.get_schema(node.op_type, opset, node.domain) if known else None
    if schema is None or not (schema.has_function or schema.has_context_dependent_function):
        raise Unsupported("this op is not implemented")
    call = onnx.NodeProto.FromString(node.SerializeToString())

    @functools.lru_cache(maxsize=16)
    def expanded(types: InputTypes) -> "Graph":
        body = _body(schema, call, opset, types)
        imports = {entry.domain: entry.version for entry in body.opset_import}
        return build(_as_graph(body, schema, call, types), {**opsets, **imports})

    def run(*inputs: Tensor | None) -> list[Tensor | None]:
        graph = expanded(tuple(x and (x.dtype, x.shape) for x in inputs))
        results = iter(graph.call({}, [x for x in inputs if x is not None]))
        return [next(results) if name else None for name in call.output]

    return run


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
    body: onnx.FunctionProto, schema: Schema, call: onnx.NodeProto, types: InputTypes
) -> onnx.GraphProto:
    given = {name: a.default_value for name, a in schema.attributes.items() if a.default_value.type}
    given |= {attribute.name: attribute for attribute in call.attribute}
    inputs = [name for name, known in zip(body.input, types, strict=False) if known]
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
