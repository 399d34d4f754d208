"""A model's structure, as the oracle reports it."""

from dataclasses import dataclass

import onnx

from gpuconform.core.errors import one_line
from gpuconform_cases.case import Array

MAX_TENSOR_BYTES = 2 << 30
"""For all that one run of the model computes, which the oracle holds at once."""


@dataclass(frozen=True)
class Outline:
    """A model with its functions inlined, and without its nodes that only compute constants."""

    nodes: list[onnx.NodeProto]
    reads: list[list[str]]
    """For each node: its inputs, then what its subgraphs take from outside."""
    constants: dict[str, Array]
    outputs: list[str]
    opsets: list[onnx.OperatorSetIdProto]
    ir_version: int

    def label(self, place: int) -> str:
        node = self.nodes[place]
        return one_line(f"{node.op_type} {node.name or next(filter(None, node.output), '')!r}", 200)
