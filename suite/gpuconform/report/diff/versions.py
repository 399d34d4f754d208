"""A finding's history across the releases of a target."""

from collections.abc import Sequence
from dataclasses import dataclass

from gpuconform.report.diff.changes import Comparison
from gpuconform.store.parts import Part, likeness, version_order
from gpuconform.store.reader import Reader

# Telling that a release is clean takes its verdicts, so only the nearest on either side are asked.
_NEIGHBOURS_ASKED = 2


@dataclass(frozen=True)
class Release:
    version: str
    bad: Part | None
    """Its last part that has the finding."""
    good: Part | None
    """A part in which the finding's cases ran and passed. With `bad`, a later one."""
    against: Part
    """The nearest part that has the finding."""


@dataclass(frozen=True)
class History:
    releases: list[Release]
    """All of this kind of target that the store has, the lowest first."""

    @property
    def bad(self) -> list[Release]:
        return [release for release in self.releases if release.bad]

    @property
    def last_good(self) -> Release | None:
        lower = self.releases[: self.releases.index(self.bad[0])]
        return next((release for release in reversed(lower) if release.good), None)

    @property
    def fixed_in(self) -> Release | None:
        higher = self.releases[self.releases.index(self.bad[-1]) :]
        return next((release for release in higher if release.good), None)


def history_of(reader: Reader, finding_id: str, kind: str) -> History:
    family = [part for part in reader.parts if part.kind == kind and part.judged_any]
    last_seen = {part.version: part for part in reader.sightings(finding_id) if part.kind == kind}
    versions = sorted({part.version for part in family} | last_seen.keys(), key=version_order)

    def release(place: int, version: str) -> Release:
        steps, nearest = min((abs(versions.index(bad) - place), bad) for bad in last_seen)
        witness, candidates = last_seen[nearest], [part for part in family if part.version == version]
        if version in last_seen:
            candidates = [
                p for p in candidates if p.series == witness.series and p.started_at > witness.started_at
            ]
        best = _most_like(witness, candidates) if steps <= _NEIGHBOURS_ASKED else None
        is_clean = best is not None and Comparison(reader, witness, best).is_clean_of(finding_id)
        return Release(version, last_seen.get(version), best if is_clean else None, witness)

    return History([release(place, version) for place, version in enumerate(versions)])


def _most_like(witness: Part, candidates: Sequence[Part]) -> Part | None:
    def merit(part: Part) -> tuple[object, ...]:
        is_comparable = part.rules == witness.rules, part.scope == witness.scope
        return is_comparable, likeness(part, witness)[2:], not part.gaps, part.started_at

    return max(candidates, key=merit, default=None)
