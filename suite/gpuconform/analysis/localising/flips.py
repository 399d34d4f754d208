"""Finds where a value that is rounded to an integer went the other way on the target."""

from collections.abc import Iterator, Mapping

import numpy as np
import onnx

from gpuconform.analysis.localising.records import Flip, Tie
from gpuconform.core.distance import distance
from gpuconform.numerics.gaps import VISIBLE, is_visible
from gpuconform.oracle.flat_run import FlatRun
from gpuconform_cases.case import Array

# The fraction at which each op's result jumps.
_JUMPS_AT = {"Ceil": 0.0, "Floor": 0.0, "Cast": 0.0, "Round": 0.5}
_INT8_LEVEL = 4
_QUANTIZE = ("QuantizeLinear", "DynamicQuantizeLinear")


def jumping(flat: FlatRun) -> list[int]:
    """The nodes where the least change in an input can change the result by a whole step."""
    return [place for place, node in enumerate(flat.nodes) if _jumps(node, flat)]


def _jumps(node: onnx.NodeProto, flat: FlatRun) -> bool:
    varying = [name for name in node.input if name not in flat.constants]
    if not varying or node.op_type in ("Shape", "Size"):
        return False
    takes_floats = any(flat.like(name).dtype.kind == "f" for name in varying)
    gives_steps = any(flat.like(name).dtype.kind != "f" for name in node.output if name)
    is_named_so = node.op_type.startswith(("QLinear", "DynamicQuantize", "Ceil", "Floor", "Round", "Sign"))
    return is_named_so or _rounds_activations(node) or (takes_floats and gives_steps)


def _rounds_activations(node: onnx.NodeProto) -> bool:
    """At accuracy level 4, a model asks for the inputs of a product to be rounded to int8."""
    return any(a.name == "accuracy_level" and a.i == _INT8_LEVEL for a in node.attribute)


def flips(flat: FlatRun, seen: Mapping[str, Array]) -> Iterator[Flip]:
    """`seen` has every tensor: the target's own where it showed one, and otherwise the oracle's."""
    for place in jumping(flat):
        node, written = flat.nodes[place], flat.written_by(place)
        name = next((name for name in written if flat.like(name).dtype.kind != "f"), written[0])
        got, due = seen[name], flat.tensors[name]
        if got.shape != due.shape:
            yield Flip(place, flat.node_name(place), abs(got.size - due.size), due.size, np.inf, None)
        elif (gap := distance(got, due)).any() and _is_a_step(node, got, due):
            tie = _nearest_tie(node, flat.tensors, seen, gap)
            yield Flip(place, flat.node_name(place), int((gap > 0).sum()), gap.size, float(gap.max()), tie)


def _is_a_step(node: onnx.NodeProto, got: Array, due: Array) -> bool:
    """A node that rounds only inside itself also passes on the last bits of its inputs."""
    return due.dtype.kind != "f" or node.op_type in _JUMPS_AT or is_visible(got, due, VISIBLE["float32"])


def _nearest_tie(
    node: onnx.NodeProto, oracle: Mapping[str, Array], seen: Mapping[str, Array], gap: Array
) -> Tie | None:
    due, got = _unrounded(node, oracle), _unrounded(node, seen)
    if due is None or got is None or not due.shape == got.shape == gap.shape:
        return None
    shifted = due.astype(np.float64) - _JUMPS_AT.get(node.op_type, 0.5)
    margin = np.where(gap > 0, np.abs(shifted - np.round(shifted)), np.inf)
    at = np.unravel_index(np.argmin(margin), gap.shape)
    return Tie([int(n) for n in at], float(due[at]), float(got[at]), float(margin[at]))


def _unrounded(node: onnx.NodeProto, values: Mapping[str, Array]) -> Array | None:
    """In f32, since the quotient's own rounding can be what lands it on the tie."""
    x = values[node.input[0]].astype(np.float32)
    if node.op_type not in _QUANTIZE:
        return x if node.op_type in _JUMPS_AT else None
    scale = values[node.input[1] if len(node.input) > 1 else node.output[1]].astype(np.float32)
    if scale.size == 1:
        return np.asarray(x / scale.item())
    attributes = {attribute.name: attribute.i for attribute in node.attribute}
    axis = attributes.get("axis", 1) % x.ndim
    if block := attributes.get("block_size"):
        return np.asarray(x / scale.take(np.arange(x.shape[axis]) // block, axis))
    return np.asarray(x / scale.reshape(-1, *[1] * (x.ndim - axis - 1)))
