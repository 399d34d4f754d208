"""What broke, what was fixed, and what did not run, in the latest run of each target."""

from collections import defaultdict
from datetime import UTC, datetime, timedelta

import streamlit as st

from gpuconform.core.errors import one_line
from gpuconform.core.status import Status
from gpuconform.report.diff.changes import Comparison, FindingChange
from gpuconform.report.diff.checks import Change
from gpuconform.store import nights
from gpuconform.store.parts import Part, previous
from gpuconform.store.reader import Reader
from gpuconform_dashboard import charts, controls, labels, markup
from gpuconform_dashboard.address import comparison_url, url
from gpuconform_dashboard.markup import badge, faint, joined, link, when

_SERIES_SHOWN, _FINDINGS_SHOWN, _GAPS_SHOWN = 30, 200, 30

Grouped = dict[tuple[Change, str], list[tuple[FindingChange, Part]]]


def show(reader: Reader) -> None:
    controls.require_runs(reader)
    series = nights.current_series(reader.parts)
    baselines = {one[-1]: previous(one[-1], reader.parts) for one in series[:_SERIES_SHOWN]}
    grouped = _findings(reader, baselines)
    gaps = nights.gaps(reader.parts, datetime.now(UTC).date())

    def count(*changes: Change) -> int:
        return len({finding_id for change, finding_id in grouped if change in changes})

    short_nights = {g.first + timedelta(n) for g in gaps for n in range((g.last - g.first).days + 1)}
    markup.tiles(
        ("bad", count(Change.BROKE), "new findings"),
        ("good", count(Change.FIXED), "fixed"),
        ("known", count(Change.STILL_FAILING), "still failing"),
        ("neutral", count(Change.FIRST_FAILURE, Change.NOT_RECHECKED), "first seen, or not rechecked"),
        ("known", len(short_nights), "nights missing or partial"),
    )
    markup.heading("Changes since the previous comparable run")
    changes = (Change.BROKE, Change.FIXED, Change.UNSUPPORTED, Change.NOT_RECHECKED)
    _list(reader, grouped, changes, "No finding came or went.")
    markup.heading("Latest runs")
    header = ("Target", "Run", "State", "Passes", "Failures", "Previous comparable run")
    markup.table(header, (_run_cells(*both) for both in baselines.items()), total=len(series))
    if gaps:
        markup.heading("Nights missing or unfinished")
        markup.table(("Night", "Problem", "Target"), map(_gap_cells, gaps[:_GAPS_SHOWN]), total=len(gaps))
    _trends(reader)
    markup.heading("Other open findings")
    _list(reader, grouped, (Change.FIRST_FAILURE, Change.STILL_FAILING), "None.")


def _findings(reader: Reader, baselines: dict[Part, Part | None]) -> Grouped:
    """Each with the latest parts in which it fared so."""
    grouped: Grouped = defaultdict(list)
    for part, baseline in baselines.items():
        alone = (FindingChange(Change.FIRST_FAILURE, row, part) for row in reader.findings(part).values())
        for found in Comparison(reader, baseline, part).findings if baseline else alone:
            grouped[found.change, found.row["finding_id"]].append((found, part))
    # The first run of an old version is no news if a comparison has that finding too.
    compared = {finding_id for change, finding_id in grouped if change is not Change.FIRST_FAILURE}
    return {
        key: v for key, v in grouped.items() if key[0] is not Change.FIRST_FAILURE or key[1] not in compared
    }


def _list(reader: Reader, grouped: Grouped, changes: tuple[Change, ...], otherwise: str) -> None:
    rows = []
    for change, finding_id in sorted(
        (k for k in grouped if k[0] in changes), key=lambda k: changes.index(k[0])
    ):
        founds, parts = zip(*grouped[change, finding_id], strict=True)
        sizes = sorted({part.subgroup_size for part in parts if part.subgroup_size})
        places = faint(
            joined(sorted({p.adapter for p in parts})),
            f", subgroup {'/'.join(map(str, sizes))}" * bool(sizes),
        )
        since = reader.first_seen.get(finding_id, founds[0].part.started_at)
        rows.append(
            (
                *labels.finding_cells(founds[0]),
                joined(sorted({p.target for p in parts})) + places,
                when(since),
            )
        )
    if rows:
        markup.table(
            ("Change", "Finding", "Summary", "Where", "First seen"), rows[:_FINDINGS_SHOWN], total=len(rows)
        )
    else:
        markup.text(otherwise)


def _run_cells(part: Part, baseline: Part | None) -> tuple[object, ...]:
    against = (
        link("Compare", comparison_url(baseline, part))
        + faint(f"{baseline.target}, ", when(baseline.started_at))
        if baseline
        else "none"
    )
    passes = part.counts[Status.PASS]
    return labels.target(part), labels.run_link(part), labels.state(part), passes, part.failures, against


def _gap_cells(gap: nights.Gap) -> tuple[object, ...]:
    span = str(gap.first) if gap.first == gap.last else f"{gap.first} to {gap.last}"
    night = span if gap.problem == nights.MISSING else link(span, url("matrix", gap.part))
    return night, badge("known", gap.problem), labels.target(gap.part)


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
