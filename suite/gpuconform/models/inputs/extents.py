"""Finds the extents that a model needs although it declares them as symbolic, such as a head's size."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence

import onnx

from gpuconform.models.configs import Config, image_sides
from gpuconform.oracle.flat_run import graphs_in, nodes_in
from gpuconform_cases.folders import declared_extent

# By the name of a dimension: the settings that may give its extent.
_SETTINGS = {
    r"kv_cache_dim|head_(size|dim)": ("head_size", "head_dim", "d_kv", "head_size_by_division"),
    r"heads$": ("num_key_value_heads", "num_attention_heads"),
    r"channel": ("num_channels",),
    r"^encoder_sequence_length$": ("nb_max_frames",),
    r"^encoder_sequence_length": ("max_source_positions",),
}
_ALWAYS_FREE = re.compile("batch|len|seq", re.IGNORECASE)
_KEEP_SHAPE = {"Identity", "Cast", "DequantizeLinear"}
_KEEP_WIDTH = {"Identity", "Cast", "Add", "RotaryEmbedding"}
# For each attention op, the places of its past key and value.
_PASTS = {"GroupQueryAttention": (3, 4), "SparseAttention": (3, 4), "MultiHeadAttention": (6, 7)}


def configured(symbols: Iterable[str], config: Config) -> dict[str, int]:
    known = {key: value for key, value in config.items() if type(value) is int and value > 0}
    if {"hidden_size", "num_attention_heads"} <= known.keys():
        known["head_size_by_division"] = known["hidden_size"] // known["num_attention_heads"]
    cropped = ("crop_size",) if config.get("do_center_crop", True) else ()
    if sides := image_sides(config, *cropped, "size", "image_size"):
        known["height"], known["width"] = sides
    extents = {}
    for symbol in symbols:
        keys = [key for pattern, each in _SETTINGS.items() if re.search(pattern, symbol) for key in each]
        keys += [] if _ALWAYS_FREE.search(symbol) else [symbol]
        if key := next((key for key in keys if key in known), None):
            extents[symbol] = known[key]
    return extents


class Structure:
    """What a graph's nodes and weights say of its tensors, without running it."""

    def __init__(self, graph: onnx.GraphProto) -> None:
        self.nodes, graphs = list(nodes_in(graph)), list(graphs_in(graph))
        self._writers = {name: node for node in self.nodes for name in node.output if name}
        self._weights = {x.name: x.dims for each in graphs for x in each.initializer}
        self._declared = {
            x.name: x.type.tensor_type.shape.dim for g in graphs for x in (*g.input, *g.value_info)
        }
        self._readers: dict[str, list[tuple[onnx.NodeProto, int]]] = {}
        for node in self.nodes:
            for place, name in enumerate(node.input):
                self._readers.setdefault(name, []).append((node, place))

    def uses(self, name: str, through: Iterable[str]) -> Iterator[tuple[onnx.NodeProto, int]]:
        """The nodes that read a tensor, and in which place, also after it has passed `through` such ops."""
        waiting, seen = [name], {name, ""}
        while waiting:
            for node, place in self._readers.get(waiting.pop(), ()):
                yield node, place
                if node.op_type in through and (place == 0 or node.op_type == "Concat"):
                    waiting += [output for output in node.output if output not in seen]
                    seen.update(node.output)

    def shape_of(self, name: str, inputs: Mapping[str, Sequence[int]] = {}) -> Sequence[int]:
        """Of a weight, or of one of these inputs. It is empty for any other tensor."""
        while (node := self._writers.get(name)) and node.op_type in _KEEP_SHAPE and node.input:
            name = node.input[0]
        if node and node.op_type == "Constant" and node.attribute:
            return list(node.attribute[0].t.dims)
        return list(self._weights.get(name, inputs.get(name, ())))

    def needed(self, name: str) -> dict[int, int]:
        """By axis, the extents that the nodes which read an input must be given."""
        each = (self._needed_by(node, place) for node, place in self.uses(name, _KEEP_SHAPE))
        return {axis: extent for needs in each for axis, extent in needs.items() if extent}

    def _needed_by(self, node: onnx.NodeProto, place: int) -> dict[int, int]:
        op, given = node.op_type, {a.name: a.i for a in node.attribute}
        if place in _PASTS.get(op, ()) and (heads := given.get("num_heads")):
            kv_heads, is_packed = given.get("kv_num_heads", heads), not node.input[1]
            return {1: kv_heads, 3: self._width(node.input[0]) // (heads + 2 * kv_heads * is_packed)}
        if place or len(node.input) < 2 or not (weights := self.shape_of(node.input[1])):
            return {}
        match op, list(weights):
            case "Conv", [_, channels, *_]:
                return {1: channels * given.get("group", 1)}
            case "MatMul", [*_, depth, _]:
                return {-1: depth}
            case "Gemm", [rows, columns]:
                return {1 - given.get("transA", 0): columns if given.get("transB") else rows}
            case "MatMulNBits", _:
                return {-1: given.get("K", 0)}
        return {}

    def _width(self, name: str) -> int:
        """The extent of a tensor's last axis, or 0 if that is not known."""
        declared = list(map(declared_extent, self._declared.get(name, ())))
        if declared and isinstance(declared[-1], int) and declared[-1] > 0:
            return declared[-1]
        if (node := self._writers.get(name)) is None or not node.input:
            return 0
        if node.op_type == "MatMul":
            return [0, *self.shape_of(node.input[-1])][-1]
        if node.op_type in _KEEP_WIDTH:
            return self._width(node.input[0])
        return next((a.i for a in node.attribute if a.name == "N"), 0)
