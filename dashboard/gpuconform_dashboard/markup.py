"""HTML in which whatever came from a store is text. Streamlit's text elements would read it as Markdown."""

from collections.abc import Iterable, Sequence
from datetime import datetime

import streamlit as st
from markupsafe import Markup, escape

# Each tone has a sign, so that colour is never the only signal.
SIGNS = {"bad": "✖", "known": "▲", "good": "✔", "neutral": "○"}

_SHORT_CELL = 50


def tag(name: str, *children: object, **attributes: str) -> Markup:
    """Children and attribute values are escaped, unless they are Markup. `class_` stands for `class`."""
    written = "".join(f' {key.rstrip("_")}="{escape(value)}"' for key, value in attributes.items() if value)
    return Markup(f"<{name}{written}>{joined(children, '')}</{name}>")


def joined(children: Iterable[object], separator: str = ", ") -> Markup:
    return Markup(separator.join(escape(child) for child in children if child is not None))


def link(label: object, address: str, **attributes: str) -> Markup:
    return tag("a", label, href=address, target="_self", **attributes)


def badge(tone: str, label: object) -> Markup:
    return tag("span", f"{SIGNS[tone]} ", label, class_=f"badge {tone}")


def faint(*children: object) -> Markup:
    return tag("small", *children)


def when(moment: datetime) -> Markup:
    return tag("time", f"{moment:%Y-%m-%d %H:%M}", title="UTC")


def heading(*children: object, level: int = 2) -> None:
    st.html(tag(f"h{level}", *children, class_="heading"))


def text(*children: object) -> None:
    st.html(tag("p", *children))


def warning(*children: object) -> None:
    st.html(tag("p", "⚠ ", *children, class_="warning", role="alert"))


def tiles(*figures: tuple[str, object, str]) -> None:
    """Each is a tone, a figure and what it counts. A figure of zero calls for no colour."""
    shown = (
        tag("div", tag("b", figure), f"{SIGNS[tone]} {label}", class_=f"tile {tone if figure else 'neutral'}")
        for tone, figure, label in figures
    )
    st.html(tag("div", *shown, class_="tiles"))


def table(
    header: Sequence[object], rows: Iterable[Iterable[object]], *, total: int = 0, style: str = ""
) -> None:
    """`total` is how many rows there would be without a limit."""
    body = [tag("tr", *map(_cell, row)) for row in rows]
    head = tag("thead", tag("tr", *(tag("th", name, scope="col") for name in header)))
    note = faint(f"The first {len(body):,} of {total:,}.") if total > len(body) else None
    st.html(tag("div", tag("table", head, tag("tbody", *body), class_=style), note, class_="listing"))


def _cell(value: object) -> Markup:
    content = joined([f"{value:,}" if isinstance(value, int) else value])
    # Case ids and messages have to break anywhere, but a column of short words must not.
    return tag("td", content, class_="long" if len(content.striptags()) > _SHORT_CELL else "")


def facts(pairs: Iterable[tuple[str, object]]) -> None:
    """Those without a value are left out."""
    st.html(
        tag("dl", *(tag("dt", name) + tag("dd", value) for name, value in pairs if value), class_="facts")
    )
