"""Asks the oracle, which runs in a worker because the CPU provider can crash too."""

import contextlib
import functools
from dataclasses import dataclass, replace
from typing import Any

from gpuconform.targets.base import ModelSource
from gpuconform.worker import Worker, WorkerDied
from gpuconform_cases.case import Array, Case, Feeds


@dataclass(frozen=True)
class Answer:
    outputs: list[Array] | None
    source: str = ""
    """cpu, numpy or folder."""
    problem: str = ""
    """Why the CPU provider gave no outputs."""
    refused: bool = False
    """The CPU provider took the model or its inputs to be invalid."""


class Truth:
    """What is known of one draw of one case. Each part is computed once, when it is first needed."""

    def __init__(self, worker: Worker, timeout: float, case: Case, draw: int) -> None:
        self._worker, self._timeout, self._case, self._draw = worker, timeout, case, draw
        self._cpu_survives = True
        self._bounds: dict[tuple[bool, bool], list[Array] | str] = {}

    @functools.cached_property
    def answer(self) -> Answer:
        on_cpu = self._ask("on_cpu")
        if on_cpu.outputs is not None:
            return on_cpu
        if (stored := self._case.expected(self._draw)) is not None:
            return replace(on_cpu, outputs=stored, source="folder", refused=False)
        stand_in = self._ask("by_node", self._cpu_survives)
        if stand_in.outputs is None:
            return replace(on_cpu, problem=f"{on_cpu.problem}; in numpy: {stand_in.problem}")
        return replace(on_cpu, outputs=stand_in.outputs, source=stand_in.source)

    @functools.cached_property
    def second_opinion(self) -> list[Array] | None:
        return self._ask("by_node", False).outputs

    def bounds(self, wide_sums: bool, *, around_cpu: bool = True) -> list[Array] | str:
        """How far each element may be off the answer or the second opinion, or why that is unknown."""
        key = (wide_sums, around_cpu)
        while key not in self._bounds:
            use_cpu = around_cpu and self._cpu_survives
            try:
                self._bounds[key] = self._call("bounds", wide_sums, use_cpu)
            except WorkerDied as death:
                if not use_cpu:
                    self._bounds[key] = str(death)
        return self._bounds[key]

    def _ask(self, method: str, *arguments: object) -> Answer:
        try:
            answer: Answer = self._call(method, *arguments)
        except WorkerDied as death:
            return Answer(None, problem=f"the oracle died: {death}")
        return answer

    def _call(self, method: str, *arguments: object) -> Any:
        try:
            feeds = self._case.feeds(self._draw)
            return self._worker.call(method, source_of(self._case), feeds, *arguments, timeout=self._timeout)
        except WorkerDied:
            self._cpu_survives = False
            raise


class Oracle:
    def __init__(self, timeout: float) -> None:
        self._worker = Worker("gpuconform.oracle.service:OracleService")
        self._timeout = timeout
        self._truths: dict[tuple[Case, int], Truth] = {}

    def start(self) -> None:
        self._worker.start()

    def truth(self, case: Case, draw: int) -> Truth:
        if (case, draw) not in self._truths:
            self._truths[case, draw] = Truth(self._worker, self._timeout, case, draw)
        return self._truths[case, draw]

    def refuses(self, source: ModelSource, feeds: Feeds) -> bool:
        """Whether the CPU provider takes a model that we derived from a case to be invalid."""
        with contextlib.suppress(WorkerDied):
            return bool(self._worker.call("on_cpu", source, feeds, timeout=self._timeout).refused)
        return False

    def forget(self) -> None:
        self._truths.clear()

    def close(self) -> None:
        self._worker.close()


def source_of(case: Case) -> ModelSource:
    return case.path or case.model().SerializeToString()
