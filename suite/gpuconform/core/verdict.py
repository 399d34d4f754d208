"""What an observation is held to, and what the judge makes of it."""

from dataclasses import dataclass
from enum import StrEnum

from gpuconform.core.observation import Observation
from gpuconform.core.status import Status
from gpuconform.core.trace import Shader
from gpuconform.core.trial import Step, Trial
from gpuconform_cases.case import Array, Case


@dataclass(frozen=True)
class Truth:
    """What an oracle says of one set of inputs."""

    outputs: list[Array] | None = None
    bounds: list[Array] | None = None
    """How far each element may be off. Infinity marks what the specifications leave open."""
    source: str = ""
    """cpu, numpy or folder."""
    problem: str = ""
    """Why it lacks outputs, or bounds."""
    refused: bool = False
    """The CPU provider took the model or its inputs to be invalid."""
    dissent: "Truth | None" = None
    """What numpy says instead, where it disagrees and no settlement says who is right."""
    open_shapes: frozenset[int] = frozenset()
    """The places of the outputs whose shape may differ too, since it depends on a rounding."""


class Flaw(StrEnum):
    SHAPE = "shape"
    """Or type."""
    FINITENESS = "finiteness"
    VALUE = "value"


@dataclass(frozen=True)
class Verdict:
    status: Status
    message: str = ""
    error: float | None = None
    """At the element that uses most of its bound."""
    bound: float | None = None
    wrong_elements: int = 0
    open_elements: int = 0
    """Elements that differ where WGSL leaves the result open: NaN, infinity and subnormals."""
    flaws: tuple[tuple[int, Flaw], ...] = ()
    """The place of each wrong output, and in what it is wrong."""
    oracle: str = ""
    seen_as: Status | None = None
    """Of a `flaky` result that failed once and then did not: the status of that failure."""
    sizes: tuple[float, ...] = ()
    """The largest error of each output that is wrong in value, at any element that is not left open."""

    @property
    def error_ratio(self) -> float | None:
        if self.error is None or self.bound is None:
            return None
        return self.error / self.bound if self.bound else (float("inf") if self.error else 0.0)


@dataclass(frozen=True)
class Result:
    """One case in one step of a trial, judged."""

    trial: Trial
    index: int
    case: Case
    observation: Observation
    verdict: Verdict
    alone: "Result | None" = None
    """The same case and inputs from a cold cache, if this is not that itself and had to be held to it."""
    differs: bool = False
    """True if it differs from `alone`."""
    clash: tuple[Shader, Shader] | None = None
    """If it does: a shader that it was handed, and the one due under the same key."""
    again: "Result | None" = None
    """A second cold run, if that failed in another way or was further off."""

    @property
    def step(self) -> Step:
        return self.trial.steps[self.index]

    @property
    def steps(self) -> tuple[Step, ...]:
        """Up to and including its own."""
        return self.trial.steps[: self.index + 1]

    @property
    def status(self) -> Status:
        return self.verdict.status
