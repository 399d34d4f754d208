"""Whether anything is wrong: the new, known and fixed faults of each target's latest run."""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta

import streamlit as st
from markupsafe import Markup

from gpuconform.core.errors import one_line
from gpuconform.core.status import Status
from gpuconform.report.diff.wording import counted
from gpuconform.report.triage import Standing, State
from gpuconform.store import nights
from gpuconform.store.queries import Outcome
from gpuconform.store.reader import Reader
from gpuconform_dashboard import charts, controls, fault_list, labels, markup
from gpuconform_dashboard.address import comparison_url, url
from gpuconform_dashboard.markup import badge, faint, joined, link, tag, when

_STATES = (State.NEW, State.KNOWN, State.FIXED)
_GAPS_A_PAGE = 10


def show(reader: Reader) -> None:
    controls.require_runs(reader)
    standings = fault_list.latest_standings(reader)
    groups = fault_list.grouped(standings)
    gaps = nights.gaps(reader.parts, datetime.now(UTC).date())
    short_nights = {g.first + timedelta(n) for g in gaps for n in range((g.last - g.first).days + 1)}
    markup.tiles(
        *(
            markup.Tile(
                fault_list.TONES[state],
                sum(group[0].state is state for group in groups),
                f"{state} faults",
                url("faults", of="latest", state=state),
            )
            for state in _STATES
        ),
        markup.Tile("known", len(short_nights), "nights missing or partial", url("runs")),
    )
    markup.heading("Targets", faint("Each in its latest run. A fault is new until an expectation lists it."))
    markup.table(("Target", "Faults", "Results", "Run", "Compared with"), map(_target_cells, standings))
    if gaps:
        _gaps(gaps)
    if groups:
        markup.heading("Faults")
        fault_list.show(groups)
    _trends(reader)


def _target_cells(standing: Standing) -> tuple[object, ...]:
    part, baseline = standing.part, standing.baseline
    against = baseline and link(baseline.target, comparison_url(baseline, part)) + faint(
        when(baseline.started_at)
    )
    unexpected = link(f"{part.unexpected:,} unexpected", url("cases", part, outcome=Outcome.UNEXPECTED))
    results = [
        link(f"{part.counts[Status.PASS]:,} pass", url("cases", part, status=Status.PASS)),
        f"{part.failures:,} fail",
        unexpected if part.unexpected else None,
    ]
    return (
        tag("b", part.target) + faint(part.environment),
        _faults(standing),
        joined((tag("span", each, class_="whole") for each in results if each), ", "),
        link(when(part.started_at), url("models" if part.model else "matrix", part))
        + faint(labels.scope(part)),
        against or "no earlier run",
    )


def _faults(standing: Standing) -> Markup:
    part = standing.part
    badges = [
        link(badge(fault_list.TONES[state], f"{count:,} {state}"), url("faults", part, state=state))
        for state in _STATES
        if (count := standing.count(state))
    ]
    if part.unexpected and not standing.count(State.NEW):
        # A known fault that no longer shows turns a run red, and leaves no finding.
        address = url("cases", part, outcome=Outcome.UNEXPECTED)
        badges.insert(0, link(badge("bad", counted(part.unexpected, "unexpected result")), address))
    if flaw := labels.flaw(part):
        badges.append(badge("known", flaw))
    return joined(badges, "") or badge("good", "none")


def _gaps(gaps: Sequence[nights.Gap]) -> None:
    markup.heading("Nights missing or unfinished")
    shown = gaps[controls.page_of(len(gaps), _GAPS_A_PAGE, "nights")]
    markup.table(("Night", "Problem", "Target"), map(_gap_cells, shown))


def _gap_cells(gap: nights.Gap) -> tuple[object, ...]:
    span = str(gap.first) if gap.first == gap.last else f"{gap.first} to {gap.last}"
    night = span if gap.problem == nights.MISSING else link(span, url("matrix", gap.part))
    return night, badge("known", gap.problem), labels.series(gap.part)


def _trends(reader: Reader) -> None:
    markup.heading("Trends")
    left, right = st.columns(2)
    with left:
        scopes = list(dict.fromkeys(part.scope for part in reversed(reader.parts)))
        scope = controls.choose("Profile and selection", "scope", scopes, shown=lambda s: one_line(s, 80))
    with right:
        days = int(controls.choose("Days", "days", ["30", "90", "365"]))
    parts = [part for part in reader.parts if part.scope == scope]
    parts = [part for part in parts if parts[-1].started_at - part.started_at < timedelta(days)]
    with left:
        charts.trend(parts, "Failures", lambda part: part.failures)
    with right:
        charts.trend(parts, "Passes", lambda part: part.counts[Status.PASS])
