"""Where in a finding's outputs the wrong elements lie."""

import math
from typing import Any

import altair as alt
import numpy as np
import pandas as pd
from numpy.typing import NDArray

Array = NDArray[Any]

_MAX_ROWS, _MAX_COLUMNS = 24, 24
_CELL_PIXELS = 18


def blocks(wrong: Array) -> pd.DataFrame:
    """The last axis runs across and all others down. In a large output one cell stands for a block."""
    plane = wrong.reshape(-1, wrong.shape[-1] if wrong.ndim else 1)
    rows, columns = (
        np.arange(0, extent, math.ceil(extent / most))
        for extent, most in zip(plane.shape, (_MAX_ROWS, _MAX_COLUMNS), strict=True)
    )
    counts = np.add.reduceat(np.add.reduceat(plane, columns, axis=1, dtype=np.int64), rows, axis=0)
    sizes = np.outer(np.diff(rows, append=plane.shape[0]), np.diff(columns, append=plane.shape[1]))
    return pd.DataFrame(
        {
            "row": np.repeat(rows, len(columns)),
            "column": np.tile(columns, len(rows)),
            "wrong": counts.ravel(),
            "elements": sizes.ravel(),
            "share": (counts / sizes).ravel(),
        }
    )


def chart(wrong: Array) -> alt.LayerChart:
    cells = blocks(wrong)
    base = alt.Chart(cells).encode(
        x=alt.X("column:O", title="last axis", axis=alt.Axis(labelAngle=0, labelOverlap=True)),
        y=alt.Y("row:O", title="other axes", axis=alt.Axis(labelOverlap=True)),
        tooltip=["row", "column", "wrong", "elements"],
    )
    shade = alt.Color("share:Q", scale=alt.Scale(domain=[0, 1], range=["#f4a582", "#d6453a"]), legend=None)
    squares = base.mark_rect(stroke="white").encode(
        color=alt.when(alt.datum.wrong > 0).then(shade).otherwise(alt.value("#dde3ea"))
    )
    crosses = base.mark_text(text="✖", color="black", size=10).transform_filter(alt.datum.wrong > 0)
    step = alt.Step(_CELL_PIXELS * (2 if max(cells["row"].nunique(), cells["column"].nunique()) <= 12 else 1))
    return alt.LayerChart(layer=[squares, crosses], width=step, height=step)
