"""Writes the tables of docs/findings.md from the shipped expectations.

python -m gpuconform.report.listing docs/findings.md
"""

import sys
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from gpuconform.analysis import known
from gpuconform.core.finding import Blame
from gpuconform.core.settings import Settings
from gpuconform.core.status import Status
from gpuconform.report.replay import replay_command
from gpuconform.targets import registry

RELEASE = "0.5.0"
MARKER = "<!-- Everything below is generated: see suite/gpuconform/report/listing.py. -->"

_SECTIONS = {
    Blame.PROVIDER: "Faults of the provider",
    Blame.OPTIMIZER: "Faults of onnxruntime's core and optimiser",
    Blame.DRIVER: "Faults of a driver",
    Blame.LIMIT: "Limits, which are deliberate or allowed",
    Blame.ORACLE: "Faults of the oracle",
}


def page(current: str) -> str:
    """The page, with all that follows the marker written anew."""
    return "\n".join([current.partition(MARKER)[0] + MARKER, *_tables(), ""])


def _tables() -> Iterator[str]:
    files = list(map(known.read, registry.resolve("ort").expectations()))
    kinds, sections = defaultdict(set), defaultdict(list)
    for failure in (failure for file in files for failure in file.failure):
        kinds[failure.fault].add(failure.kind)
    for fault in (fault for file in files for fault in file.fault if RELEASE in fault.versions):
        sections[fault.blame].append(_row(fault, kinds[fault.name]))
    for blame, title in _SECTIONS.items():
        if rows := sections[blame]:
            yield from ("", f"## {title} ({len(rows)})", "")
            yield from (
                "| Id | Fault | Shows as | Must show on | Arguments |",
                "|---|---|---|---|---|",
                *rows,
            )


def _row(fault: known.Fault, kinds: set[str]) -> str:
    command = replay_command(Settings(), "ort", fault.toggle, fault.witness, ignoring_known=False)
    cause = fault.cause
    reason = f"{cause.reason} ([report]({cause.link}))" if cause.link else cause.reason
    cells = fault.name, reason, ", ".join(sorted(kinds - {Status.PASS})), ", ".join(fault.adapter) or "any"
    return f"| {' | '.join(cells)} | `{command.partition('--target ort ')[2]}` |"


if __name__ == "__main__":
    path = Path(sys.argv[1])
    path.write_text(page(path.read_text(encoding="utf-8")), encoding="utf-8")
