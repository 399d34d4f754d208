"""How runs, findings and changes look wherever they are listed."""

from markupsafe import Markup

from gpuconform.core.errors import one_line
from gpuconform.report.diff.changes import FindingChange
from gpuconform.report.diff.checks import Change
from gpuconform.report.diff.wording import OF_FINDING
from gpuconform.store.parts import Part
from gpuconform_dashboard.address import url
from gpuconform_dashboard.markup import badge, faint, link, tag, when

_TONES = {
    Change.BROKE: "bad",
    Change.FIRST_FAILURE: "bad",
    Change.SPREAD: "known",
    Change.STILL_FAILING: "known",
    Change.FIXED: "good",
    Change.SUPPORTED: "good",
}


def tone(change: Change) -> str:
    return _TONES.get(change, "neutral")


def finding_link(finding_id: str, part: Part) -> Markup:
    return link(finding_id, url("finding", part, id=finding_id), class_="whole")


def finding_cells(found: FindingChange) -> tuple[Markup, Markup, Markup]:
    """What became of it, which it is, and what it is."""
    row = found.row
    return (
        badge(tone(found.change), OF_FINDING[found.change]) + faint(found.note),
        finding_link(row["finding_id"], found.part) + faint(row["kind"], ", known" * row["expected"]),
        tag("span", one_line(row["summary"], 200)),
    )


def target(part: Part) -> Markup:
    return tag("b", part.target) + faint(part.environment)


def run_link(part: Part) -> Markup:
    return link(when(part.started_at), url("matrix", part)) + faint(one_line(part.scope, 60))


def state(part: Part) -> Markup:
    red = badge("bad", f"{part.unexpected:,} unexpected") if part.unexpected else Markup()
    if part.gaps:
        return red + badge("known", part.gaps)
    if not any(status.is_judged for status in +part.counts):
        return red + badge("neutral", "nothing judged")
    return red or badge("good", "as expected")


def series(part: Part) -> str:
    return f"{part.target} · {part.adapter}" + (
        f" · subgroup {part.subgroup_size}" if part.subgroup_size else ""
    )
