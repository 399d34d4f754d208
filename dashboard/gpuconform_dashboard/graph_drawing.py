"""A finding's graph, drawn by Graphviz."""

import html
import itertools
import math
import textwrap
from collections.abc import Collection, Iterator

import numpy as np
import onnx
import streamlit as st

from gpuconform.core.errors import one_line
from gpuconform.core.evidence import Evidence
from gpuconform.core.program import Load
from gpuconform.store.files import Row

_MOST_NODES = 80

_STYLE = """
    bgcolor=white; pad=0.1; ranksep=0.3; ordering=in;
    node [fontname=Helvetica fontsize=11 shape=box style="rounded,filled" color="#7a8796"];
    edge [color="#7a8796" arrowsize=0.7 fontname=Helvetica fontsize=10];
"""
_ATTRIBUTES_SHOWN, _ELEMENTS_SHOWN = 6, 16
_LINE_LENGTH = 48


def show(finding: Row, stored: Evidence | None) -> None:
    """That of its last step, with its bad nodes marked."""
    sources = (
        [step.source for step in stored.program.instructions if isinstance(step, Load)] if stored else []
    )
    is_drawn = False
    if sources and isinstance(sources[-1], bytes):
        graph = onnx.load_model_from_string(sources[-1]).graph
        if is_drawn := len(graph.node) <= _MOST_NODES:
            st.graphviz_chart(dot(graph, finding["bad_nodes"] or ()), alt="The graph that shows the fault")
    with st.expander("As text", not is_drawn):
        st.code(finding["graph"] or "", None, wrap_lines=True)


def dot(graph: onnx.GraphProto, marked: Collection[str] = ()) -> str:
    """`marked` are the names of nodes that stand out."""
    return "\n".join(["digraph {", _STYLE, *_statements(graph, marked), "}"])


def _statements(graph: onnx.GraphProto, marked: Collection[str]) -> Iterator[str]:
    ids = (f"n{number}" for number in itertools.count())
    made_by: dict[str, str] = {}
    constants = {tensor.name: _constant(tensor) for tensor in graph.initializer}
    for name, about in ({value.name: [_type(value)] for value in graph.input} | constants).items():
        made_by[name] = next(ids)
        yield _box(made_by[name], [name, *about], "#f1f1f1" if name in constants else "white")
    nodes = [(next(ids), node) for node in graph.node]
    for id_, node in nodes:
        made_by |= dict.fromkeys(filter(None, node.output), id_)
        title = f"✖ {node.op_type}" if node.name in marked else node.op_type
        lines = [title, *map(_attribute, node.attribute[:_ATTRIBUTES_SHOWN])]
        yield _box(id_, lines, "#f6c9c4" if node.name in marked else "#dbe7f6")
    for id_, node in nodes:
        for place, name in enumerate(node.input):
            if name in made_by:
                label = f' [label=" {_operand(node, place)}"]' if len(node.input) > 1 else ""
                yield f"{made_by[name]} -> {id_}{label};"
    for value, id_ in zip(graph.output, ids, strict=False):
        yield _box(id_, [value.name, _type(value)], "white")
        if value.name in made_by:
            yield f"{made_by[value.name]} -> {id_};"


def _box(id_: str, lines: list[str], colour: str) -> str:
    """In a label between angle brackets, escaped text can be nothing but text."""
    title, *rest = (html.escape(one_line(line, _LINE_LENGTH)).replace("\\", "&#92;&#92;") for line in lines)
    label = "<br/>".join([f"<b>{title or '?'}</b>", *filter(None, rest)])
    return f'{id_} [label=<{label}> fillcolor="{colour}"];'


def _type(value: onnx.ValueInfoProto) -> str:
    tensor = value.type.tensor_type
    if not tensor.elem_type:
        return ""
    extents = [
        str(dim.dim_value) if dim.HasField("dim_value") else dim.dim_param or "?" for dim in tensor.shape.dim
    ]
    shape = f"[{', '.join(extents)}]" if tensor.HasField("shape") else ""
    return f"{onnx.TensorProto.DataType.Name(tensor.elem_type).lower()}{shape}"


def _operand(node: onnx.NodeProto, place: int) -> str:
    """Its number from 1, and its name where ONNX defines the op."""
    is_standard = not node.domain and onnx.defs.has(node.op_type)
    formal = onnx.defs.get_schema(node.op_type).inputs if is_standard else []
    return f"{place + 1}: {formal[min(place, len(formal) - 1)].name}" if formal else str(place + 1)


def _constant(tensor: onnx.TensorProto) -> list[str]:
    """Its type, and its values if they are few."""
    about = f"{onnx.TensorProto.DataType.Name(tensor.data_type).lower()}{list(tensor.dims)}"
    if math.prod(tensor.dims) > _ELEMENTS_SHOWN or onnx.external_data_helper.uses_external_data(tensor):
        return [about]
    values = ", ".join(map(str, onnx.numpy_helper.to_array(tensor).flat))
    return [about, *textwrap.wrap(f"= {values}", _LINE_LENGTH)]


def _attribute(attribute: onnx.AttributeProto) -> str:
    if attribute.type == onnx.AttributeProto.TENSOR:
        return " ".join([attribute.name, *_constant(attribute.t)])
    if attribute.type == onnx.AttributeProto.FLOAT:
        return f"{attribute.name} = {np.float32(attribute.f)!s}"
    return str(onnx.helper.printable_attribute(attribute))
