"""Every run, the newest first."""

from gpuconform.core.status import Status
from gpuconform.store.reader import Reader
from gpuconform_dashboard import controls, labels, markup
from gpuconform_dashboard.markup import tag

_SHOWN = 300


def show(reader: Reader) -> None:
    controls.require_runs(reader)
    text = controls.search("Run, target, environment or selection contains", "contains").lower()
    parts = [part for part in reversed(reader.parts) if text in " ".join([part.run_id, *part.series]).lower()]
    rows = (
        (
            labels.run_link(part),
            tag("code", part.run_id, class_="whole"),
            labels.target(part),
            labels.state(part),
            part.counts[Status.PASS],
            part.failures,
            part.counts[Status.UNSUPPORTED],
            part.counts[Status.ORACLE_SUSPECT],
        )
        for part in parts[:_SHOWN]
    )
    header = (
        "Started (UTC)",
        "Run",
        "Target",
        "State",
        "Passes",
        "Failures",
        "Unsupported",
        "Oracle suspect",
    )
    markup.table(header, rows, total=len(parts))
