"""Runs steps on a target in one configuration. Nothing else sends a program to a worker."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import replace

from gpuconform.core.configuration import Options, Toggle
from gpuconform.core.observation import Ending, Observation
from gpuconform.core.program import Program
from gpuconform.core.status import Status
from gpuconform.core.trial import Step
from gpuconform.execution.workers import SET_UP_SECONDS, Workers
from gpuconform.planning.programs import program_of
from gpuconform.system.worker import WorkerDied, WorkerHung
from gpuconform.targets.target import Target

_HEAVY_PATIENCE = 5


class Executor:
    def __init__(self, workers: Workers, target: Target, toggle: Toggle) -> None:
        self._workers, self.target, self.toggle = workers, target, toggle
        self._cold: dict[tuple[Step, int], Observation] = {}

    def run(self, steps: Sequence[Step], more: Options | None = None) -> list[Observation]:
        """From a cold cache. After a crash or a hang, the remaining steps go on from cold."""
        observed: list[Observation] = []
        while len(observed) < len(steps):
            observed += self._until_death(steps[len(observed) :], {**self.toggle.options, **(more or {})})
        return observed

    def cold(self, step: Step, repeat: int = 0) -> Observation:
        """A step alone. Each `repeat` runs once, however often it is asked for."""
        if (step, repeat) not in self._cold:
            [observation] = self.run([step])
            self._cold[step, repeat] = observation if repeat else self._explained(step, observation)
        return self._cold[step, repeat]

    def program(self, trials: Sequence[Sequence[Step]], options: Options) -> Program:
        return program_of(trials, options, lambda step: self.cold(Step.of(step.case)).outputs or [])

    def _explained(self, step: Step, observation: Observation) -> Observation:
        """A failure runs again under the options that make the target say what really went wrong."""
        if observation.failure not in (Status.ERROR, Status.CRASH) or not self.target.explaining_options:
            return observation
        [again] = self.run([step], self.target.explaining_options)
        if again.failure is not Status.ERROR:
            return observation
        if observation.ending is Ending.CRASH:
            return replace(observation, explanation=again.message)
        return replace(observation, ending=again.ending, message=again.message)

    def _until_death(self, steps: Sequence[Step], options: Options) -> Iterator[Observation]:
        program = self.program([steps], options)
        worker = self._workers.take_turn(self.target, self.toggle)
        worker.begin("execute", program)
        started = time.perf_counter()
        try:
            worker.receive(SET_UP_SECONDS)
            for step in steps:
                patience = _HEAVY_PATIENCE if any(map(self.target.is_heavy, step.cases)) else 1
                started = time.perf_counter()
                yield (observation := worker.receive(patience * self._workers.step_timeout))
                # A runtime may outlive a crash, of a tab or a device, but its models and cache do not.
                if observation.killed_worker:
                    return
        except WorkerDied as death:
            ending = Ending.TIMEOUT if isinstance(death, WorkerHung) else Ending.CRASH
            yield Observation(ending, str(death), seconds=time.perf_counter() - started)
