"""Writes into a model what a target's rotary offset means, so that the oracles can answer for it."""

import onnx
from onnx import helper

from gpuconform_cases.case import ModelSource

_TOTAL_LENGTH, _CACHES = 6, (7, 8)


def applied(source: ModelSource, offset: int) -> ModelSource:
    """Each rotary cache is two in one. The second starts at row `offset`, and serves longer sequences."""
    if not offset or not isinstance(source, bytes):
        return source
    model = onnx.load_model_from_string(source)
    nodes = [each for node in model.graph.node for each in (*_slices(node, offset), node)]
    graph = onnx.GraphProto(node=nodes)
    model.graph.ClearField("node")
    model.graph.MergeFrom(graph)
    return bytes(model.SerializeToString())


def _slices(node: onnx.NodeProto, offset: int) -> list[onnx.NodeProto]:
    """The nodes that cut its caches, which it then reads instead."""
    if node.op_type != "GroupQueryAttention" or not any(node.input[_CACHES[0] :][:2]):
        return []
    rows, zero, end, total, is_long, start = (
        f"{node.output[0]} {part}" for part in ("offset", "zero", "end", "total", "is long", "start")
    )
    nodes = [
        *(
            helper.make_node("Constant", [], [name], value_ints=[n])
            for name, n in ((rows, offset), (zero, 0), (end, 1 << 62))
        ),
        helper.make_node("Cast", [node.input[_TOTAL_LENGTH]], [total], to=onnx.TensorProto.INT64),
        helper.make_node("Greater", [total, rows], [is_long]),
        helper.make_node("Where", [is_long, rows, zero], [start]),
    ]
    for place in _CACHES:
        cut = f"{node.output[0]} cache {place}"
        nodes.append(helper.make_node("Slice", [node.input[place], start, end], [cut]))
        node.input[place] = cut
    return nodes
