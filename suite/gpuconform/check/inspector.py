"""Looks inside a model, through a worker, since a bad model can crash the CPU provider."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import onnx

from gpuconform.errors import one_line
from gpuconform.verdicts.compare import Verdict
from gpuconform.worker import Worker, WorkerDied
from gpuconform_cases.case import Array, Feeds

MAX_TENSOR_BYTES = 2 << 30
"""For all that one run of the model computes, which the oracle holds at once."""

_TIMEOUT_SECONDS = 600


class CannotInspect(Exception):
    """The oracle cannot evaluate the model node by node."""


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


class Inspector:
    def __init__(self, file: Path) -> None:
        self._file = file
        self._worker = self._new_worker(use_cpu=True)

    def _new_worker(self, *, use_cpu: bool) -> Worker:
        return Worker("gpuconform.check.inspector_service:InspectorService", self._file, use_cpu)

    def vet(self, feeds: Feeds, *, has_outputs: bool) -> str:
        """Why the model cannot be judged with these inputs, if it cannot."""
        for _ in range(2):
            try:
                return str(self._worker.call("vet", feeds, has_outputs, timeout=_TIMEOUT_SECONDS))
            except WorkerDied as death:
                problem = f"kills the oracle: {death}"
                self._worker = self._new_worker(use_cpu=False)
        return problem

    @functools.cached_property
    def outline(self) -> Outline:
        outline: Outline = self._call("outline")
        return outline

    def values(self, feeds: Feeds) -> dict[str, Array]:
        """Every tensor that is not a constant, as the oracle computes it."""
        return dict(self._call("values", feeds))

    def expose(self, tensors: Mapping[str, int], copy: Path) -> None:
        """Save a copy of the model that also gives these tensors, of these element types, as outputs."""
        self._call("expose", tensors, copy)

    def audit(self, feeds: Feeds, seen: Feeds, wide_sums: bool) -> dict[str, Verdict]:
        """A verdict on each tensor `seen` on the target, given the target's own values for the others."""
        return dict(self._call("audit", feeds, seen, wide_sums))

    def _call(self, method: str, *arguments: object) -> Any:
        try:
            return self._worker.call(method, *arguments, timeout=_TIMEOUT_SECONDS)
        except (WorkerDied, RuntimeError) as error:
            raise CannotInspect(one_line(str(error).strip().rpartition("\n")[2], 300)) from None

    def close(self) -> None:
        self._worker.close()
