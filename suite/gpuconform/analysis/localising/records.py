"""What localising works with, and what it finds."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Protocol

from gpuconform.core.finding import Blame
from gpuconform.core.trial import Step
from gpuconform.core.verdict import Result, Verdict
from gpuconform.execution.examiner import Examiner
from gpuconform.numerics.gaps import Gap
from gpuconform.oracle.client import Oracle
from gpuconform.oracle.flat_run import NodeName
from gpuconform.oracle.inspector import Inspector


class Progress(Protocol):
    def __call__(self, step: str, done: int = 0, total: int = 0, /) -> None:
        """Names the step that runs now. One with several parts is told of before each, from 0 on."""


def within(progress: Progress, label: str) -> Progress:
    return lambda step, *counts: progress(label + step, *counts)


@dataclass(frozen=True)
class CheckContext:
    """One model, and one configuration of a target to try it on."""

    examiner: Examiner
    oracle: Oracle
    inspector: Inspector
    level: float
    """The model's entry in `gaps.VISIBLE`."""
    progress: Progress


class Why(StrEnum):
    ALONE = "alone"
    """It fails on the oracle's inputs."""
    POISONED = "poisoned"
    """It is right alone, and wrong after other nodes."""
    INSIDE = "inside"
    """It is wrong in the model, given the target's own values before it."""
    TOGETHER = "together"
    """It is one of a few neighbours that are right alone, and fail as one graph."""
    OVERFLOW = "overflow"
    """It is the first to make infinity or NaN of finite inputs."""
    OPEN = "open"
    """Its result is far from the oracle's, where WGSL promises no better."""
    DRIFT = "drift"
    """By here, roundings that are each allowed have ruined the values."""

    @property
    def blame(self) -> Blame:
        return Blame.MODEL if self in (Why.OVERFLOW, Why.OPEN, Why.DRIFT) else Blame.PROVIDER


@dataclass(frozen=True)
class BadNode:
    node: NodeName
    why: Why
    verdict: Verdict
    result: Result | None = None
    """Of a small case that shows it."""
    poisoner: NodeName | None = None


@dataclass(frozen=True)
class Tie:
    index: list[int]
    due: float
    got: float
    """What the oracle and the target rounded."""
    margin: float
    """From the oracle's value to the tie, in steps."""


@dataclass(frozen=True)
class Flip:
    """A value that is rounded to an integer went the other way on the target."""

    place: int
    node: NodeName
    changed: int
    elements: int
    largest: float
    tie: Tie | None

    @property
    def is_by_design(self) -> bool:
        """True where the oracle does not round at all."""
        return self.node.op == "MatMulNBits"


@dataclass(frozen=True)
class Rounding:
    """A visible difference that is no fault."""

    step: Step
    gap: Gap
    flip: Flip | None
