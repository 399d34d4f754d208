"""The faults of one or more targets, each once, the worst first."""

import functools
from collections import defaultdict
from collections.abc import Iterable, Sequence

from markupsafe import Markup

from gpuconform.report import triage
from gpuconform.report.triage import Fault, State
from gpuconform_dashboard import labels, tables
from gpuconform_dashboard.address import comparison_url, url
from gpuconform_dashboard.markup import badge, faint, joined, link, tag, when

_FAULTS_A_PAGE = 40

standings = functools.lru_cache(maxsize=1)(triage.standings)


def grouped(faults: Iterable[Fault]) -> list[list[Fault]]:
    """Those with one id and state."""
    groups = defaultdict(list)
    for fault in sorted(faults, key=lambda fault: fault.rank):
        groups[fault.state, fault.row["finding_id"]].append(fault)
    return list(groups.values())


def show(groups: Sequence[Sequence[Fault]], search: str = "") -> None:
    def unabridged(group: Sequence[Fault]) -> str:
        return " ".join(text for fault in group for text in (fault.part.target, *fault.row["case_ids"]))

    tables.show(groups, _cells, "faults", search=search, hidden_text=unabridged, size=_FAULTS_A_PAGE)


def _cells(group: Sequence[Fault]) -> tables.Cells:
    first = group[0]
    return {
        "Fault": labels.finding_link(first.row, first.part),
        "State": badge(labels.STATE_TONES[first.state], first.state),
        "Blame": joined([first.row["blame"], faint(labels.upstream(first.row, "report"))], ""),
        "Where, and since when": joined(map(_where, sorted(group, key=lambda f: labels.series(f.since))), ""),
    }


def _where(fault: Fault) -> Markup:
    since, address = fault.since, url("finding", fault.part, id=fault.row["finding_id"])
    if fault.state is State.FIXED:
        time = "fixed in the run of " + link(when(since.started_at), comparison_url(fault.part, since))
    else:
        time = tag("time", f"since {since.started_at:%Y-%m-%d}")
    return tag(
        "div", link(labels.target(since), address), " ", time, faint(labels.place(since)), faint(fault.note)
    )
