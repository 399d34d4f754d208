"""Holds each node's result on the CPU provider to what numpy makes of the same inputs."""

from collections.abc import Iterator

import numpy as np

from gpuconform.numerics.compare import compare
from gpuconform.numerics.graph import Arrays, Call, Values, inputs_of
from gpuconform.oracle import settlements
from gpuconform.oracle.nodewise import Nodewise, RunnableNode

# The most elements that a node may read and write. onnx.reference loops in Python for many ops.
_LARGEST_DEFINED, _LARGEST_EVALUATED, _LARGEST_SEARCHED = 1 << 21, 1 << 16, 1 << 13
_SEARCHES = {"NonMaxSuppression", "RoiAlign"}
_RANDOM = {"RandomNormalLike", "RandomUniformLike", "Bernoulli", "Multinomial"}


def disputes(graph: Nodewise, values: Values, allowances: Values) -> Iterator[tuple[RunnableNode, str]]:
    """The nodes on which the two differ by more than both may be off, each with how."""
    for node in graph.nodes:
        names = [name for name in node.proto.output if name]
        first, inputs = [values[name] for name in names], inputs_of(node, values)
        if not _can_be_asked(node, inputs, sum(y.size for y in first)):
            continue
        try:
            second = [y for y in node.in_numpy(inputs) if y is not None]
        except Exception:
            # numpy does not cover every attribute, opset and empty tensor.
            continue
        # Types follow from the schema, which only the CPU provider reads.
        second = [y.astype(due.dtype, copy=False) for y, due in zip(second, first, strict=True)]
        verdict = compare(second, first, [2 * allowances.get(name, np.zeros(())) for name in names])
        if verdict.flaws:
            yield node, f"{node.name}: in numpy, {verdict.message}"


def _can_be_asked(node: RunnableNode, inputs: Arrays, outputs: int) -> bool:
    call, read = Call(node, inputs), sum(x.size for x in inputs if x is not None)
    is_random = node.name in _RANDOM or (node.name == "Dropout" and np.any(call.input(2)))
    # Inside a subgraph, onnx.reference would run without our definitions and settlements.
    has_subgraph = any(attribute.HasField("g") for attribute in node.proto.attribute)
    limit = _LARGEST_SEARCHED if node.name in _SEARCHES else _LARGEST_EVALUATED
    return (
        bool(inputs)
        and read + outputs <= (_LARGEST_DEFINED if node.definition else limit)
        and not (is_random or has_subgraph)
        and not settlements.applies(settlements.CPU_IS_WRONG + settlements.NUMPY_IS_WRONG, call)
    )
