"""Every run, the newest first."""

from gpuconform.core.status import Status
from gpuconform.store.parts import Part
from gpuconform.store.reader import Reader
from gpuconform_dashboard import controls, labels, markup, tables
from gpuconform_dashboard.address import url
from gpuconform_dashboard.markup import SIGNS


def show(reader: Reader) -> None:
    controls.require_runs(reader)
    text = controls.search("Run, target, environment or selection contains", "contains").lower()
    parts = [part for part in reversed(reader.parts) if text in " ".join([part.run_id, *part.series]).lower()]
    if not parts:
        markup.text("No run matches.")
        return
    rows = (
        {
            "Run": url("models" if part.model else "matrix", part),
            "Target": part.target,
            "State": _state(part),
            "Started (UTC)": f"{part.started_at:%Y-%m-%d %H:%M}",
            "Passes": part.counts[Status.PASS],
            "Failures": part.failures,
            "Not judged": part.counts.total() - part.counts[Status.PASS] - part.failures,
            "Profile and selection": labels.scope(part),
            "Environment": part.environment,
        }
        for part in parts
    )
    tables.show(rows, Run="run")


def _state(part: Part) -> str:
    problems = [f"{part.unexpected:,} unexpected" if part.unexpected else "", labels.flaw(part)]
    if any(problems):
        return f"{SIGNS['bad']} {'; '.join(filter(None, problems))}"
    return f"{SIGNS['known']} only known failures" if part.failures else f"{SIGNS['good']} no failure"
