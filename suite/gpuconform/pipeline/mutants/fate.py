"""What became of one mutant."""

from dataclasses import dataclass
from enum import StrEnum

from gpuconform.store.files import Row
from gpuconform.targets.mutant import Mutant


class Outcome(StrEnum):
    CAUGHT = "caught"
    SURVIVED = "survived"
    EQUIVALENT = "equivalent"
    NOT_REACHED = "not reached"

    @property
    def is_scored(self) -> bool:
        return self in (Outcome.CAUGHT, Outcome.SURVIVED)


@dataclass(frozen=True)
class Catch:
    """A run's first unexpected result."""

    mode: str
    """With its toggle, if it has one."""
    case_id: str
    status: str


@dataclass(frozen=True)
class Fate:
    mutant: Mutant
    profile: str
    outcome: Outcome = Outcome.NOT_REACHED
    op: str = ""
    catch: Catch | None = None
    explanation: str = ""
    caught_by_node_tests: bool = False
    seconds: float = 0.0

    @property
    def row(self) -> Row:
        is_scored, catch = self.outcome.is_scored, self.catch or Catch("", "", "")
        return {
            "mutant": self.mutant.name,
            "fault_class": self.mutant.fault_class,
            "profile": self.profile,
            "op": self.op,
            "outcome": self.outcome.value,
            "caught": self.outcome is Outcome.CAUGHT if is_scored else None,
            "caught_by": catch.mode,
            "case_id": catch.case_id,
            "status": catch.status,
            "caught_by_node_tests": self.caught_by_node_tests if is_scored else None,
            "explanation": self.explanation,
            "seconds": self.seconds,
        }
