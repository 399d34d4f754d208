"""Asks the oracle, which runs in a worker because the CPU provider can crash too."""

from dataclasses import replace
from typing import Any

from gpuconform.core.configuration import Precision
from gpuconform.core.verdict import Truth
from gpuconform.oracle import rotary_offset
from gpuconform.oracle.memory import Memory
from gpuconform.oracle.question import Question
from gpuconform.system.worker import Worker, WorkerDied, WorkerHung
from gpuconform_cases.case import Case, Feeds, ModelSource


class Oracle:
    def __init__(self, timeout: float) -> None:
        self._worker = Worker("gpuconform.oracle.service:OracleService")
        self._timeout = timeout
        self._memory = Memory()

    def truth(self, case: Case, draw: int, promised: Precision) -> Truth:
        return self._memory.recall(case, draw, promised, lambda: self._asked(case, draw, promised))

    def in_numpy(self, case: Case, draw: int, offset: int = 0) -> Truth:
        """The outputs without any help from the CPU provider."""
        return self._answer("in_numpy", rotary_offset.applied(case.source(), offset), case.feeds(draw))

    def refuses(self, source: ModelSource, feeds: Feeds) -> bool:
        """Whether the CPU provider takes a model that we derived from a case to be invalid."""
        return self._answer("on_cpu", source, feeds).refused

    def call(self, method: str, *arguments: object, timeout: float = 0) -> Any:
        return self._worker.call(method, *arguments, timeout=max(timeout, self._timeout))

    def forget(self) -> None:
        self._memory.forget()

    def close(self) -> None:
        self._worker.close()

    def _asked(self, case: Case, draw: int, promised: Precision) -> Truth:
        source = rotary_offset.applied(case.source(), promised.rotary_offset)
        question = Question(source, case.feeds(draw), promised, case.expected(draw))
        try:
            truth: Truth = self.call("answer", question)
        except WorkerHung:
            return self._answer("answer", replace(question, ask_numpy=False))
        except WorkerDied:
            return self._answer("answer", replace(question, use_cpu=False))
        return truth

    def _answer(self, method: str, *arguments: object) -> Truth:
        try:
            truth: Truth = self.call(method, *arguments)
        except WorkerDied as death:
            return Truth(problem=f"the oracle died: {death}")
        return truth
