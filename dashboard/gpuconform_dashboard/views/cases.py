"""A run's verdicts, and the history of one case."""

import streamlit as st

from gpuconform.core.errors import one_line
from gpuconform.store import queries
from gpuconform.store.files import Row
from gpuconform.store.parts import Part
from gpuconform.store.queries import Outcome
from gpuconform.store.reader import Reader
from gpuconform_dashboard import controls, labels, markup, tables
from gpuconform_dashboard.address import url
from gpuconform_dashboard.markup import badge, faint, joined, link, when

_VERDICTS_A_PAGE, _RUNS_A_PAGE = 100, 10


def show(reader: Reader) -> None:
    part = controls.choose_part(reader)
    with st.container(horizontal=True):
        values = {"outcome": [queries.FAILING, *Outcome]} | queries.filter_values(reader, part)
        filters = {name: controls.narrow(name.capitalize(), name, values[name]) for name in values}
    with st.container(horizontal=True, vertical_alignment="bottom"):
        filters["contains"] = controls.search() or None
        # A plain button runs the page again with whatever is typed by then, which a download button does not.
        wants_file = st.button("Download as CSV…")
    for name in ("case", "finding"):
        if exact := st.query_params.get(name):
            st.set_page_config(f"{one_line(exact, 80)} · gpuconform")
            markup.heading(exact, faint(link(f"Show every {name}", url("cases", part, **filters))))
            filters[name] = exact
    if total := queries.count(reader, part, filters):
        _verdicts(reader, part, filters, total)
        if wants_file:
            _download(reader, part, filters, total)
    else:
        markup.text("Nothing matches.")
    if case_id := filters.get("case"):
        _history(reader, part, case_id)


def _verdicts(reader: Reader, part: Part, filters: queries.Filters, total: int) -> None:
    first = controls.page_of(total, _VERDICTS_A_PAGE, "verdicts").start
    shown = queries.verdicts(reader, part, filters, first=first, limit=_VERDICTS_A_PAGE).to_pylist()
    findings = reader.findings(part)
    # The first release did not store which finding a result belongs to.
    listing = {
        (c, status): id_ for id_, f in findings.items() for c in f["case_ids"] for status in f["statuses"]
    }

    def cells(row: Row) -> tuple[object, ...]:
        where = [row["mode"], labels.toggle(row["toggle"])]
        if row["trial_id"] != row["case_id"]:
            where.append(f"step {row['step']} of {one_line(row['trial_id'], 120)}")
        id_ = row["finding_id"] or listing.get((row["case_id"], row["status"]))
        ratio = row["error_ratio"]
        return (
            tables.case_link(part, row["case_id"]) + faint(joined(where, " · ")),
            badge(labels.OUTCOME_TONES[row["outcome"]], row["status"])
            + faint(row["outcome"] if row["outcome"] != row["status"] else None),
            joined([row["message"] or (f"error ÷ bound: {ratio:.2f}" if ratio else None)])
            + faint(link(id_, url("finding", part, id=id_)) if id_ in findings else id_),
        )

    markup.table(("Case", "Verdict", "Message"), map(cells, shown), style="messages")


@st.dialog("Download the verdicts")
def _download(reader: Reader, part: Part, filters: queries.Filters, total: int) -> None:
    def as_csv() -> bytes:
        return tables.as_csv(queries.verdicts(reader, part, filters).to_pandas())

    st.download_button(
        f"Download all {total:,} as CSV", as_csv, "verdicts.csv", "text/csv", on_click="ignore"
    )


def _history(reader: Reader, part: Part, case_id: str) -> None:
    markup.heading("History of this case", faint(f"In every run of {part.kind}, the newest first."))
    runs = [other for other in reversed(reader.parts) if other.kind == part.kind]
    rows = [
        (
            link(when(other.started_at), tables.case_url(other, case_id)) + faint(labels.what_ran(other)),
            labels.target(other) + faint(labels.place(other)),
            joined(map(labels.status_count, queries.case_in(reader, other, case_id)), "") or "not run",
        )
        for other in runs[controls.page_of(len(runs), _RUNS_A_PAGE, "history")]
    ]
    markup.table(("Run", "Target", "Verdicts"), rows)
