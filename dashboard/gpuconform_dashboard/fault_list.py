"""The faults of one or more targets, each once, the worst first."""

import functools
from collections import defaultdict
from collections.abc import Sequence

from markupsafe import Markup

from gpuconform.report.triage import Fault, Standing, State, standing
from gpuconform.store import nights
from gpuconform.store.reader import Reader
from gpuconform_dashboard import controls, labels, markup
from gpuconform_dashboard.address import url
from gpuconform_dashboard.markup import badge, faint, joined, link, tag

TONES = {State.NEW: "bad", State.FIXED: "good", State.KNOWN: "known"}

_FAULTS_A_PAGE = 40


@functools.lru_cache(maxsize=1)
def latest_standings(reader: Reader) -> list[Standing]:
    """Of each series that is still being run, the worst off first."""
    found = [standing(reader, series[-1]) for series in nights.current_series(reader.parts)]
    return sorted(found, key=lambda one: one.rank)


def grouped(standings: Sequence[Standing]) -> list[list[Fault]]:
    """Those with one id and state."""
    groups = defaultdict(list)
    for fault in sorted((f for one in standings for f in one.faults), key=lambda fault: fault.rank):
        groups[fault.state, fault.row["finding_id"]].append(fault)
    return list(groups.values())


def show(groups: Sequence[Sequence[Fault]]) -> None:
    shown = groups[controls.page_of(len(groups), _FAULTS_A_PAGE, "faults")]
    markup.table(("State", "Fault", "Blame", "Where, and since when"), map(_cells, shown))


def _cells(group: Sequence[Fault]) -> tuple[object, ...]:
    first = group[0]
    # A narrow run of a target says nothing more than its wider ones.
    places: dict[str, Fault] = {}
    for fault in sorted(group, key=lambda fault: fault.since.started_at):
        places.setdefault(labels.series(fault.since), fault)
    return (
        badge(TONES[first.state], first.state),
        labels.finding_link(first.row, first.part),
        joined([first.row["blame"], faint(labels.upstream(first.row, "report"))], ""),
        joined((_where(places[name]) for name in sorted(places)), ""),
    )


def _where(fault: Fault) -> Markup:
    since = fault.since
    address = url("finding", fault.part, id=fault.row["finding_id"])
    night = tag("time", f"since {since.started_at:%Y-%m-%d}")
    return tag("div", link(since.target, address), " ", night, faint(labels.place(since)))
