"""Asks the oracle, which runs in a worker because the CPU provider can crash too."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from gpuconform.core.configuration import Precision
from gpuconform.core.verdict import Truth
from gpuconform.oracle.memory import Memory
from gpuconform.system.worker import Worker, WorkerDied
from gpuconform_cases.case import Case, Feeds, ModelSource


class Oracle:
    def __init__(self, timeout: float) -> None:
        self._worker = Worker("gpuconform.oracle.service:OracleService")
        self._timeout = timeout
        self._memory = Memory()

    def truth(self, case: Case, draw: int, promised: Precision) -> Truth:
        return self._recalled(self._first, case, draw, promised)

    def second_opinion(self, case: Case, draw: int, promised: Precision) -> Truth:
        return self._recalled(self._second, case, draw, promised)

    def refuses(self, source: ModelSource, feeds: Feeds) -> bool:
        """Whether the CPU provider takes a model that we derived from a case to be invalid."""
        return self._answer("on_cpu", source, feeds).refused

    def call(self, method: str, *arguments: object, timeout: float = 0) -> Any:
        return self._worker.call(method, *arguments, timeout=max(timeout, self._timeout))

    def forget(self) -> None:
        self._memory.forget()

    def close(self) -> None:
        self._worker.close()

    def _recalled(
        self, ask: Callable[[Case, int, Precision], Truth], case: Case, draw: int, promised: Precision
    ) -> Truth:
        return self._memory.recall(case, draw, (ask.__name__, promised), lambda: ask(case, draw, promised))

    def _first(self, case: Case, draw: int, promised: Precision) -> Truth:
        given = case.source(), case.feeds(draw)
        truth: Truth
        try:
            truth, use_cpu = self.call("on_cpu", *given), True
        except WorkerDied as death:
            truth, use_cpu = Truth(problem=f"the oracle died: {death}"), False
        if truth.outputs is None and (stored := case.expected(draw)) is not None:
            truth = Truth(stored, source="folder")
        elif truth.outputs is None:
            stand_in = self._answer("by_node", *given, use_cpu)
            if stand_in.outputs is None:
                return replace(truth, problem=f"{truth.problem}; in numpy: {stand_in.problem}")
            truth = replace(truth, outputs=stand_in.outputs, source=stand_in.source)
        return self._with_bounds(truth, *given, promised, use_cpu)

    def _second(self, case: Case, draw: int, promised: Precision) -> Truth:
        given = case.source(), case.feeds(draw)
        first, second = self.truth(case, draw, promised), self._answer("by_node", *given, False)
        if second.outputs is None:
            return second
        if [y.shape for y in second.outputs] == [y.shape for y in first.outputs or []]:
            return replace(second, bounds=first.bounds)
        return self._with_bounds(second, *given, promised, use_cpu=False)

    def _answer(self, method: str, *arguments: object) -> Truth:
        try:
            truth: Truth = self.call(method, *arguments)
        except WorkerDied as death:
            return Truth(problem=f"the oracle died: {death}")
        return truth

    def _with_bounds(
        self, truth: Truth, source: ModelSource, feeds: Feeds, promised: Precision, use_cpu: bool
    ) -> Truth:
        try:
            found = self.call("bounds", source, feeds, promised, use_cpu)
        except WorkerDied:
            found = self._answer("bounds", source, feeds, promised, False)
        return replace(truth, bounds=found.bounds, problem=found.problem or truth.problem)
