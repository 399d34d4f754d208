"""What can be observed of a step, and the modes in which steps run."""

from enum import StrEnum


class Status(StrEnum):
    PASS = "pass"
    MISMATCH = "mismatch"
    STATE_DEPENDENT = "state_dependent"
    FLAKY = "flaky"
    ERROR = "error"
    CRASH = "crash"
    TIMEOUT = "timeout"
    UNSUPPORTED = "unsupported"
    ORACLE_SUSPECT = "oracle_suspect"
    UNJUDGED = "unjudged"

    @property
    def is_judged(self) -> bool:
        return self not in (Status.UNSUPPORTED, Status.ORACLE_SUSPECT, Status.UNJUDGED)

    @property
    def fails(self) -> bool:
        return self.is_judged and self is not Status.PASS

    @property
    def kills_worker(self) -> bool:
        return self in (Status.CRASH, Status.TIMEOUT)


class Mode(StrEnum):
    COLD = "cold"
    WARM = "warm"
    REORDERED = "reordered"
    PAIRED = "paired"
    CAPTURED = "captured"
