"""The long-lived worker processes of each target."""

from typing import Any

from gpuconform.core.configuration import Toggle
from gpuconform.core.errors import BadInput
from gpuconform.system.worker import Worker, WorkerDied
from gpuconform.targets.target import Target

# A short step limit is for hangs in a step, not for starting a device.
SET_UP_SECONDS = 120

_INTERPRETER = "gpuconform.targets.interpreter:Interpreter"


class Workers:
    def __init__(self, step_timeout: float) -> None:
        self.step_timeout = step_timeout
        self._workers: dict[tuple[object, ...], Worker] = {}

    def of(self, target: Target, toggle: Toggle | None = None, *, traces: bool = False) -> Worker:
        """A toggle that sets variables has a process of its own, and so has tracing."""
        variables = toggle.environment if toggle else {}
        if (key := (target.name, traces, *sorted(variables.items()))) not in self._workers:
            self._workers[key] = Worker(
                _INTERPRETER, target.runtime, *target.prepare(), environment=variables
            )
        return self._workers[key]

    def ask(self, target: Target, question: str, toggle: Toggle | None = None) -> Any:
        """`describe` or `kernels`."""
        try:
            return self.of(target, toggle).call(question, timeout=SET_UP_SECONDS)
        except WorkerDied as death:
            raise BadInput(f"{target.name} did not start ({death}); see `gpuconform doctor`") from None

    def close(self, target_name: str | None = None) -> None:
        for key in [key for key in self._workers if target_name in (None, key[0])]:
            self._workers.pop(key).close()
