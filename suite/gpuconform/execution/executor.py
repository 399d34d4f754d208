"""Runs steps on a target in one configuration. Nothing else sends a program to a worker."""

import functools
import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from gpuconform.core.configuration import Options, Toggle
from gpuconform.core.observation import Ending, Observation
from gpuconform.core.program import Program, Read
from gpuconform.core.trace import TapRequest
from gpuconform.core.trial import Step
from gpuconform.execution.workers import SET_UP_SECONDS, Workers
from gpuconform.planning.programs import OutputsOf, program_of
from gpuconform.system.worker import WorkerDied, WorkerHung
from gpuconform.targets.target import Target

KEPT_DEVICE = TapRequest(keeps_device=True)

_HEAVY_PATIENCE = 5


@dataclass(frozen=True)
class Executor:
    workers: Workers
    target: Target
    toggle: Toggle
    tap: TapRequest = KEPT_DEVICE
    lacks: Sequence[str] = ()
    """The capabilities that the toggle needs and the target does not offer. With any, nothing runs."""

    def with_options(self, options: Options) -> "Executor":
        return replace(self, toggle=self.toggle.plus(Toggle(options=options)))

    def run(self, steps: Sequence[Step], outputs_of: OutputsOf | None = None) -> list[Observation]:
        """Run the steps in a new context. After a crash or a hang, the rest go on in another."""
        observed: list[Observation] = []
        while rest := steps[len(observed) :]:
            patiences = [_HEAVY_PATIENCE if any(map(self.target.is_heavy, s.cases)) else 1 for s in rest]
            observed += self._observed(self.program(rest, outputs_of), patiences)
        return observed

    def execute(self, program: Program) -> list[Observation]:
        """Run a program that no steps spell, up to any crash or hang."""
        return list(self._observed(program, [1 for each in program.instructions if isinstance(each, Read)]))

    def program(self, steps: Sequence[Step], outputs_of: OutputsOf | None = None) -> Program:
        """A captured step needs the outputs of its plain run, which is made unless `outputs_of` has them."""
        plain_run = functools.cache(lambda case: self.run([Step.of(case)])[0].outputs or [])
        return program_of(steps, self.toggle.options, outputs_of or plain_run)

    def _observed(self, program: Program, patiences: Iterable[int]) -> Iterator[Observation]:
        if self.lacks:
            message = f"{self.target.name} does not offer {', '.join(self.lacks)} here"
            yield from (Observation(Ending.UNSUPPORTED, message, lacks=self.lacks[0]) for _ in patiences)
            return
        worker = self.workers.of(self.target, self.toggle, traces=self.tap.traces)
        started = time.perf_counter()
        try:
            while not worker.call("execute", program, self.tap, timeout=SET_UP_SECONDS):
                # Only a new process can start cold.
                worker.close()
            for patience in patiences:
                started = time.perf_counter()
                yield (observation := worker.receive(patience * self.workers.step_timeout))
                # A runtime may outlive a crash, of a tab or a device, but its models and cache do not.
                if observation.killed_worker:
                    return
        except WorkerDied as death:
            ending = Ending.TIMEOUT if isinstance(death, WorkerHung) else Ending.CRASH
            yield Observation(ending, str(death), seconds=time.perf_counter() - started)
