"""What the oracle's worker is asked."""

from dataclasses import dataclass

from gpuconform.core.configuration import Precision
from gpuconform_cases.case import Array, Feeds, ModelSource


@dataclass(frozen=True)
class Question:
    source: ModelSource
    feeds: Feeds
    promised: Precision
    stored: list[Array] | None = None
    """Outputs that came with the case."""
    use_cpu: bool = True
    ask_numpy: bool = True
    """For a second opinion on what the CPU provider gives."""
