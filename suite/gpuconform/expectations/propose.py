"""Proposes the entries that would make a run green, from what it stored."""

import glob
from collections.abc import Iterable, Iterator, Sequence

import tomli_w

from gpuconform.errors import one_line
from gpuconform.findings import COLLISION
from gpuconform.status import Status
from gpuconform.store.files import Row
from gpuconform.targets.base import DEFAULT


def proposal(runs: Sequence[Row], findings: Iterable[Row], unexpected_passes: Iterable[Row]) -> Iterator[str]:
    versions = {run["target"]: run["version"] for run in runs}
    own_cases = any(run["selection"].startswith("cases") for run in runs)
    for finding in findings:
        if not finding["expected"]:
            entry = _entry(finding, versions[finding["target"]])
            if own_cases:
                # A witness is looked up in the catalogue.
                del entry["witness"]
            given = {key: value for key, value in entry.items() if value}
            yield f"# {one_line(finding['finding_id'])}\n[[fault]]\n{tomli_w.dumps(given)}"
    for row in unexpected_passes:
        yield f"# Remove this entry, or end its version range: {one_line(row['message'])}\n"


def _entry(finding: Row, version: str) -> Row:
    toggle = glob.escape(finding["toggle"].rpartition("+")[2])
    cases = [glob.escape(case_id) for case_id in sorted(finding["case_ids"])]
    if finding["kind"] in (COLLISION, Status.STATE_DEPENDENT):
        # Which cases fall victim depends on the order in which they run.
        cases = sorted({f"{case_id.partition(':')[0]}*" for case_id in cases})
    return {
        "reason": finding["summary"],
        "target": glob.escape(finding["target"].partition("@")[0]),
        "versions": f"=={version}",
        "cases": cases,
        "status": [status for status in finding["statuses"] if Status(status).fails],
        "toggles": ["*"] if toggle == DEFAULT else list(dict.fromkeys([toggle, "combined"])),
        "witness": list(finding["trigger"]),
    }
