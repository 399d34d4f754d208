"""Any two runs, as `gpuconform diff` compares them."""

import streamlit as st

from gpuconform.core.errors import one_line
from gpuconform.report.diff import pairing, wording
from gpuconform.report.diff.changes import CaseChange, Comparison
from gpuconform.report.diff.checks import Change
from gpuconform.report.diff.report import compare_runs
from gpuconform.store.parts import Part
from gpuconform.store.reader import Reader
from gpuconform_dashboard import controls, labels, markup
from gpuconform_dashboard.address import url
from gpuconform_dashboard.markup import badge, faint, link

_SHOWN = 100
_FOLDED = (Change.STILL_FAILING, Change.ADDED, Change.GONE)


def show(reader: Reader) -> None:
    controls.require_runs(reader)
    earlier = pairing.resolve(reader, "previous" if len(reader.runs) > 1 else "latest")[0].run_id
    left, right = st.columns(2, gap="large")
    with left:
        before = _side(reader, "Earlier run", "a", earlier)
    with right:
        after = _side(reader, "Later run", "b", None)
    report = compare_runs(reader, before, after)
    markup.heading(badge("bad" if report.broken_cases else "good", report.headline), level=1)
    for sentence in report.left_out:
        markup.warning(sentence)
    for comparison in report.comparisons:
        _comparison(comparison, is_alone=len(report.comparisons) == 1)


def _side(reader: Reader, label: str, name: str, default: str | None) -> list[Part]:
    run, target = st.columns([2, 1])
    with run:
        parts = controls.choose_run(reader, label, name, default)
    with target:
        chosen = controls.narrow("Target", f"{name}_target", sorted({part.target for part in parts}))
    return [part for part in parts if chosen in (None, part.target)]


def _comparison(comparison: Comparison, *, is_alone: bool) -> None:
    common = wording.counted(comparison.cases_in_common, "case")
    markup.heading(wording.title(comparison), faint(f"{comparison.after.environment} · {common} in common"))
    for sentence in comparison.caveats():
        markup.warning(sentence)
    headings = wording.headings(comparison)
    markup.tiles(
        *(
            (labels.tone(c), wording.counted(len(comparison.cases[c]), "case"), name.lower())
            for c, name in headings.items()
        )
    )
    if not headings:
        markup.text("No case changed.")
    findings = [
        found for found in comparison.findings if found.change is not Change.STILL_FAILING or found.note
    ]
    if findings:
        cells = map(labels.finding_cells, findings[:_SHOWN])
        markup.table(("Change", "Finding", "Summary"), cells, total=len(findings))
    for change, name in headings.items():
        cases = comparison.cases[change]
        is_open = change is Change.BROKE or (is_alone and change not in _FOLDED)
        with st.expander(f"{name}: {wording.counted(len(cases), 'case')}", is_open):
            rows = (_cells(comparison, case) for case in cases[:_SHOWN])
            markup.table(wording.CASE_COLUMNS, rows, total=len(cases))


def _cells(comparison: Comparison, case: CaseChange) -> list[object]:
    case_id, *others = case.cells
    part = comparison.after if case.checks[0].after else comparison.before
    return [link(case_id, url("cases", part, contains=case_id)), *(one_line(cell, 200) for cell in others)]
