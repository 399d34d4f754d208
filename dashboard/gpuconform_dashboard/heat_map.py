"""Where in a finding's outputs the wrong elements lie."""

import io
import itertools
import math
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import altair as alt
import numpy as np
import onnx
import pandas as pd
from numpy.typing import NDArray
from onnx import numpy_helper

from gpuconform.core.distance import distance
from gpuconform.store.evidence import MAX_BYTES
from gpuconform.store.files import Row

Array = NDArray[Any]

_MAX_ROWS, _MAX_COLUMNS = 24, 48
_CELL_PIXELS = 18


@dataclass(frozen=True)
class Output:
    expected: Array
    actual: Array
    bound: Array

    @property
    def wrong(self) -> Array:
        """For outputs of the right shape. Where WGSL leaves a result open its bound is infinite."""
        return np.asarray(distance(self.actual, self.expected) > self.bound)


def outputs_in(finding: Row) -> Iterator[Output]:
    """Of the victim, from the finding's evidence."""
    folder = f"step_{len(finding['trigger']) - 1}/test_data_set_0"
    with zipfile.ZipFile(io.BytesIO(finding["evidence"])) as archive:
        readable = {entry.filename for entry in archive.infolist() if entry.file_size <= MAX_BYTES}
        for number in itertools.count():
            names = [f"{folder}/{role}_{number}.pb" for role in ("output", "actual", "bound")]
            if not readable.issuperset(names):
                return
            tensors = (onnx.load_tensor_from_string(archive.read(name)) for name in names)
            expected, actual, bound = map(numpy_helper.to_array, tensors)
            yield Output(expected, actual, bound if bound.shape in ((), expected.shape) else np.zeros(()))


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
