"""Runs steps on a target in one configuration, through its worker processes."""

import contextlib
import dataclasses
import time
from collections import deque
from collections.abc import Sequence

from gpuconform.errors import BadInput
from gpuconform.status import Status
from gpuconform.targets.base import Description, Outcome, Target, Toggle
from gpuconform.trial import Step
from gpuconform.worker import Worker, WorkerDied, WorkerHung

# A short step limit is for hangs in a step, not for starting a device.
_SET_UP_SECONDS = 120
_HEAVY_PATIENCE = 5


class Workers:
    """The long-lived workers of each target and process environment."""

    def __init__(self, timeout: float) -> None:
        self.timeout = timeout
        self._rotas: dict[tuple[object, ...], deque[Worker]] = {}

    def of(self, target: Target, toggle: Toggle) -> Worker:
        """The one whose turn it is."""
        return self._rota(target, toggle)[0]

    def take_turn(self, target: Target, toggle: Toggle) -> Worker:
        rota = self._rota(target, toggle)
        rota.rotate(-1)
        return rota[-1]

    def _rota(self, target: Target, toggle: Toggle) -> deque[Worker]:
        key = (target.name, *sorted(toggle.environment.items()))
        if key not in self._rotas:
            # A toggle with a process of its own has one trial for each op, so it never waits for itself.
            count, arguments = 1 if toggle.environment else target.workers_in_turn, target.prepare()
            self._rotas[key] = deque(
                Worker(target.runtime, *arguments, environment=toggle.environment) for _ in range(count)
            )
        return self._rotas[key]

    def describe(self, target: Target) -> Description:
        try:
            description: Description = self.of(target, Toggle()).call("describe", timeout=_SET_UP_SECONDS)
        except WorkerDied as death:
            raise BadInput(f"{target.name} did not start ({death}); see `gpuconform doctor`") from None
        return description

    def close(self) -> None:
        while self._rotas:
            for worker in self._rotas.popitem()[1]:
                worker.close()


@dataclasses.dataclass(frozen=True)
class Rig:
    workers: Workers
    target: Target
    toggle: Toggle

    def run(self, steps: Sequence[Step]) -> list[Outcome]:
        """From a cold cache. After a crash or a hang, the remaining steps go on from cold."""
        worker, outcomes, alive = self.workers.take_turn(self.target, self.toggle), [], False
        for step in steps:
            work = step.work()
            if not alive:
                self._reset(worker)
            patience = _HEAVY_PATIENCE if any(map(self.target.is_heavy, step.cases)) else 1
            started = time.perf_counter()
            try:
                outcome = worker.call("run", work, timeout=patience * self.workers.timeout)
            except WorkerDied as death:
                failure = Status.TIMEOUT if isinstance(death, WorkerHung) else Status.CRASH
                outcome = Outcome(failure=failure, message=str(death))
            # A runtime may outlive a crash, of a tab or a device, but its models and cache do not.
            alive = not (outcome.failure and outcome.failure.kills_worker)
            outcomes.append(dataclasses.replace(outcome, seconds=time.perf_counter() - started))
        if alive and self.target.workers_in_turn > 1:
            worker.post("reset", self.toggle.options)
        return outcomes

    def _reset(self, worker: Worker) -> None:
        # A death in teardown is the previous trial's doing, and a new process is cold as well.
        with contextlib.suppress(WorkerDied):
            worker.call("reset", self.toggle.options, timeout=_SET_UP_SECONDS)
            return
        worker.call("reset", self.toggle.options, timeout=_SET_UP_SECONDS)

    def explain(self, step: Step, outcome: Outcome) -> Outcome:
        """Rerun a cold error under the options that make the target say what really went wrong."""
        if outcome.failure is not Status.ERROR or not self.target.explaining_options:
            return outcome
        verbose = self.toggle.plus(Toggle(options=self.target.explaining_options))
        [again] = dataclasses.replace(self, toggle=verbose).run([step])
        return (
            dataclasses.replace(outcome, message=again.message) if again.failure is Status.ERROR else outcome
        )
