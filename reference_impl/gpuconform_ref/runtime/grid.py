"""Folds a count of workgroups into grids that fit the device. The prologue unfolds them."""

from collections.abc import Iterator

Grid = tuple[int, int, int]


def fold(workgroups: int, limit: int) -> Iterator[tuple[int, Grid]]:
    """Yield each dispatch's first logical workgroup and its grid. Only the last may overshoot."""
    for first in range(0, workgroups, limit**3):
        count = min(workgroups - first, limit**3)
        depth = -(-count // limit**2)
        rows = -(-count // (limit * depth))
        yield first, (-(-count // (rows * depth)), rows, depth)
