"""Every run, the newest first."""

from markupsafe import Markup

from gpuconform.core.status import Status
from gpuconform.store.parts import Part
from gpuconform.store.reader import Reader
from gpuconform_dashboard import controls, labels, tables
from gpuconform_dashboard.markup import badge, faint, joined


def show(reader: Reader) -> None:
    controls.require_runs(reader)
    search = controls.search()
    tables.show(
        reader.parts[::-1], _cells, "runs", search=search, hidden_text=lambda part: " ".join(part.series)
    )


def _cells(part: Part) -> tables.Cells:
    return {
        "Run": labels.run_link(part) + faint(part.run_id),
        "Target": labels.target(part) + faint(part.environment),
        "State": _state(part),
        "Passes": part.counts[Status.PASS],
        "Failures": part.failures,
        "Not judged": part.counts.total() - part.counts[Status.PASS] - part.failures,
    }


def _state(part: Part) -> Markup:
    problems = [badge("bad", flaw)] if (flaw := labels.flaw(part)) else []
    if part.unexpected:
        ignoring = "" if part.heeds_expectations else "known faults included (--no-expectations)"
        problems.insert(0, badge("bad", f"{part.unexpected:,} unexpected") + faint(ignoring))
    if problems:
        return joined(problems, "")
    return badge("known", "only known failures") if part.failures else badge("good", "no failure")
