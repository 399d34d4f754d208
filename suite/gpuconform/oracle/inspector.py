"""Looks inside a model, through the oracle's worker, since a bad model can crash the CPU provider."""

import functools
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from gpuconform.core.configuration import Precision
from gpuconform.core.errors import one_line
from gpuconform.core.verdict import Verdict
from gpuconform.oracle.client import Oracle
from gpuconform.oracle.outline import Outline
from gpuconform.system.worker import WorkerDied
from gpuconform_cases.case import Array, Feeds

_TIMEOUT_SECONDS = 600


class CannotInspect(Exception):
    """The oracle cannot evaluate the model node by node."""


class Inspector:
    def __init__(self, oracle: Oracle, file: Path) -> None:
        self._oracle, self._file, self._use_cpu = oracle, file, True

    def vet(self, feeds: Feeds, *, has_outputs: bool) -> str:
        """Why the model cannot be judged with these inputs, if it cannot."""
        for _ in range(2):
            try:
                return str(self._ask("vet", feeds, has_outputs))
            except WorkerDied as death:
                problem = f"kills the oracle: {death}"
                self._use_cpu = False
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

    def audit(self, feeds: Feeds, seen: Feeds, promised: Precision) -> dict[str, Verdict]:
        """A verdict on each tensor `seen` on the target, given the target's own values for the others."""
        return dict(self._call("audit", feeds, seen, promised))

    def _call(self, method: str, *arguments: object) -> Any:
        try:
            return self._ask(method, *arguments)
        except (WorkerDied, RuntimeError) as error:
            raise CannotInspect(one_line(str(error).strip().rpartition("\n")[2], 300)) from None

    def _ask(self, question: str, *arguments: object) -> Any:
        given = self._file, self._use_cpu, question, *arguments
        return self._oracle.call("inspect", *given, timeout=_TIMEOUT_SECONDS)
