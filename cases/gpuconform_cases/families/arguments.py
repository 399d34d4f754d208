"""For definitions of ops with long lists of optional inputs."""

from collections.abc import Sequence
from typing import Any


def filled(inputs: Sequence[Any], count: int) -> list[Any]:
    """The first `count` inputs, with None for those that the node leaves off its end."""
    return [*inputs, *[None] * count][:count]
