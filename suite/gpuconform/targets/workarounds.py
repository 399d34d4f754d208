"""What a target needs to know of a failing model in order to offer workarounds."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class FailingModel:
    uses_f16: bool
    may_depend_on_layout: bool
    bad_nodes: Sequence[str]
    """Their names. It is empty unless the user's file gives each of them a name of its own."""
