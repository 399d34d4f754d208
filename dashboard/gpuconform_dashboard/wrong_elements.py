"""Every wrong element of a finding's outputs: where they lie, and their values."""

import numpy as np
import streamlit as st

from gpuconform.core.distance import distance
from gpuconform.core.evidence import Evidence
from gpuconform_dashboard import controls, heat_map, markup
from gpuconform_dashboard.heat_map import Array

_ELEMENTS_A_PAGE = 12


def show(stored: Evidence) -> None:
    outputs = zip(stored.expected, stored.actual, stored.bounds, strict=False)
    for number, (expected, actual, bound) in enumerate(outputs):
        if actual.shape != expected.shape:
            markup.text(f"Output {number} has the shape {list(actual.shape)}, not {list(expected.shape)}.")
            continue
        # Where WGSL leaves a result open, its bound is infinite.
        bounds = np.broadcast_to(bound, expected.shape)
        if (wrong := np.asarray(distance(actual, expected) > bounds)).any():
            _output(number, wrong, {"Expected": expected, "Actual": actual, "Bound": bounds})


def _output(number: int, wrong: Array, tensors: dict[str, Array]) -> None:
    places = np.flatnonzero(wrong)
    about = (
        f"{len(places):,} of {wrong.size:,} in output {number}, {tensors['Actual'].dtype} {list(wrong.shape)}"
    )
    markup.heading("Wrong elements", markup.faint(f"{about}. ✖ marks where they lie."))
    left, right = st.columns(2, gap="large")
    with left:
        st.altair_chart(heat_map.chart(wrong), width="content")
    with right:
        shown = places[controls.page_of(len(places), _ELEMENTS_A_PAGE, f"output{number}")]
        indices = (str(list(map(int, np.unravel_index(place, wrong.shape)))) for place in shown)
        values = (map(str, tensor.flat[shown]) for tensor in tensors.values())
        markup.table(("Index", *tensors), zip(indices, *values, strict=True))
