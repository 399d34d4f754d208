"""What one process runs trials with: the targets' workers, the oracle, and an examiner for each toggle."""

import os
import sys
from collections.abc import Mapping
from dataclasses import replace

from gpuconform.core.configuration import Description, Toggle
from gpuconform.core.errors import one_line
from gpuconform.core.settings import Settings
from gpuconform.core.trace import NO_TAP, TAP
from gpuconform.execution import canary
from gpuconform.execution.examiner import Examiner
from gpuconform.execution.executor import KEPT_DEVICE, Executor
from gpuconform.execution.workers import Workers
from gpuconform.oracle.client import Oracle
from gpuconform.system import adapter
from gpuconform.targets.target import Target


class Examiners:
    def __init__(
        self, settings: Settings, oracle: Oracle | None = None, found: Mapping[str, Description] = {}
    ) -> None:
        """`found` has the descriptions that another process of the run has asked for, by target."""
        if settings.subgroup_size:
            os.environ.update(adapter.subgroup_variables(settings.subgroup_size))
        self.workers = Workers(settings.step_timeout)
        self.oracle = oracle or Oracle(max(settings.step_timeout, Settings.step_timeout))
        self._keeps_devices, self.found = settings.packing, dict(found)
        self._examiners: dict[tuple[str, str], Examiner] = {}

    def describe(self, target: Target) -> Description:
        """It names the tap only if the tap has been seen to work."""
        if target.name not in self.found:
            found: Description = self.workers.ask(target, "describe")
            tapped = Executor(self.workers, target, Toggle())
            if self._keeps_devices and TAP in found.capabilities and (problem := canary.tap_problem(tapped)):
                self.workers.close(target.name)
                canary.check(replace(tapped, tap=NO_TAP))
                found = replace(found, capabilities=found.capabilities - {TAP})
                said = f"{target.name} runs without the tap, and so more slowly: {one_line(problem, 300)}"
                print(f"gpuconform: {said}", file=sys.stderr)
            self.found[target.name] = found
        return self.found[target.name]

    def of(self, target: Target, toggle: Toggle) -> Examiner:
        if (key := (target.name, toggle.name)) not in self._examiners:
            found = self.describe(target)
            offered = found.capabilities
            tap = KEPT_DEVICE if self._keeps_devices and TAP in offered else NO_TAP
            lacks = sorted(toggle.needs - offered)
            if toggle.simulates and toggle.environment:
                found = self.workers.ask(target, "describe", toggle)
            executor = Executor(self.workers, target, toggle, tap, lacks, found.subgroup_size)
            self._examiners[key] = Examiner(executor, self.oracle)
        return self._examiners[key]

    def forget(self) -> None:
        """Drop the answers and the cold results so far, so that memory does not grow with the run."""
        self.oracle.forget()
        self._examiners.clear()

    def close(self) -> None:
        self.forget()
        self.oracle.close()
        self.workers.close()
