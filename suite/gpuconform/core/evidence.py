"""What a finding needs to be reproduced without the catalogue."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from gpuconform.core.program import Program, Read
from gpuconform_cases.case import Array
from gpuconform_cases.seeded import Seeded


@dataclass(frozen=True)
class Evidence:
    program: Program
    """Its last `Read` shows the fault."""
    status: str
    must_reject: bool
    first_output: int
    """Of the victim, among the buffers of the last `Read`."""
    expected: list[Array]
    bounds: list[Array]
    second_opinion: list[Array]
    """Empty unless it agrees with what is expected."""
    actual: list[Array]
    oracle: str
    adapter: str
    versions: Mapping[str, str]
    environment: Mapping[str, str]
    others: Sequence[Sequence[Array]] = ()
    """For each `Read`, what the oracle gives for its buffers that are not the victim's, if it is known."""
    machine: Mapping[str, str] = field(default_factory=dict)
    """Its `system`, `release` and `architecture`."""
    seeded: Mapping[str, Seeded] = field(default_factory=dict)
    """The buffers of a case of real size. Then no outputs are kept, and of `bounds` only the largest."""

    def answer(self, step: int) -> list[Array] | None:
        """What all the buffers of a `Read` should hold, if that is known."""
        reads = [i for i in self.program.instructions if isinstance(i, Read)]
        answer = list(self.others[step]) if self.others else []
        if step == len(reads) - 1:
            answer[self.first_output : self.first_output] = self.expected
        return answer if len(answer) == len(reads[step].buffers) else None
