"""A finding's graph, drawn by Graphviz."""

import html
import itertools
from collections.abc import Collection, Iterator

import onnx
import streamlit as st

from gpuconform.core.errors import one_line
from gpuconform.core.evidence import Evidence
from gpuconform.core.program import Load
from gpuconform.store.files import Row

_MOST_NODES = 80

_STYLE = """
    bgcolor=white; pad=0.1; ranksep=0.3;
    node [fontname=Helvetica fontsize=11 shape=box style="rounded,filled" color="#7a8796"];
    edge [color="#7a8796" arrowsize=0.7];
"""
_ATTRIBUTES_SHOWN, _ELEMENTS_SHOWN = 6, 6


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
    for name, about in ({value.name: _type(value) for value in graph.input} | constants).items():
        made_by[name] = next(ids)
        yield _box(made_by[name], [name, about], "#f1f1f1" if name in constants else "white")
    nodes = [(next(ids), node) for node in graph.node]
    for id_, node in nodes:
        made_by |= dict.fromkeys(filter(None, node.output), id_)
        title = f"✖ {node.op_type}" if node.name in marked else node.op_type
        lines = [title, *map(_attribute, node.attribute[:_ATTRIBUTES_SHOWN])]
        yield _box(id_, lines, "#f6c9c4" if node.name in marked else "#dbe7f6")
    for id_, node in nodes:
        yield from (f"{made_by[name]} -> {id_};" for name in node.input if name in made_by)
    for value, id_ in zip(graph.output, ids, strict=False):
        yield _box(id_, [value.name, _type(value)], "white")
        if value.name in made_by:
            yield f"{made_by[value.name]} -> {id_};"


def _box(id_: str, lines: list[str], colour: str) -> str:
    """In a label between angle brackets, escaped text can be nothing but text."""
    title, *rest = (html.escape(one_line(line, 48)).replace("\\", "&#92;&#92;") for line in lines)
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


def _constant(tensor: onnx.TensorProto) -> str:
    about = f"{onnx.TensorProto.DataType.Name(tensor.data_type).lower()}{list(tensor.dims)}"
    is_small = len(tensor.dims) <= 1 and max(tensor.dims, default=1) <= _ELEMENTS_SHOWN
    if is_small and not onnx.external_data_helper.uses_external_data(tensor):
        return f"{about} = {onnx.numpy_helper.to_array(tensor)}"
    return about


def _attribute(attribute: onnx.AttributeProto) -> str:
    return str(onnx.helper.printable_attribute(attribute))
