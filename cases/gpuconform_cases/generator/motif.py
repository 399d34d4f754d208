"""A motif: a few nodes that an optimiser would rewrite, or nearly so, built on a value of the graph."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from gpuconform_cases.generator.draft import Draft
from gpuconform_cases.graph import Value

Builder = Callable[[Draft, Value], Value]


class Motif(NamedTuple):
    build: Builder
    ranks: Sequence[int]
    """Of the values that it can be built on."""
    weight: float


MOTIFS: dict[str, Motif] = {}


def motif(*ranks: int, weight: float = 1) -> Callable[[Builder], Builder]:
    def declare(build: Builder) -> Builder:
        MOTIFS[build.__name__] = Motif(build, ranks or (1, 2, 2, 3, 3, 4), weight)
        return build

    return declare
