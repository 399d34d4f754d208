"""What a run holds once it meets a whole graph. None of it starts before then."""

import functools
import tempfile
from pathlib import Path

from gpuconform.analysis.graphs.attribution import Attributor
from gpuconform.analysis.graphs.probes import Probes
from gpuconform.analysis.localising.localiser import localise
from gpuconform.analysis.localising.records import BadNode
from gpuconform.core.configuration import Options, Toggle
from gpuconform.core.verdict import Result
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
        self._attributor: Attributor | None = None
        self._cures_of_crashes: list[str] = []

    def attributor(self, examiner: Examiner) -> Attributor:
        """It remembers results for as long as the examiner is the same."""
        target, toggle = examiner.executor.target, examiner.executor.toggle
        key = target.name, toggle.name
        if target.optimizer and key not in self._screens:
            self._screens[key] = Screen(target, target.optimizer, toggle.options, self.evaluator)
        if self._attributor is None or self._attributor.probes.examiner is not examiner:
            examiner_with = functools.partial(self._examiner_with, examiner.executor)
            probes = Probes(examiner_with, self.evaluator, self._screens.get(key))
            bad_nodes = functools.partial(self._bad_nodes, examiner)
            self._attributor = Attributor(probes, bad_nodes, self._cures_of_crashes)
        return self._attributor

    def _examiner_with(self, plain: Executor, options: Options) -> Examiner:
        return self._examiners.of(plain.target, plain.toggle.plus(Toggle.of_options(options)))

    def _bad_nodes(self, examiner: Examiner, failed: Result) -> list[BadNode]:
        with tempfile.TemporaryDirectory(prefix="gpuconform-") as scratch:
            return localise(examiner, self._examiners.oracle, failed, Path(scratch)).bad

    def close(self) -> None:
        self.evaluator.close()
        for screen in self._screens.values():
            screen.close()
