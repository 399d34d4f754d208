"""Any two runs, as `gpuconform diff` compares them."""

import contextlib
import functools
from collections.abc import Mapping

import streamlit as st

from gpuconform.core.errors import BadInput
from gpuconform.report.diff import pairing, wording
from gpuconform.report.diff.changes import CaseChange, Comparison, FindingChange, is_listed
from gpuconform.report.diff.checks import Change
from gpuconform.report.diff.report import Diff, compare_runs
from gpuconform.store.parts import Part, baseline_of
from gpuconform.store.queries import FAILING
from gpuconform.store.reader import Reader
from gpuconform_dashboard import changed_kernels, controls, labels, markup, tables
from gpuconform_dashboard.address import url
from gpuconform_dashboard.markup import badge, faint, link

_ROWS_A_PAGE = 25
_FOLDED = (Change.STILL_FAILING, Change.ADDED, Change.GONE, Change.INCOMPARABLE)
_PREVIOUS = ""


def show(reader: Reader) -> None:
    controls.require_runs(reader)
    runs, asked = list(reader.runs)[::-1], st.query_params.to_dict()
    default = _latest_whole(reader, asked)
    if "b" not in asked and (latest := controls.closest(reader.parts, asked)) is not default:
        markup.warning(f"Run {latest.run_id} is left out, since it is not whole: {latest.gaps}.")
    left, right = st.columns(2, gap="large")
    with right:
        after = _side(reader, "Later run", "b", runs, default.run_id)
        controls.pin({"b": after[0].run_id})
    with left:
        before = _side(reader, "Earlier run", "a", [_PREVIOUS, *runs], _PREVIOUS)
    report = _compared(reader, tuple(before), tuple(after))
    tone = "bad" if report.broken_cases else "good" if report.is_all_well else "known"
    markup.heading(badge(tone, report.headline), level=1)
    for sentence in report.left_out:
        markup.warning(sentence)
    search = controls.search()
    for number, comparison in enumerate(report.comparisons):
        _comparison(reader, comparison, number, search, is_alone=len(report.comparisons) == 1)


def preload(reader: Reader) -> None:
    """What the page shows first: the latest run against the one before it."""
    with contextlib.suppress(BadInput):
        if reader.parts:
            _compared(reader, (), tuple(reader.runs[_latest_whole(reader, {}).run_id]))


def _latest_whole(reader: Reader, asked: Mapping[str, str]) -> Part:
    """A run that is still going cannot be compared yet."""
    return controls.closest([part for part in reader.parts if not part.gaps] or reader.parts, asked)


@functools.lru_cache(maxsize=2)
def _compared(reader: Reader, before: tuple[Part, ...], after: tuple[Part, ...]) -> Diff:
    """Without `before`, against the run's baseline or else the previous run. Each action asks again."""
    baseline = next(filter(None, (baseline_of(part, reader.runs[part.run_id]) for part in after)), None)
    if baseline and not before:
        return compare_runs(reader, [baseline], [part for part in after if part is not baseline])
    return compare_runs(reader, list(before) or _previous(reader, list(after)), list(after))


def _previous(reader: Reader, after: list[Part]) -> list[Part]:
    try:
        return pairing.previous(reader, after)
    except BadInput:
        raise BadInput(
            f"No whole run of {after[0].target} with the same profile and selection comes before this one. "
            "Choose the earlier run above."
        ) from None


def _side(reader: Reader, label: str, name: str, runs: list[str], default: str) -> list[Part]:
    def shown(run_id: str) -> str:
        return (
            labels.run_choice(reader.runs[run_id])
            if run_id
            else "its baseline, or else the previous comparable run"
        )

    run_id, narrowing = controls.asked_for(label, name, runs, default), f"{name}_target"
    controls.select(label, name, runs, run_id, shown, lambda _: {narrowing: ""})
    parts = reader.runs.get(run_id, [])
    if len(targets := sorted({part.target for part in parts})) < 2:
        return parts
    chosen = controls.choose(
        "Target", narrowing, ["", *targets], lambda target: labels.short(target) or "all"
    )
    return [part for part in parts if chosen in ("", part.target)]


def _comparison(reader: Reader, comparison: Comparison, number: int, search: str, *, is_alone: bool) -> None:
    sides = (("Earlier", comparison.before), ("Later", comparison.after))
    runs = (faint(f"{side}: {labels.what_ran(part)}, run {part.run_id}") for side, part in sides)
    common = wording.counted(comparison.cases_in_common, "case")
    markup.heading(
        wording.title(comparison), *runs, faint(f"{comparison.after.environment} · {common} in common")
    )
    for sentence in comparison.caveats():
        markup.warning(sentence)
    headings = wording.headings(comparison)
    markup.tiles(
        *(
            markup.Tile(labels.tone(c), wording.counted(comparison.counts[c], "case"), name.lower())
            for c, name in headings.items()
        )
    )
    if not headings:
        markup.text("No case changed.")
    news = [
        f for f in comparison.findings if f.change is not Change.STILL_FAILING or not is_listed(f.row, f.part)
    ]
    if news:
        tables.show(news, _finding_cells, f"findings{number}", search=search, size=_ROWS_A_PAGE)
    changed_kernels.show(reader, comparison.before, comparison.after, f"kernel{number}")
    for change, name in headings.items():
        is_open = bool(search) or change is Change.BROKE or (is_alone and change not in _FOLDED)
        with st.expander(f"{name}: {wording.counted(comparison.counts[change], 'case')}", is_open):
            if change is Change.STILL_FAILING and comparison.failing_alike:
                _failing_alike(comparison)
            if cases := comparison.cases.get(change):
                cells, table = functools.partial(_case_cells, comparison), f"{change.name.lower()}{number}"
                tables.show(cases, cells, table, search=search, size=_ROWS_A_PAGE, style="messages")


def _failing_alike(comparison: Comparison) -> None:
    failures = link("the later run's failures", url("cases", comparison.after, outcome=FAILING))
    markup.text(f"In just the same way: {len(comparison.failing_alike):,}. They are among ", failures, ".")


def _finding_cells(found: FindingChange) -> tables.Cells:
    is_new = found.change is not Change.FIXED and not is_listed(found.row, found.part)
    change = badge("bad" if is_new else labels.tone(found.change), wording.OF_FINDING[found.change])
    notes = faint(found.row["differs"] or "no expectation lists it" if is_new else None) + faint(found.note)
    return {"Fault": labels.finding_link(found.row, found.part), "Change": change + notes}


def _case_cells(comparison: Comparison, case: CaseChange) -> tables.Cells:
    case_id, where, before, after, message = case.cells
    part = comparison.after if case.checks[0].after else comparison.before
    return {
        "Case": tables.case_link(part, case_id) + faint(where),
        "Before → after": f"{before} → {after}",
        "Message": message,
    }
