"""In which versions of a target a finding shows, and which of their neighbours are clean of it."""

import re
from dataclasses import dataclass

from gpuconform.report.diff.changes import Comparison
from gpuconform.report.diff.checks import Change
from gpuconform.store.parts import Part, likeness
from gpuconform.store.reader import Reader


@dataclass(frozen=True)
class Versions:
    bad: list[str]
    """The lowest first."""
    last_good: Part | None
    """Of the version before the first bad one, if that ran the finding's cases and they passed."""
    fixed_in: Part | None
    """Likewise of the version after the last bad one, or of a later run of that one."""


def versions_of(reader: Reader, finding_id: str) -> Versions:
    seen = reader.sightings(finding_id)
    family = [part for part in reader.parts if part.kind == seen[0].kind]
    ordered = sorted({part.version for part in family}, key=_natural)
    bad = sorted({part.version for part in seen}, key=_natural)
    lower, higher = ordered[: ordered.index(bad[0])], ordered[ordered.index(bad[-1]) + 1 :]

    def clean_part(version: str, candidates: list[Part]) -> Part | None:
        """The candidate most like the last sighting in that version, if it is clean."""
        witness = next(part for part in reversed(seen) if part.version == version)
        best = max(
            candidates,
            key=lambda p: (p.scope == witness.scope, likeness(p, witness)[2:], not p.gaps, p.started_at),
            default=None,
        )
        changes = Comparison(reader, witness, best).findings if best else []
        fixed = {found.row["finding_id"] for found in changes if found.change is Change.FIXED}
        return best if finding_id in fixed else None

    last_seen = seen[-1]
    reruns = [p for p in family if p.series == last_seen.series and p.started_at > last_seen.started_at]
    return Versions(
        bad,
        clean_part(bad[0], [part for part in family if part.version in lower[-1:]]),
        clean_part(bad[-1], [part for part in family if part.version in higher[:1]] or reruns),
    )


def _natural(version: str) -> list[tuple[int, str]]:
    """1.9 before 1.10. A local build's version can be any text."""
    return [(int(word), "") if word.isdecimal() else (-1, word) for word in re.findall(r"\d+|\D+", version)]
