"""What a runtime did with one step, before anyone has judged it."""

import re
from dataclasses import dataclass
from enum import Enum, auto

from gpuconform.core.simulation import Hazard, Simulation
from gpuconform.core.status import Status
from gpuconform.core.trace import Shader, Trace
from gpuconform_cases.case import Array

_ATOMIC_SUM = re.compile(r"\batomic(Add|Sub|CompareExchangeWeak)\(")


class Ending(Enum):
    RESULT = auto()
    UNSUPPORTED = auto()
    """A node would not run on WebGPU, or the device lacks a capability."""
    REFUSAL = auto()
    """The runtime's own checks turned the model or its inputs down."""
    LIMIT = auto()
    """A refusal which says that the runtime does not support them."""
    ERROR = auto()
    """Anything else that the runtime survives, such as a shader that does not compile."""
    CRASH = auto()
    TIMEOUT = auto()


_STATUS_WITHOUT_RESULT = {
    Ending.UNSUPPORTED: Status.UNSUPPORTED,
    Ending.REFUSAL: Status.ERROR,
    Ending.LIMIT: Status.ERROR,
    Ending.ERROR: Status.ERROR,
    Ending.CRASH: Status.CRASH,
    Ending.TIMEOUT: Status.TIMEOUT,
}


@dataclass(frozen=True)
class Observation:
    ending: Ending = Ending.RESULT
    message: str = ""
    outputs: list[Array] | None = None
    lacks: str = ""
    """The capability for want of which it is unsupported."""
    explanation: str = ""
    """Of a crash or an error: the error that the step gives under the runtime's fullest validation."""
    shaders: tuple[Shader, ...] = ()
    """Those that ran, cache hits included, and any that failed to compile."""
    cpu_nodes: tuple[str, ...] = ()
    seconds: float = 0.0
    webgpu_count: int | None = None
    """Of nodes, if the runtime tells."""
    trace: Trace = ()
    """Unless the tap was asked for one, it holds at most the request for a new device."""
    simulation: Simulation | None = None

    @property
    def hazards(self) -> tuple[Hazard, ...]:
        return self.simulation.hazards if self.simulation else ()

    @property
    def is_simulated(self) -> bool:
        return self.simulation is not None

    @property
    def failure(self) -> Status | None:
        """Why there are no outputs."""
        return _STATUS_WITHOUT_RESULT.get(self.ending)

    @property
    def full_message(self) -> str:
        """An error's explanation takes the place of its message, and a crash's adds to it."""
        if self.explanation and self.killed_worker:
            return f"{self.message}; {self.explanation}"
        return self.explanation or self.message

    @property
    def killed_worker(self) -> bool:
        return self.ending in (Ending.CRASH, Ending.TIMEOUT)

    @property
    def sums_in_any_order(self) -> bool:
        """Atomics add in whichever order the threads arrive, so the last bits may differ from run to run."""
        return any(_ATOMIC_SUM.search(shader.source) for shader in self.shaders)
