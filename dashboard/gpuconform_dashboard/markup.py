"""HTML in which whatever came from a store is text. Streamlit's text elements would read it as Markdown."""

from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import NamedTuple

import streamlit as st
from markupsafe import Markup, escape

# Each tone has a sign, so that colour is never the only signal.
SIGNS = {"bad": "✖", "known": "▲", "good": "✔", "neutral": "○"}


def tag(name: str, *children: object, **attributes: str) -> Markup:
    """Children and attribute values are escaped, unless they are Markup. `class_` stands for `class`."""
    written = "".join(f' {key.rstrip("_")}="{escape(value)}"' for key, value in attributes.items() if value)
    return Markup(f"<{name}{written}>{joined(children, '')}</{name}>")


def joined(children: Iterable[object], separator: str = ", ") -> Markup:
    return Markup(separator.join(escape(child) for child in children if child is not None))


def lines(children: Iterable[object]) -> Markup:
    return joined((tag("div", child) for child in children), "")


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


class Tile(NamedTuple):
    tone: str
    figure: object
    label: str
    address: str = ""


def tiles(*shown: Tile) -> None:
    st.html(tag("div", *map(_tile, shown), class_="tiles"))


def _tile(tile: Tile) -> Markup:
    """A count of zero calls for no colour."""
    tone = tile.tone if tile.figure else "neutral"
    content = tag("b", tile.figure) + f"{SIGNS[tone]} {tile.label}"
    if tile.address:
        return link(content, tile.address, class_=f"tile {tone}")
    return tag("div", content, class_=f"tile {tone}")


def table(header: Sequence[object], rows: Iterable[Iterable[object]], *, style: str = "") -> None:
    """For cells with prose or several links. On a narrow screen each row becomes a card."""
    names = [joined([name]).striptags() for name in header]
    body = (tag("tr", *map(_cell, names, row)) for row in rows)
    head = tag("thead", tag("tr", *(tag("th", tag("span", name), scope="col") for name in header)))
    st.html(tag("table", head, tag("tbody", *body), class_=f"listing {style}"))


def _cell(name: str, value: object) -> Markup:
    return tag("td", value and tag("div", value), **{"data-name": name})


def facts(pairs: Iterable[tuple[str, object]]) -> None:
    """Those without a value are left out."""
    st.html(
        tag("dl", *(tag("dt", name) + tag("dd", value) for name, value in pairs if value), class_="facts")
    )
