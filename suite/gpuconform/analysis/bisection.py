"""Finds the releases in which a fault came and went. It takes them to be one unbroken stretch."""

import functools
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

Shows = Callable[[str], bool | None]
"""Whether a release has the fault, or None if it cannot tell."""


@dataclass(frozen=True)
class Edge:
    """One end of the stretch."""

    bad: str
    good: str | None
    """The nearest release beyond it that is right, if any is."""
    skipped: tuple[str, ...]
    """Those between the two, or else all beyond the bad one. None of them could tell."""


def search(releases: Sequence[str], likely: Collection[str], shows: Shows) -> tuple[Edge, Edge] | None:
    """Its older edge and its newer, or None if no release shows it. `releases` are oldest first."""
    shows = functools.cache(shows)
    candidates = sorted(releases, key=lambda release: release in likely)[::-1]
    if (bad := next(filter(shows, candidates), None)) is None:
        return None
    place = releases.index(bad)
    return _edge(releases[place::-1], shows), _edge(releases[place:], shows)


def _edge(outward: Sequence[str], shows: Shows) -> Edge:
    """`outward` starts at a bad release."""
    bad, good, untried = 0, len(outward), list(range(1, len(outward)))
    while untried := [place for place in untried if bad < place < good]:
        # Most faults last, so the far end is the likeliest to settle it at once.
        place = untried.pop(-1 if good == len(outward) else len(untried) // 2)
        match shows(outward[place]):
            case True:
                bad = place
            case False:
                good = place
    return Edge(outward[bad], outward[good] if good < len(outward) else None, tuple(outward[bad + 1 : good]))
