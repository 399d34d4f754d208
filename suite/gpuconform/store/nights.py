"""The series that are still being run, and the nights on which one is missing or not whole."""

import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date, timedelta

from gpuconform.store.parts import Part

MISSING = "missing"

RETIRED_AFTER = timedelta(days=14)
_WATCHED = timedelta(days=30)
_DAY = timedelta(days=1)


@dataclass(frozen=True)
class Gap:
    first: date
    last: date
    problem: str
    part: Part
    """For missing nights, the newest of its series."""


def current_series(parts: Sequence[Part]) -> list[list[Part]]:
    """Each is oldest first, and the one that ran last comes first."""
    series = defaultdict(list)
    for part in parts:
        series[part.series].append(part)
    alive = [one for one in series.values() if parts[-1].started_at - one[-1].started_at < RETIRED_AFTER]
    return sorted(alive, key=lambda one: one[-1].started_at, reverse=True)


def gaps(parts: Sequence[Part], today: date) -> list[Gap]:
    """In the month up to the store's last run, and since; the newest first."""
    found: list[Gap] = []
    for series in current_series(parts):
        since = _night(parts[-1]) - _WATCHED
        found += [Gap(_night(p), _night(p), p.gaps, p) for p in series if p.gaps and _night(p) > since]
        # Tonight's is not overdue until others with its scope have begun.
        due = max(today - _DAY, *(_night(part) for part in parts if part.scope == series[0].scope))
        found += _missing(series, since, due)
    return sorted(found, key=lambda gap: (gap.last, gap.part.target), reverse=True)


def _missing(series: Sequence[Part], since: date, due: date) -> Iterator[Gap]:
    nights = sorted(night for night in set(map(_night, series)) if night > since)
    is_nightly = len(nights) > 1 and 2 * len(nights) > (nights[-1] - nights[0]).days
    for ran, next_ran in itertools.pairwise([*nights, due + _DAY] if is_nightly else []):
        if next_ran - ran > _DAY:
            yield Gap(ran + _DAY, next_ran - _DAY, MISSING, series[-1])


def _night(part: Part) -> date:
    return part.started_at.date()
