"""Looks inside a model, through the oracle's worker, since a bad model can crash the CPU provider."""

import contextlib
from pathlib import Path
from typing import Any

from gpuconform.core.errors import one_line
from gpuconform.core.verdict import Truth
from gpuconform.oracle.client import Oracle
from gpuconform.oracle.flat_run import FlatRun
from gpuconform.oracle.tensors import Tensors
from gpuconform.system.worker import WorkerDied
from gpuconform_cases.case import Feeds

_TIMEOUT_SECONDS = 600


class CannotInspect(Exception):
    """The oracle cannot evaluate the model node by node."""


class Inspector:
    def __init__(self, oracle: Oracle, file: Path, scratch: Path) -> None:
        """The model has no local functions, and each of its nodes has a name."""
        self._oracle, self._file, self._scratch, self._use_cpu = oracle, file, scratch, True

    def inferred_bytes(self, feeds: Feeds) -> int:
        try:
            return int(self._ask("inferred_bytes", {name: x.shape for name, x in feeds.items()}))
        except CannotInspect:
            return 0

    def answer(self, feeds: Feeds) -> Truth:
        """The outputs, without bounds: from the CPU provider if it runs the model, or else node by node."""
        try:
            truth: Truth = self._ask("on_cpu", feeds)
        except CannotInspect as death:
            truth, self._use_cpu = Truth(problem=f"the CPU provider dies: {death}"), False
        if truth.outputs is not None or truth.refused:
            return truth
        try:
            flat = self.flat_run("", feeds)
        except CannotInspect as reason:
            return Truth(problem=f"{truth.problem}; node by node: {reason}")
        return Truth([flat.tensors[name] for name in flat.outputs], source="numpy")

    def unload(self) -> None:
        """Frees the weights, until the next answer."""
        with contextlib.suppress(CannotInspect):
            self._ask("unload")

    def flat_run(self, name: str, feeds: Feeds) -> FlatRun:
        flat: FlatRun = self._ask("flat_run", name, feeds, self._scratch)
        return flat

    def strays(self, flat: FlatRun, seen: Tensors, level: float) -> list[int]:
        return list(self._ask("strays", flat, seen, level))

    def in_f32(self, flat: FlatRun) -> Tensors:
        tensors: Tensors = self._ask("in_f32", flat)
        return tensors

    def _ask(self, question: str, *arguments: object) -> Any:
        given = self._file, self._use_cpu, question, *arguments
        try:
            return self._oracle.call("inspect", *given, timeout=_TIMEOUT_SECONDS)
        except (WorkerDied, RuntimeError) as error:
            raise CannotInspect(one_line(str(error).strip().rpartition("\n")[2], 300)) from None
