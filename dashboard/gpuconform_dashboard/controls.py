"""Widgets whose values live in the URL."""

from collections.abc import Callable, Sequence

import streamlit as st

from gpuconform.store.parts import Part
from gpuconform.store.reader import Reader
from gpuconform_dashboard import markup


class NothingYet(Exception):
    """The store lacks what a page shows."""

    def __init__(self, what: str, command: str) -> None:
        self.what, self.command = what, command


def require_runs(reader: Reader) -> None:
    if not reader.parts:
        raise NothingYet("This store has no runs yet.", "run")


def choose(
    label: str,
    name: str,
    options: Sequence[str],
    default: str | None = None,
    shown: Callable[[str], str] = str,
) -> str:
    """The URL gets even a default, since tomorrow's would be another."""
    default = options[0] if default is None else default
    if name not in st.session_state:
        asked = st.query_params.get(name, default)
        if asked not in options:
            markup.warning(f"{label} {asked} is not here.")
        st.session_state[name] = asked
    if st.session_state[name] not in options:
        st.session_state[name] = default
    return _kept(name, st.selectbox(label, options, key=name, format_func=shown))


def narrow(label: str, name: str, options: Sequence[str]) -> str | None:
    """None for all of them."""
    return choose(label, name, ["", *options], shown=lambda option: option or "all") or None


def search(label: str, name: str) -> str:
    st.session_state.setdefault(name, st.query_params.get(name, ""))
    return _kept(name, st.text_input(label, key=name).strip())


def _kept(name: str, value: str) -> str:
    # Each write adds an entry to the browser's history.
    if not value:
        st.query_params.pop(name, None)
    elif st.query_params.get(name) != value:
        st.query_params[name] = value
    return value


def choose_run(reader: Reader, label: str, name: str, default: str | None = None) -> list[Part]:
    def shown(run_id: str) -> str:
        return f"{run_id} · {', '.join(dict.fromkeys(part.target for part in reader.runs[run_id]))}"

    require_runs(reader)
    return reader.runs[choose(label, name, list(reader.runs)[::-1], default, shown)]


def choose_part(reader: Reader) -> Part:
    require_runs(reader)
    run, target, environment = st.columns([3, 2, 3])
    with run:
        parts = choose_run(reader, "Run", "run")
    with target:
        name = choose("Target", "target", sorted({part.target for part in parts}))
    with environment:
        places = {part.environment: part for part in parts if part.target == name}
        part = places[choose("Environment", "environment", sorted(places))]
    if part.gaps:
        markup.warning(f"This run is not whole: {part.gaps}.")
    return part
