"""Widgets whose values live in the URL.

Drawing a page only reads the URL. An action writes it once, which makes one step of the browser's history.
"""

import math
import shlex
from collections.abc import Callable, Mapping, Sequence

import streamlit as st

from gpuconform.store.parts import Part
from gpuconform.store.reader import Reader
from gpuconform_dashboard import labels, markup
from gpuconform_dashboard.address import origin

Changes = Callable[[str], Mapping[str, str]]
"""From a widget's new value to the other parameters that change with it."""

_PINNED = "pinned"
_PAGING = "_page"
_PAGER_PIXELS = 350


class NothingYet(Exception):
    """The store lacks what a page shows."""

    def __init__(self, what: str, *commands: Sequence[str]) -> None:
        self.what, self.commands = what, commands


def require_runs(reader: Reader) -> None:
    if not reader.parts:
        raise NothingYet("This store has no runs yet.", ["run"])


def commands(reader: Reader, *arguments: Sequence[str]) -> None:
    """Shows commands of gpuconform that write to this store, to copy."""
    lines = (shlex.join(["gpuconform", *words, "--store", reader.store.name]) for words in arguments)
    st.code("\n".join(lines), "bash", wrap_lines=True)


def begin_view() -> None:
    st.session_state[_PINNED] = {}


def pin(values: Mapping[str, str]) -> None:
    """Defaults that the next action writes into the URL, since tomorrow's would be others."""
    st.session_state[_PINNED] |= values


def _write(name: str, changes: Changes | None = None) -> None:
    value = str(st.session_state[name]).strip()
    current = st.query_params.to_dict()
    if not name.endswith(_PAGING):
        current = {key: text for key, text in current.items() if not key.endswith(_PAGING)}
    view = current | st.session_state[_PINNED] | {name: value} | dict(changes(value) if changes else {})
    st.query_params.from_dict({key: text for key, text in view.items() if text})


def select(
    label: str,
    name: str,
    options: Sequence[str],
    value: str,
    shown: Callable[[str], str] = str,
    changes: Changes | None = None,
) -> str:
    st.session_state[name] = value
    st.selectbox(label, options, key=name, format_func=shown, on_change=_write, args=(name, changes))
    return value


def asked_for(label: str, name: str, options: Sequence[str], default: str) -> str:
    asked = st.query_params.get(name, default)
    if asked not in options:
        markup.warning(f"{label} {asked} is not here.")
    return asked if asked in options else default


def choose(
    label: str, name: str, options: Sequence[str], shown: Callable[[str], str] = str, default: str = ""
) -> str:
    return select(label, name, options, asked_for(label, name, options, default or options[0]), shown)


def narrow(label: str, name: str, options: Sequence[str]) -> str | None:
    """None for all of them. A filter stays when the run changes, even if that run has nothing for it."""
    asked = st.query_params.get(name, "")
    every = list(dict.fromkeys(["", *map(str, options), asked]))
    return select(label, name, every, asked, lambda option: option or "all") or None


def search() -> str:
    """The one search of a page."""
    st.session_state["contains"] = st.query_params.get("contains", "")
    typed = st.text_input("Search", key="contains", on_change=_write, args=("contains",))
    return str(typed).strip()


def page_of(total: int, size: int, name: str) -> slice:
    """Which of `total` rows to show. It draws the total, and the pages if there are several."""
    key, pages = f"{name}{_PAGING}", max(1, math.ceil(total / size))
    asked = st.query_params.get(key, "")
    number = min(max(int(asked), 1), pages) if asked.isdecimal() else 1
    shown = slice((number - 1) * size, min(number * size, total))
    with st.container(horizontal=True, vertical_alignment="center"):
        if pages == 1:
            markup.text(markup.faint(f"{total:,} in all"))
        else:
            markup.text(markup.faint(f"{shown.start + 1:,} to {shown.stop:,} of {total:,}"))
            st.session_state[key] = number
            st.pagination(pages, width=_PAGER_PIXELS, key=key, on_change=_write, args=(key,))
    return shown


def matching(parts: Sequence[Part], asked: Mapping[str, str]) -> list[Part]:
    """Those with the run, target and environment that are asked for, if any are."""
    return [p for p in parts if all(asked.get(name, value) == value for name, value in origin(p).items())]


def closest(parts: Sequence[Part], asked: Mapping[str, str]) -> Part:
    """The last with the target, then the run, then the environment that is asked for."""
    names = ("target", "run", "environment")
    return max(reversed(parts), key=lambda part: [origin(part)[name] == asked.get(name) for name in names])


def choose_part(reader: Reader, parts: Sequence[Part] | None = None) -> Part:
    require_runs(reader)
    parts, asked = parts or reader.parts, st.query_params.to_dict()
    part = closest(parts, asked)
    here = origin(part)
    pin(here)
    by_time = sorted(parts, key=lambda other: other.started_at, reverse=True)
    of_target = {other.run_id: other for other in by_time if other.target == part.target}
    targets = sorted({other.target for other in parts})
    places = sorted(p.environment for p in reader.runs[part.run_id] if p.target == part.target)

    def moving(name: str) -> Changes:
        return lambda value: origin(closest(parts, here | {name: value}))

    def run_name(run_id: str) -> str:
        return labels.run_choice([of_target[run_id]])

    target, run, environment = st.columns([2, 4, 2])
    with target:
        select("Target", "target", targets, part.target, labels.short, moving("target"))
    with run:
        select("Run", "run", list(of_target), part.run_id, run_name, moving("run"))
    with environment:
        select("Environment", "environment", places, part.environment)
    # A run that comes along from another page need not be among `parts`.
    for name, value in () if matching(reader.parts, asked) else here.items():
        if asked.get(name, value) != value:
            markup.warning(f"{name.capitalize()} {asked[name]} is not here, so this is {value}.")
    if gaps := reader.gaps(part):
        markup.warning(f"This run is not whole: {gaps}.")
    return part
