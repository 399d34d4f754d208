"""Writes the tables of docs/findings.md from the shipped expectations.

python -m gpuconform.expectations.listing docs/findings.md
"""

import sys
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from packaging.specifiers import SpecifierSet

from gpuconform.expectations import KnownFault, read
from gpuconform.rows import replay_command
from gpuconform.settings import Settings

RELEASE = "0.5.0"
MARKER = "<!-- Everything below is generated: see suite/gpuconform/expectations/listing.py. -->"

_SECTIONS = {
    "state_dependent": "Cache-key collisions",
    "mismatch": "Wrong results",
    "flaky": "Wrong results",
    "crash": "Crashes",
    "error": "Errors on valid models",
    "invalid": "Invalid models that are not refused",
}
_ADAPTERS = {"*": "both", "llvmpipe": "lavapipe", "NVIDIA": "H200"}


def page(current: str) -> str:
    """The page, with all that follows the marker written anew."""
    return "\n".join([current.partition(MARKER)[0] + MARKER, *_tables(), ""])


def _tables() -> Iterator[str]:
    sections = defaultdict(list)
    for fault in read(Path(__file__).with_name("ort.toml")):
        if fault.witness_trial and RELEASE in SpecifierSet(fault.versions):
            is_invalid = fault.witness_trial.steps[-1].cases[0].must_reject
            sections[_SECTIONS["invalid" if is_invalid else fault.status[0]]].append(fault)
    for title in dict.fromkeys(_SECTIONS.values()):
        yield from ("", f"## {title} ({len(sections[title])})", "")
        yield from ("| Fault | Seen on | Arguments |", "|---|---|---|")
        yield from map(_row, sections[title])


def _row(fault: KnownFault) -> str:
    assert fault.witness_trial
    command = replay_command(Settings(), "ort", fault.witness_toggle, fault.witness_trial.steps)
    arguments = command.partition("--target ort ")[2]
    return f"| {fault.reason} | {_ADAPTERS[fault.adapter]} | `{arguments}` |"


if __name__ == "__main__":
    path = Path(sys.argv[1])
    path.write_text(page(path.read_text(encoding="utf-8")), encoding="utf-8")
