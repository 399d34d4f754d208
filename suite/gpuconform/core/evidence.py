"""What a finding needs to be reproduced without the catalogue."""

from collections.abc import Mapping
from dataclasses import dataclass

from gpuconform.core.program import Program
from gpuconform_cases.case import Array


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
