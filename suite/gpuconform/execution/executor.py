"""Runs steps on a target in one configuration. Nothing else sends a program to a worker."""

import functools
import itertools
import time
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from gpuconform.core.configuration import Toggle
from gpuconform.core.observation import Ending, Observation
from gpuconform.core.program import Load, Program, Read
from gpuconform.core.status import Status
from gpuconform.core.trial import Step
from gpuconform.execution.packing import Packer, Steps
from gpuconform.execution.workers import SET_UP_SECONDS, Workers
from gpuconform.planning.programs import program_of
from gpuconform.system.worker import WorkerDied, WorkerHung
from gpuconform.targets.target import Target

_HEAVY_PATIENCE = 5

Explanations = dict[Hashable, Observation]
"""What a case does under the target's fullest validation, by the way in which it fails without."""


@dataclass(frozen=True)
class Packed:
    """A trial that ran in a shared context."""

    observed: list[Observation]
    after: Sequence[Steps]
    """The trials that went before it there."""


class Executor:
    def __init__(
        self,
        workers: Workers,
        target: Target,
        toggle: Toggle,
        packer: Packer | None = None,
        explanations: Explanations | None = None,
    ) -> None:
        """A target's executors may share `explanations`."""
        self._workers, self.target, self.toggle = workers, target, toggle
        self._packer = packer or Packer({})
        self._explanations = {} if explanations is None else explanations
        self._packed: dict[Steps, Packed] = {}
        self._fresh: dict[tuple[Step, int], Observation] = {}

    def run(self, steps: Sequence[Step]) -> list[Observation]:
        """In a context of their own. After a crash or a hang, the remaining steps go on in a new one."""
        observed: list[Observation] = []
        while len(observed) < len(steps):
            observed += self._until_death([steps[len(observed) :]])
        return observed

    def execute(self, program: Program) -> list[Observation]:
        """A program that no steps spell, up to any crash or hang."""
        return list(self._observed(program, [1 for each in program.instructions if isinstance(each, Read)]))

    def fresh(self, step: Step, repeat: int = 0) -> Observation:
        """A step in a context of its own. Each `repeat` runs once, however often it is asked for."""
        if (step, repeat) not in self._fresh:
            [seen] = self.run([step])
            if not repeat and self._wants_explaining(seen):
                [self._explanations[_manner(step, seen)]] = self._explainer.run([step])
            self._fresh[step, repeat] = seen if repeat else self.explained(step, seen)
        return self._fresh[step, repeat]

    def explained(self, step: Step, seen: Observation) -> Observation:
        """A failure, with what the target says of it under the options that make it tell the real cause."""
        if not self._wants_explaining(seen):
            return seen
        if (manner := _manner(step, seen)) not in self._explanations:
            packed = self._explainer.packed((step,))
            [self._explanations[manner]] = packed.observed if packed else self._explainer.run([step])
        if (again := self._explanations[manner]).failure is not Status.ERROR:
            return seen
        if seen.ending is Ending.CRASH:
            return replace(seen, explanation=again.message)
        return replace(seen, message=again.message)

    def cold(self, step: Step) -> Observation:
        """A step with only shaders that were compiled for it, in whichever context it has run."""
        packed = None if (step, 0) in self._fresh else self.packed((step,))
        return packed.observed[0] if packed else self.fresh(step)

    def expect(self, trials: Iterable[Steps]) -> None:
        """These will be asked for, and may share contexts."""
        is_new = (t for t in trials if t not in self._packed and not (len(t) == 1 and (*t, 0) in self._fresh))
        self._packer.add(t for t in is_new if not any(map(self._is_heavy, t)))

    def packed(self, trial: Steps) -> Packed | None:
        """None unless it was expected, and has come to its end in a shared context."""
        if trial in self._packer:
            self._run_together(self._packer.context_for(trial))
        # Only cold results are asked for twice.
        return self._packed.get(trial) if len(trial) == 1 else self._packed.pop(trial, None)

    def program(self, trials: Sequence[Sequence[Step]]) -> Program:
        return program_of(trials, self.toggle.options, lambda s: self.cold(Step.of(s.case)).outputs or [])

    def _run_together(self, trials: list[Steps]) -> None:
        events, ran = self._until_death(trials), []
        for trial in trials:
            observed = list(itertools.islice(events, len(trial)))
            ran.append((trial, observed))
            if observed[-1].killed_worker:
                observed += self.run(trial[len(observed) :])
                break
        for trial, observed in self._packer.proved_cold(ran):
            self._packed[trial] = Packed(observed, trials[: trials.index(trial)])
            if len(trial) == 1 and self._wants_explaining(*observed):
                self._explainer.expect([trial])

    def _wants_explaining(self, seen: Observation) -> bool:
        explains = self.target.explaining_options.items() <= self.toggle.options.items()
        return seen.ending in (Ending.ERROR, Ending.CRASH) and not explains

    @functools.cached_property
    def _explainer(self) -> "Executor":
        toggle = self.toggle.plus(Toggle(options=self.target.explaining_options))
        return Executor(self._workers, self.target, toggle, Packer(self._packer.seen_keys))

    def _is_heavy(self, step: Step) -> bool:
        return any(map(self.target.is_heavy, step.cases))

    def _until_death(self, trials: Sequence[Sequence[Step]]) -> Iterator[Observation]:
        patiences = [_HEAVY_PATIENCE if self._is_heavy(step) else 1 for step in itertools.chain(*trials)]
        return self._observed(self.program(trials), patiences)

    def _observed(self, program: Program, patiences: Iterable[int]) -> Iterator[Observation]:
        captures = any(isinstance(each, Load) and each.captured for each in program.instructions)
        stays_warm = captures and not self.target.cools_after_capture()
        worker = self._workers.take_turn(self.target, self.toggle, is_its_last=stays_warm)
        worker.begin("execute", program)
        started = time.perf_counter()
        try:
            worker.receive(SET_UP_SECONDS)
            for patience in patiences:
                started = time.perf_counter()
                yield (observation := worker.receive(patience * self._workers.step_timeout))
                # A runtime may outlive a crash, of a tab or a device, but its models and cache do not.
                if observation.killed_worker:
                    return
        except WorkerDied as death:
            ending = Ending.TIMEOUT if isinstance(death, WorkerHung) else Ending.CRASH
            yield Observation(ending, str(death), seconds=time.perf_counter() - started)


def _manner(step: Step, seen: Observation) -> Hashable:
    """A dead worker's last words differ from run to run."""
    message = seen.message.partition(";")[0] if seen.killed_worker else seen.message
    return step.cases, message, seen.shaders
