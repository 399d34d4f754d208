"""The half of a target that lives in a worker process. It implements a program's five instructions."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from gpuconform.core.configuration import Description, Options
from gpuconform.core.errors import one_line
from gpuconform.core.observation import Ending, Observation
from gpuconform.core.program import Load, Run
from gpuconform.core.trace import NO_TAP, Shader, Trace
from gpuconform_cases.case import Array

Op = tuple[str, str]
"""A domain and an op type."""


@dataclass(frozen=True)
class Placement:
    """Where the nodes of a loaded model run."""

    on_webgpu: frozenset[str] | None = None
    """Their op types, or None if every node does."""
    on_cpu: tuple[tuple[str, str], ...] = ()
    """The op type and name of each."""
    webgpu_count: int | None = None


class Stopped(Exception):
    """Ends a step in the way that it says."""

    def __init__(self, ending: Ending, message: str, *, lacks: str = "") -> None:
        self.observation = Observation(ending, message, lacks=lacks)


class Runtime(ABC):
    def __init__(self) -> None:
        self.buffers: dict[str, Array] = {}
        """Those that are on the host."""
        self.tap = NO_TAP
        """It is set before each `reset`. Only a runtime that describes itself with `TAP` has to heed it."""

    @abstractmethod
    def describe(self) -> Description: ...

    @abstractmethod
    def reset(self, options: Options) -> None:
        """Drop every model and cache, and take up these options."""

    def needs_a_new_process(self) -> bool:
        """Whether `reset` has failed to make the cache cold, or cannot set the tap up as it is asked."""
        return False

    @abstractmethod
    def load(self, load: Load) -> Placement: ...

    def put(self, buffer: str, values: Array) -> None:
        self.buffers[buffer] = values

    @abstractmethod
    def run(self, run: Run) -> None: ...

    def read(self, buffer: str) -> Array:
        return self.buffers[buffer]

    @abstractmethod
    def drop(self, model: str) -> None: ...

    def wait(self) -> None:
        """Until the device has done all that resident models were told to."""
        raise NotImplementedError

    def take_shaders(self) -> Sequence[Shader]:
        """Those that were dispatched or compiled since the last call."""
        return ()

    def take_trace(self) -> Trace:
        """What the tap has recorded since the last call. It is called after `take_shaders`."""
        return ()

    def conclude(self, seen: Observation) -> Observation:
        """The step's observation, with what the simulator has to add. It is called last."""
        return seen

    def failure(self, error: Exception) -> Observation:
        """What an exception of an instruction means."""
        return Observation(Ending.ERROR, one_line(f"{type(error).__name__}: {error}"))

    def kernels(self) -> Mapping[Op, set[str]] | None:
        """The types of each op that it registers, if it can tell."""
        return None
