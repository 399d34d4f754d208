"""Finds where a value that is rounded to an integer went the other way on the target."""

from collections.abc import Mapping

import numpy as np
import onnx

from gpuconform.app.check.pieces import Trace
from gpuconform.core.distance import distance
from gpuconform_cases.case import Array

# The fraction at which each op's result jumps.
_JUMPS_AT = {"Ceil": 0.0, "Floor": 0.0, "Cast": 0.0, "Round": 0.5}
_QUANTIZE = ("QuantizeLinear", "DynamicQuantizeLinear")


def jumps(node: onnx.NodeProto, trace: Trace) -> bool:
    """Whether the least change in its input can change its result by a whole step."""
    if not node.input or node.input[0] not in trace.values or node.op_type in ("Shape", "Size"):
        return False
    takes_floats = trace[node.input[0]].dtype.kind == "f"
    gives_steps = any(trace[name].dtype.kind != "f" for name in node.output if name)
    return node.op_type.startswith(("QLinear", "Ceil", "Floor", "Round")) or (takes_floats and gives_steps)


def first_flip(trace: Trace, seen: Mapping[str, Array]) -> str:
    """In words, or empty if every such result is the oracle's."""
    for place, node in enumerate(trace.outline.nodes):
        if not jumps(node, trace):
            continue
        name = next((name for name in node.output if name and trace[name].dtype.kind != "f"), node.output[0])
        if name not in seen or seen[name].shape != trace[name].shape:
            continue
        if (gap := distance(seen[name], trace[name])).any():
            return (
                f"the first integers to differ are those of {trace.outline.label(place)}: "
                f"{np.count_nonzero(gap)} of {gap.size}, by up to {gap.max():g}"
                f"{_nearness(node, trace, seen, gap)}"
            )
    return ""


def _nearness(node: onnx.NodeProto, trace: Trace, seen: Mapping[str, Array], gap: Array) -> str:
    on_target = Trace(trace.name, trace.outline, trace.values | dict(seen))
    due, got = (_unrounded(node, values) for values in (trace, on_target))
    if due is None or got is None or not due.shape == got.shape == gap.shape:
        return ""
    shifted = due.astype(np.float64) - _JUMPS_AT.get(node.op_type, 0.5)
    margin = np.where(gap > 0, np.abs(shifted - np.round(shifted)), np.inf)
    at = np.unravel_index(np.argmin(margin), gap.shape)
    target_side = f" and the target {got[at]:.9g}" if node.input[0] in seen else ""
    return (
        f"; at {[int(n) for n in at]} the oracle rounds {due[at]:.9g}{target_side}, "
        f"{margin[at]:.2g} of a step from the tie"
    )


def _unrounded(node: onnx.NodeProto, trace: Trace) -> Array | None:
    """In f32, since the quotient's own rounding can be what lands it on the tie."""
    x = trace[node.input[0]].astype(np.float32)
    if node.op_type not in _QUANTIZE:
        return x if node.op_type in _JUMPS_AT else None
    scale = trace[node.input[1] if len(node.input) > 1 else node.output[1]].astype(np.float32)
    if scale.size == 1:
        return np.asarray(x / scale.item())
    attributes = {attribute.name: attribute.i for attribute in node.attribute}
    axis = attributes.get("axis", 1) % x.ndim
    if block := attributes.get("block_size"):
        return np.asarray(x / scale.take(np.arange(x.shape[axis]) // block, axis))
    return np.asarray(x / scale.reshape(-1, *[1] * (x.ndim - axis - 1)))
