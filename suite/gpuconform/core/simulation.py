"""What the simulator saw of one step, besides its outputs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

A_SIMULATOR = "a simulator that can run it"
"""What a step lacks if it is beyond the simulator's limits."""


@dataclass(frozen=True)
class Hazard:
    """A race or a stray access, which may give another result on another GPU."""

    kernel: str
    kind: str
    variable: str
    line: int
    detail: str
    """Which element, and which invocations."""
    source: str = field(repr=False)

    @property
    def text(self) -> str:
        return self.source.split("\n")[self.line - 1].strip()

    def __str__(self) -> str:
        return f"{self.kernel}, line {self.line}: {self.kind}, `{self.variable}`: {self.detail}: {self.text}"


@dataclass(frozen=True)
class Simulation:
    hazards: tuple[Hazard, ...] = ()
    inexact: frozenset[str] = frozenset()
    """The built-in functions called that a GPU may compute less exactly."""
    ways: Mapping[str, bool] = field(default_factory=dict)
    """For each way that a branch or a loop which was reached can go: whether some invocation went so."""
    readbacks: tuple[bytes, ...] = field(default=(), repr=False)


def summary_of(hazards: Sequence[Hazard]) -> str:
    first, *others = hazards
    lines = ", ".join(dict.fromkeys(str(hazard.line) for hazard in others))
    return f"{first}" + f" (and {len(others)} more, at line {lines})" * bool(others)
