"""What can be observed of a step, and the modes in which steps run."""

from enum import StrEnum


class Status(StrEnum):
    PASS = "pass"
    """Within its bounds, and the same as its cold result; or an invalid model that was refused."""
    MISMATCH = "mismatch"
    """A wrong shape, type or value; or a result for an invalid model."""
    HAZARD = "hazard"
    """The output is right, but in the simulator a shader has a race or a stray access."""
    STATE_DEPENDENT = "state_dependent"
    """Right cold, but different after other work, if only by one bit."""
    FLAKY = "flaky"
    """It failed once and not when it ran again, or two cold runs of it differ."""
    ERROR = "error"
    """The runtime or the device reported an error."""
    CRASH = "crash"
    """The runtime's process, or its browser tab, died."""
    TIMEOUT = "timeout"
    """The step took longer than `--step-timeout`."""
    UNSUPPORTED = "unsupported"
    """The node fell back to the CPU, or the target or the device lacks something that it needs."""
    ORACLE_SUSPECT = "oracle_suspect"
    """The oracle has no answer, no bound, or two answers. The message says which."""
    UNJUDGED = "unjudged"
    """It ran and nothing is wrong, but no output has an element that could show a fault."""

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
    """The case alone."""
    WARM = "warm"
    """Each loaded model again with new inputs; and one with symbolic extents through shapes A, B, …, A."""
    REORDERED = "reordered"
    """Many cases through one cache and buffer pool: forward, reversed, shuffled, and mixed across ops."""
    PAIRED = "paired"
    """Two twins in both orders, as two loaded models and as one graph that runs twice."""
    CAPTURED = "captured"
    """Under graph capture, with tensors on the device: inputs A, B and A, into pre-filled outputs."""
