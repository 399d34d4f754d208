"""One row for each fault, where several toggles, ops or shards met it."""

from collections.abc import Iterable

from gpuconform.core.configuration import COMBINED, DEFAULT
from gpuconform.core.finding import WORSE
from gpuconform.store.files import Row


def merged_findings(rows: Iterable[Row]) -> dict[str, Row]:
    """By id, of one target in one run. The simplest trigger stands, and a new one before a known one."""
    merged: dict[str, Row] = {}
    for row in sorted(rows, key=_precedence):
        first = merged.setdefault(row["finding_id"], dict(row))
        first["reason"], first["link"] = first["reason"] or row["reason"], first["link"] or row["link"]
        for column in ("case_ids", "statuses"):
            first[column] = list(dict.fromkeys([*first[column], *row[column]]))
    return dict(sorted(merged.items()))


def is_worse(finding: Row) -> bool:
    """True if it is a known fault whose error has outgrown the listed one."""
    return (finding.get("differs") or "").startswith(WORSE)


def _precedence(row: Row) -> tuple[object, ...]:
    steps, toggle = list(row["trigger"]), row["toggle"]
    is_toggled = toggle != DEFAULT, toggle == COMBINED
    return (
        row["expected"],
        not is_worse(row),
        is_toggled,
        len(steps),
        len("".join(steps)),
        steps,
        toggle,
        row["shard"],
    )
