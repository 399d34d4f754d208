"""What a run holds once it meets a whole graph. None of it starts before then."""

import functools

from gpuconform.analysis.graphs.tracing import Tracer
from gpuconform.core.configuration import Options, Toggle
from gpuconform.execution.examiner import Examiner
from gpuconform.execution.examiners import Examiners
from gpuconform.execution.executor import Executor
from gpuconform.execution.screen import Screen
from gpuconform.oracle.evaluation import Evaluator


class GraphJob:
    def __init__(self, examiners: Examiners) -> None:
        self._examiners = examiners
        self.evaluator = Evaluator()
        self._screens: dict[tuple[str, str], Screen] = {}
        self._tracers: dict[tuple[str, str], tuple[Examiner, Tracer]] = {}

    def tracer(self, examiner: Examiner) -> Tracer:
        """It remembers results for as long as the examiner is the same."""
        target, toggle = examiner.executor.target, examiner.executor.toggle
        key = target.name, toggle.name
        if target.optimizer and key not in self._screens:
            self._screens[key] = Screen(target, toggle.options, self.evaluator)
        if key not in self._tracers or self._tracers[key][0] is not examiner:
            examiner_with = functools.partial(self._examiner_with, examiner.executor)
            self._tracers[key] = examiner, Tracer(examiner_with, self.evaluator, self._screens.get(key))
        return self._tracers[key][1]

    def _examiner_with(self, plain: Executor, options: Options) -> Examiner:
        return self._examiners.of(plain.target, plain.toggle.plus(Toggle.of_options(options)))

    def close(self) -> None:
        self.evaluator.close()
        for screen in self._screens.values():
            screen.close()
