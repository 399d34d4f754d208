"""What the checks have to say about a dispatch."""

import enum
from dataclasses import dataclass, field
from typing import NamedTuple


class Kind(enum.StrEnum):
    RACE = "race"
    VECTOR_RACE = "race on a vector"
    HARMLESS_RACE = "race of equal values"
    WRITE_OUT_OF_BOUNDS = "write out of bounds"
    READ_OUT_OF_BOUNDS = "read out of bounds"
    UNWRITTEN_READ = "read of unwritten memory"
    ABSENT_LANE = "read of an absent lane"
    DIVERGENT_BARRIER = "divergent barrier"
    DIVERGENT_MATRIX = "divergent subgroup matrix"

    @property
    def gives_stray_value(self) -> bool:
        """True for a read that may give any value, which does harm only if the value is used."""
        return self in (Kind.READ_OUT_OF_BOUNDS, Kind.UNWRITTEN_READ, Kind.ABSENT_LANE)


class Invocation(NamedTuple):
    workgroup: int
    """Counted along x first, then y and z."""
    local_index: int

    def __str__(self) -> str:
        return f"invocation {self.local_index} of workgroup {self.workgroup}"


class Site(NamedTuple):
    """Each site is reported once in a dispatch."""

    kind: Kind
    variable: str
    line: int


@dataclass(frozen=True)
class Report:
    kind: Kind
    variable: str
    """The variable that was accessed, or else the built-in function that was called."""
    line: int
    kernel: str
    text: str
    invocations: tuple[Invocation, ...] = field(compare=False)
    detail: str = field(compare=False)

    @property
    def site(self) -> Site:
        return Site(self.kind, self.variable, self.line)

    def __str__(self) -> str:
        who = " and ".join(map(str, self.invocations))
        what = f"{self.kind}, `{self.variable}`: {self.detail}"
        return f"{self.kernel}:{self.line}: {what}\n    {self.text}\n    in {who}"
