"""What surrounds every page: the navigation, and notices about the store."""

from pathlib import Path

import streamlit as st

from gpuconform.core.errors import BadInput, one_line, one_of
from gpuconform.store.reader import Reader
from gpuconform_dashboard import controls, markup, opening
from gpuconform_dashboard.address import url
from gpuconform_dashboard.controls import NothingYet
from gpuconform_dashboard.markup import link, tag
from gpuconform_dashboard.views import (
    cases,
    compare,
    coverage,
    faults,
    finding,
    matrix,
    models,
    mutants,
    overview,
    runs,
    timings,
)

_TABS = {
    "overview": overview.show,
    "faults": faults.show,
    "runs": runs.show,
    "matrix": matrix.show,
    "cases": cases.show,
    "compare": compare.show,
    "models": models.show,
    "coverage": coverage.show,
    "mutants": mutants.show,
    "timings": timings.show,
}
PAGES = _TABS | {"finding": finding.show}

_STYLE = Path(__file__).with_name("style.css")
_DAMAGED_FILES_SHOWN = 10


def _navigation(page: str, reader: Reader) -> None:
    """Each tab leads to the same run, and to the same mode and toggle."""
    asked = st.query_params.to_dict()
    if page == "compare" and "b" in asked:
        asked = {"run": asked["b"], "target": asked.get("b_target", "")}
    part = controls.closest(reader.parts, asked) if reader.parts else None
    filters = {name: asked.get(name) for name in ("mode", "toggle")}
    tabs = [
        link(
            name.capitalize(), url(name, part, **filters), **{"aria-current": "page" if name == page else ""}
        )
        for name in _TABS
    ]
    with st.container(horizontal=True, vertical_alignment="center"):
        st.html(tag("nav", link(tag("b", "gpuconform"), url("overview")), *tabs))
        st.button("Reload the store", on_click=opening.forget, type="tertiary")


def show(location: str) -> None:
    page = st.query_params.get("page", "overview")
    st.set_page_config(f"{one_line(page, 40).capitalize()} · gpuconform", layout="wide")
    st.html(_STYLE)
    controls.begin_view()
    try:
        reader = opening.reader_of(location)
        reader.require_store()
        _navigation(page, reader)
    except BadInput as error:
        markup.warning(error)
        return
    notices = st.container()
    try:
        PAGES[one_of("page", page, PAGES)](reader)
    except NothingYet as nothing:
        markup.text(nothing.what, " This adds some:")
        controls.commands(reader, *nothing.commands)
    except BadInput as error:
        markup.warning(error)
    with notices:
        damaged = list(reader.damaged.items())
        for path, reason in damaged[:_DAMAGED_FILES_SHOWN]:
            markup.warning(tag("code", path), f" is unreadable, and left out: {reason}")
        if len(damaged) > _DAMAGED_FILES_SHOWN:
            markup.warning(f"So are {len(damaged) - _DAMAGED_FILES_SHOWN} more files.")
