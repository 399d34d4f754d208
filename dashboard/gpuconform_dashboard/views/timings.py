"""Where a run's time goes."""

import altair as alt
import pandas as pd
import streamlit as st

from gpuconform.store import queries
from gpuconform.store.files import Row
from gpuconform.store.reader import Reader
from gpuconform_dashboard import charts, controls, markup, tables
from gpuconform_dashboard.markup import faint

_BARS = 12


def show(reader: Reader) -> None:
    part = controls.choose_part(reader)
    ops = queries.time_by_op(reader, part)
    left, right = st.columns(2, gap="large")
    with left:
        markup.heading("Length of comparable runs", faint("All shards together."))
        peers = [p for p in reader.parts if (p.target, p.scope) == (part.target, part.scope)]
        charts.trend(peers, "Minutes", lambda peer: round(peer.seconds / 60, 1))
    if not ops:
        return
    with right:
        markup.heading("Slowest ops", faint("Time in the target, without the oracle's."))
        bars = alt.Chart(pd.DataFrame(ops[:_BARS])).mark_bar()
        x, y = (
            alt.X("seconds:Q", title="Seconds"),
            alt.Y("op:N", sort="-x", title=None, axis=alt.Axis(labelLimit=220)),
        )
        st.altair_chart(bars.encode(x, y, tooltip=["op", "steps", "seconds"]).properties(height=320))
    milliseconds = {"cold": "Cold median, ms", "warm": "Other modes' median, ms", "longest": "Longest, ms"}

    def cells(row: Row) -> tables.Cells:
        return {
            "Op": row["op"],
            "Steps": row["steps"],
            "Seconds": row["seconds"],
            **{title: row[name] and 1000 * row[name] for name, title in milliseconds.items()},
            "Slowest": tables.case_link(part, row["longest_case"]),
        }

    tables.show(ops, cells, "ops", search=controls.search())
