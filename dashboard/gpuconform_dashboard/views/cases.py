"""A run's verdicts, and the history of one case."""

from collections.abc import Iterable, Iterator

import streamlit as st

from gpuconform.core.errors import one_line
from gpuconform.store import queries
from gpuconform.store.files import Row
from gpuconform.store.parts import Part
from gpuconform.store.queries import Outcome
from gpuconform.store.reader import Reader
from gpuconform_dashboard import controls, labels, markup, tables
from gpuconform_dashboard.address import url
from gpuconform_dashboard.markup import SIGNS, faint, joined, link, tag, when

_VERDICTS_A_PAGE, _RUNS_A_PAGE = 500, 10


def show(reader: Reader) -> None:
    part = controls.choose_part(reader)
    with st.container(horizontal=True):
        values = {"outcome": [queries.FAILING, *Outcome]} | queries.filter_values(reader, part)
        filters = {name: controls.narrow(name.capitalize(), name, values[name]) for name in values}
        filters["contains"] = controls.search("Case contains", "contains") or None
    for name in ("case", "finding"):
        if exact := st.query_params.get(name):
            st.set_page_config(f"{one_line(exact, 80)} · gpuconform")
            markup.heading(exact, faint(link(f"Show every {name}", url("cases", part, **filters))))
            filters[name] = exact
    if total := queries.count(reader, part, filters):
        _verdicts(reader, part, filters, total)
    else:
        markup.text("No verdict matches.")
    if case_id := filters.get("case"):
        _history(reader, part, case_id)


def _verdicts(reader: Reader, part: Part, filters: queries.Filters, total: int) -> None:
    first = controls.page_of(total, _VERDICTS_A_PAGE, "verdicts").start
    shown = queries.verdicts(reader, part, filters, first=first, limit=_VERDICTS_A_PAGE)
    tables.show(_rows(shown.to_pylist(), part, reader.findings(part).values()), Case="case", Finding="id")
    tables.download(
        f"Download all {total:,} as CSV",
        lambda: tables.as_csv(queries.verdicts(reader, part, filters).to_pandas()),
        "verdicts.csv",
        "text/csv",
    )


def _rows(verdicts: Iterable[Row], part: Part, findings: Iterable[Row]) -> Iterator[Row]:
    # An earlier release did not store which finding a result belongs to.
    listing = {
        (c, status): f["finding_id"] for f in findings for c in f["case_ids"] for status in f["statuses"]
    }
    ids = set(listing.values())
    for row in verdicts:
        finding_id = row["finding_id"] or listing.get((row["case_id"], row["status"]))
        yield {
            "Outcome": f"{SIGNS[labels.OUTCOME_TONES[row['outcome']]]} {row['outcome']}",
            "Case": tables.case_url(part, row["case_id"]),
            "Status": row["status"],
            "Mode": row["mode"],
            "Toggle": row["toggle"],
            "Finding": url("finding", part, id=finding_id) if finding_id in ids else None,
            "Error ÷ bound": row["error_ratio"],
            "Message": row["message"],
            "Trial": f"{row['trial_id']}, step {row['step']}",
        }


def _history(reader: Reader, part: Part, case_id: str) -> None:
    markup.heading("History of this case", faint(f"In every run of {part.kind}, the newest first."))
    runs = [other for other in reversed(reader.parts) if other.kind == part.kind]
    rows = [
        (
            link(when(other.started_at), tables.case_url(other, case_id)) + faint(labels.scope(other)),
            tag("b", other.target) + faint(labels.place(other)),
            joined(map(labels.status_count, queries.case_in(reader, other, case_id)), "") or "not run",
        )
        for other in runs[controls.page_of(len(runs), _RUNS_A_PAGE, "history")]
    ]
    markup.table(("Run", "Target", "Verdicts"), rows)
