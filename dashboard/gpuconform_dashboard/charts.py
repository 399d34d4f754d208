"""Charts over time."""

from collections.abc import Callable, Sequence
from datetime import timedelta

import altair as alt
import pandas as pd
import streamlit as st

from gpuconform.store.parts import Part
from gpuconform_dashboard import labels


def trend(parts: Sequence[Part], title: str, measure: Callable[[Part], float]) -> None:
    """A line for each target and adapter, with its own colour and marks. A partial run is ringed."""
    points = pd.DataFrame(
        {
            "Started (UTC)": part.started_at,
            "Target": labels.series(part),
            "Environment": part.environment,
            "Run": part.run_id,
            "State": part.gaps or "whole",
            title: measure(part),
        }
        for part in parts
    )
    legend = alt.Legend(orient="bottom", title=None, columns=2, labelLimit=280)
    is_brief = parts[-1].started_at - parts[0].started_at < timedelta(days=5)
    dates = alt.Axis(format="%d %b %H:%M" if is_brief else "%d %b", tickCount=4)
    base = alt.Chart(points).encode(
        x=alt.X("Started (UTC):T", scale=alt.Scale(type="utc", padding=12), axis=dates),
        y=alt.Y(f"{title}:Q"),
        color=alt.Color("Target:N", legend=legend),
    )
    lines = base.mark_line(strokeWidth=1.5).encode(detail="Environment:N")
    marks = base.mark_point(filled=True, opacity=1, size=70 if len(parts) < 300 else 20).encode(
        shape=alt.Shape("Target:N", legend=legend), tooltip=["Target", "Run", "State", title]
    )
    rings = base.mark_point(size=260).transform_filter(alt.datum.State != "whole")
    st.altair_chart((lines + rings + marks).properties(height=320))
