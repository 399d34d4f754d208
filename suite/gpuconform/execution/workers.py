"""The long-lived worker processes of each target."""

from collections import deque
from typing import Any

from gpuconform.core.configuration import Toggle
from gpuconform.core.errors import BadInput
from gpuconform.system.worker import Worker, WorkerDied
from gpuconform.targets.target import Target

# A short step limit is for hangs in a step, not for starting a device.
SET_UP_SECONDS = 120

_INTERPRETER = "gpuconform.targets.interpreter:Interpreter"


class Workers:
    def __init__(self, step_timeout: float, *, in_turns: bool = True) -> None:
        self.step_timeout, self._in_turns = step_timeout, in_turns
        self._rotas: dict[tuple[object, ...], deque[Worker]] = {}
        self._spent: set[Worker] = set()

    def start(self, target: Target) -> None:
        self._rota(target, Toggle())[0].start()

    def ask(self, target: Target, question: str, toggle: Toggle | None = None) -> Any:
        """`describe` or `kernels`."""
        try:
            return self._rota(target, toggle or Toggle())[0].call(question, timeout=SET_UP_SECONDS)
        except WorkerDied as death:
            raise BadInput(f"{target.name} did not start ({death}); see `gpuconform doctor`") from None

    def take_turn(self, target: Target, toggle: Toggle, *, is_its_last: bool = False) -> Worker:
        """After its last turn, a worker starts anew."""
        rota = self._rota(target, toggle)
        rota.rotate(-1)
        if (worker := rota[-1]) in self._spent:
            self._spent.remove(worker)
            worker.close()
        if is_its_last:
            self._spent.add(worker)
        return worker

    def _rota(self, target: Target, toggle: Toggle) -> deque[Worker]:
        key = (target.name, *sorted(toggle.environment.items()))
        if key not in self._rotas:
            # A toggle with a process of its own has one trial for each op, so it never waits for itself.
            count = target.workers_in_turn if self._in_turns and not toggle.environment else 1
            arguments = target.prepare()
            self._rotas[key] = deque(
                Worker(_INTERPRETER, target.runtime, *arguments, environment=toggle.environment)
                for _ in range(count)
            )
        return self._rotas[key]

    def close(self) -> None:
        while self._rotas:
            for worker in self._rotas.popitem()[1]:
                worker.close()
