"""Whether anything is wrong: the new, known and fixed faults of each target."""

from collections import Counter
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta

import streamlit as st
from markupsafe import Markup

from gpuconform.core.status import Status
from gpuconform.report.diff.wording import counted
from gpuconform.report.triage import Standing, State
from gpuconform.store import nights
from gpuconform.store.parts import Part, baseline_of, previous
from gpuconform.store.queries import FAILING, Outcome
from gpuconform.store.reader import Reader
from gpuconform_dashboard import charts, controls, fault_list, labels, markup
from gpuconform_dashboard.address import comparison_url, url
from gpuconform_dashboard.markup import badge, faint, joined, lines, link, tag

_STATES = (State.NEW, State.KNOWN, State.FIXED)
_GAPS_A_PAGE = 10


def show(reader: Reader) -> None:
    controls.require_runs(reader)
    standings = fault_list.standings(reader)
    groups = fault_list.grouped(fault for standing in standings for fault in standing.faults)
    gaps = nights.gaps(reader.parts, datetime.now(UTC).date())
    short_nights = {g.first + timedelta(n) for g in gaps for n in range((g.last - g.first).days + 1)}
    markup.tiles(
        *(
            markup.Tile(
                labels.STATE_TONES[state],
                sum(group[0].state is state for group in groups),
                f"{state} faults",
                url("faults", of="latest", state=state),
            )
            for state in _STATES
        ),
        markup.Tile("known", len(short_nights), "nights missing or partial", url("runs")),
    )
    key = "A fault is new until an expectation lists it, and open until a later run passes its cases."
    markup.heading("Targets", faint(key))
    rows = (_target_cells(reader, standing) for standing in standings)
    markup.table(("Target", "Faults", "Worst open fault", "Latest run"), rows)
    if gaps:
        _gaps(gaps)
    if groups:
        markup.heading("Faults")
        fault_list.show(groups)
    _trends(reader)


def _target_cells(reader: Reader, standing: Standing) -> tuple[object, ...]:
    worst = next((fault for fault in standing.faults if fault.state is not State.FIXED), None)
    return (
        tag("b", labels.target(standing.latest[-1])),
        _faults(standing),
        worst and labels.finding_link(worst.row, worst.part),
        lines(_run(reader, part) for part in reversed(standing.latest)),
    )


def _run(reader: Reader, part: Part) -> Markup:
    before = baseline_of(part, reader.runs[part.run_id]) or previous(part, reader.parts)
    passes = link(f"{part.counts[Status.PASS]:,} pass", url("cases", part, status=Status.PASS))
    failures = link(f"{part.failures:,} fail", url("cases", part, outcome=FAILING))
    changes = link("what changed", comparison_url(before, part)) if before and not part.gaps else None
    return (
        labels.run_link(part) + faint(labels.place(part)) + faint(joined([passes, failures, changes], " · "))
    )


def _faults(standing: Standing) -> Markup:
    target = standing.latest[-1].target
    badges = [
        link(
            badge("bad", counted(part.unexpected, "unexpected result")),
            url("cases", part, outcome=Outcome.UNEXPECTED),
        )
        for part in standing.red_without_a_fault
    ]
    badges += [
        link(
            badge(labels.STATE_TONES[state], f"{count:,} {state}"),
            url("faults", of="target", target=target, state=state),
        )
        for state in _STATES
        if (count := standing.count(state))
    ]
    badges += [badge("known", flaw) for flaw in dict.fromkeys(map(labels.flaw, standing.latest)) if flaw]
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
        names = {part.scope: part for part in reader.parts}
        scopes = [scope for scope, _ in Counter(part.scope for part in reversed(reader.parts)).most_common()]
        scope = controls.choose("Runs", "scope", scopes, shown=lambda scope: labels.what_ran(names[scope]))
    with right:
        days = int(controls.choose("Days", "days", ["30", "90", "365"]))
    parts = [part for part in reader.parts if part.scope == scope]
    parts = [part for part in parts if parts[-1].started_at - part.started_at < timedelta(days)]
    with left:
        charts.trend(parts, "Failures", lambda part: part.failures)
    with right:
        charts.trend(parts, "Passes", lambda part: part.counts[Status.PASS])
