"""What surrounds every page: the navigation, and notices about the store."""

import shlex
from pathlib import Path

import streamlit as st

from gpuconform.core.errors import BadInput, one_of
from gpuconform.store import urls
from gpuconform.store.files import Store
from gpuconform.store.reader import Reader
from gpuconform.store.scan import Kept
from gpuconform_dashboard import markup
from gpuconform_dashboard.address import url
from gpuconform_dashboard.controls import NothingYet
from gpuconform_dashboard.markup import link, tag
from gpuconform_dashboard.views import (
    cases,
    compare,
    coverage,
    finding,
    matrix,
    mutants,
    overview,
    runs,
    timings,
)

_TABS = {
    "overview": overview.show,
    "runs": runs.show,
    "matrix": matrix.show,
    "cases": cases.show,
    "compare": compare.show,
    "coverage": coverage.show,
    "mutants": mutants.show,
    "timings": timings.show,
}
PAGES = _TABS | {"finding": finding.show}

_STYLE = Path(__file__).with_name("style.css")
_SECONDS_KEPT = 30
_DAMAGED_FILES_SHOWN = 10


_kept: Kept = {}


@st.cache_resource(ttl=_SECONDS_KEPT, show_spinner=False)
def _open(location: str) -> Reader:
    return Reader(Store(location), _kept)


def preload(store: Store) -> None:
    """Read every run's counts and the ids of its findings, so that no page has to wait for them."""
    Reader(store, _kept).first_seen  # noqa: B018


def show(location: str) -> None:
    page = st.query_params.get("page", "overview")
    st.set_page_config(f"{page.capitalize()} · gpuconform", layout="wide")
    st.html(_STYLE)
    tabs = [
        link(name.capitalize(), url(name), **{"aria-current": "page" if name == page else "false"})
        for name in _TABS
    ]
    with st.container(horizontal=True, vertical_alignment="center"):
        st.html(tag("nav", tag("b", "gpuconform"), *tabs))
        st.button("Reload the store", on_click=_open.clear, type="tertiary")
    notices, reader = st.container(), None
    try:
        reader = _open(location)
        PAGES[one_of("page", page, PAGES)](reader)
    except NothingYet as nothing:
        markup.text(nothing.what, " This adds some:")
        st.code(shlex.join(["gpuconform", nothing.command, "--store", urls.public_name(location)]), "bash")
    except BadInput as error:
        markup.warning(error)
    with notices:
        damaged = list(reader.damaged.items()) if reader else []
        for path, reason in damaged[:_DAMAGED_FILES_SHOWN]:
            markup.warning(tag("code", path), f" is unreadable, and left out: {reason}")
        if len(damaged) > _DAMAGED_FILES_SHOWN:
            markup.warning(f"So are {len(damaged) - _DAMAGED_FILES_SHOWN} more files.")
