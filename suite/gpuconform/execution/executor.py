"""Runs steps on a target in one configuration. Nothing else sends a program to a worker."""

import functools
import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from gpuconform.core.configuration import Options, Toggle
from gpuconform.core.lowered_limits import A_HIGHER_LIMIT, LoweredLimit
from gpuconform.core.observation import Ending, Observation
from gpuconform.core.poses import NO_MAKER, Pose
from gpuconform.core.program import Program, Read
from gpuconform.core.simulation import A_SIMULATOR
from gpuconform.core.trace import TapRequest
from gpuconform.core.trial import Step
from gpuconform.execution.workers import SET_UP_SECONDS, Workers
from gpuconform.planning.programs import OutputsOf, program_of
from gpuconform.system.worker import WorkerDied, WorkerHung
from gpuconform.targets.target import Target
from gpuconform_wgsl import SUBGROUP_SIZES, uses_subgroups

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
    subgroup_size: int | None = None
    """The adapter's, at which shaders are simulated unless there is a pose."""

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

    def _observed(self, program: Program, patiences: Sequence[int]) -> Iterable[Observation]:
        if self.toggle.lowers:
            return self._under(self.toggle.lowers, program, patiences)
        pose = self.toggle.pose
        tap = replace(self.tap, pose=pose)
        if tap.is_dry or not self.toggle.simulates:
            return self._in_worker(program, patiences, tap)
        size = pose.subgroup_size if pose else self.subgroup_size or min(SUBGROUP_SIZES)
        simulating = replace(tap, traces=True, is_dry=True, simulated_subgroup_size=size)
        simulated = list(self._in_worker(program, patiences, simulating))
        # A driver has its own subgroup size and matrix shapes, whatever the pose says.
        sources = (shader.source for seen in simulated for shader in seen.shaders)
        is_beyond_it = any(seen.lacks == A_SIMULATOR for seen in simulated)
        if not (is_beyond_it and self.toggle.drives) or any(map(uses_subgroups, sources)):
            return simulated
        # If it lacks a feature or a limit of the pose, it runs other shaders, which do not count.
        both = zip(list(self._in_worker(program, patiences, tap)), simulated, strict=False)
        return [driven if set(driven.shaders) <= set(seen.shaders) else seen for driven, seen in both]

    def _under(
        self, limit: LoweredLimit, program: Program, patiences: Sequence[int]
    ) -> Iterator[Observation]:
        def posed_as(pose: Pose) -> list[Observation]:
            toggle = replace(self.toggle, lowers=None, pose=pose)
            return list(replace(self, toggle=toggle)._observed(program, patiences))

        plain = posed_as(NO_MAKER)
        lowered = (limit.name, limit.value_in(seen.trace for seen in plain))
        for before, seen in zip(plain, posed_as(replace(NO_MAKER, lowered_limits=(lowered,))), strict=False):
            is_declined = seen.ending in (Ending.REFUSAL, Ending.LIMIT) and before.ending is Ending.RESULT
            yield replace(seen, ending=Ending.UNSUPPORTED, lacks=A_HIGHER_LIMIT) if is_declined else seen

    def _in_worker(
        self, program: Program, patiences: Sequence[int], tap: TapRequest
    ) -> Iterator[Observation]:
        if self.lacks:
            message = f"{self.target.name} does not offer {', '.join(self.lacks)} here"
            yield from (Observation(Ending.UNSUPPORTED, message, lacks=self.lacks[0]) for _ in patiences)
            return
        worker = self.workers.of(self.target, self.toggle, traces=tap.traces)
        started = time.perf_counter()
        try:
            while not worker.call("execute", program, tap, timeout=SET_UP_SECONDS):
                # Only a new process can start cold.
                worker.close()
            for place, patience in enumerate(patiences, 1):
                started = time.perf_counter()
                observation = worker.receive(patience * self.workers.step_timeout)
                # A runtime may outlive a crash, of a tab or a device, but its models and cache do not.
                if observation.killed_worker:
                    yield observation
                    return
                if place == len(patiences):
                    # A death while the models are released counts against the last step.
                    worker.receive(SET_UP_SECONDS)
                yield observation
        except WorkerDied as death:
            ending = Ending.TIMEOUT if isinstance(death, WorkerHung) else Ending.CRASH
            yield Observation(ending, str(death), seconds=time.perf_counter() - started)
