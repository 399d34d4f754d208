"""The verdicts behind a cell of the matrix."""

from collections import defaultdict

import streamlit as st
from markupsafe import Markup

from gpuconform.core.errors import one_line
from gpuconform.store import queries
from gpuconform.store.files import Row
from gpuconform.store.reader import Reader
from gpuconform_dashboard import controls, labels, markup
from gpuconform_dashboard.markup import badge, faint, joined, tag

_SHOWN = 300


def show(reader: Reader) -> None:
    part = controls.choose_part(reader)
    with st.container(horizontal=True):
        values = queries.filter_values(reader, part)
        filters = {name: controls.narrow(name.capitalize(), name, values[name]) for name in queries.FILTERS}
        text = controls.search("Case contains", "contains")
    verdicts = queries.verdicts(reader, part, filters, text=text, limit=_SHOWN)
    if not verdicts:
        markup.text("No verdict matches.")
        return
    findings = defaultdict(list)
    for finding_id, finding in reader.findings(part).items():
        for case_id in finding["case_ids"]:
            findings[case_id].append((finding_id, finding["statuses"]))
    rows = (
        (
            _status(row),
            tag("span", row["case_id"], title=f"step {row['step']} of trial {row['trial_id']}"),
            tag("span", row["mode"], faint(row["toggle"])),
            None if row["error_ratio"] is None else f"{row['error_ratio']:.3g}",
            one_line(row["message"] or "", 300),
            joined(
                labels.finding_link(id_, part)
                for id_, statuses in findings[row["case_id"]]
                if row["status"] in statuses
            ),
        )
        for row in verdicts
    )
    header = ("Status", "Case", "Mode, toggle", "Error ÷ bound", "Message", "Finding")
    markup.table(header, rows, total=verdicts[0]["total"])


def _status(row: Row) -> Markup:
    if not row["expected"]:
        return badge("bad", row["status"]) + faint("unexpected")
    if row["fails"]:
        return badge("known", row["status"]) + faint("known")
    return badge("good" if row["status"] == "pass" else "neutral", row["status"])
