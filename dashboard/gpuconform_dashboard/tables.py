"""Long lists, with their pages, their order and their search in the URL."""

from collections.abc import Callable, Mapping, Sequence
from typing import TypeVar

import pandas as pd
import streamlit as st
from markupsafe import Markup

from gpuconform.store.parts import Part
from gpuconform_dashboard import controls, markup
from gpuconform_dashboard.address import url

T = TypeVar("T")
Cells = Mapping[str, object]
"""One row, by the heading of each column."""

# A spreadsheet takes a cell that starts so for a formula, or turns it into a number or a date.
_NOT_PLAIN_TEXT = r"^(?=[\s=+\-@'.\d])"


def show(
    items: Sequence[T],
    cells: Callable[[T], Cells],
    name: str,
    *,
    search: str = "",
    hidden_text: Callable[[T], str] = lambda _: "",
    size: int = 50,
    style: str = "",
) -> None:
    """`search` keeps the rows that have each of its words, in their cells or in their `hidden_text`."""
    if words := search.lower().split():
        texts = (" ".join([*map(_text, cells(item).values()), hidden_text(item)]).lower() for item in items)
        items = [item for item, text in zip(items, texts, strict=True) if all(w in text for w in words)]
    if not items:
        markup.text("Nothing matches.")
        return
    columns, order = list(cells(items[0])), st.query_params.get(f"{name}_sort", "")
    if (column := order.removeprefix("-")) in columns:
        items = sorted(items, key=lambda item: _sort_key(cells(item)[column]), reverse=column != order)
    shown = items[controls.page_of(len(items), size, name)]
    header = [_sorting_link(column, name, order) for column in columns]
    markup.table(header, (map(_formatted, cells(item).values()) for item in shown), style=style)


def _formatted(value: object) -> object:
    if isinstance(value, int | float):
        return f"{value:,}" if isinstance(value, int) else f"{value:,.2f}"
    return value


def _text(value: object) -> str:
    return markup.joined([_formatted(value)]).striptags()


def _sort_key(value: object) -> tuple[float, str]:
    return (value, "") if isinstance(value, int | float) else (0, _text(value))


def _sorting_link(column: str, name: str, order: str) -> Markup:
    view = st.query_params.to_dict() | {f"{name}_sort": f"-{column}" if order == column else column}
    view.pop(f"{name}_page", None)
    arrow = {column: " ↑", f"-{column}": " ↓"}.get(order, "")
    return markup.link(column + arrow, url(view.pop("page", "overview"), None, **view))


def case_link(part: Part, case_id: str) -> Markup:
    return markup.link(case_id, case_url(part, case_id))


def case_url(part: Part, case_id: str) -> str:
    return url("cases", part, case=case_id)


def as_csv(frame: pd.DataFrame) -> bytes:
    """With a mark for UTF-8, and an apostrophe before any text that a spreadsheet would act on."""
    texts = frame.select_dtypes(["object", "string"])
    guarded = {
        str(name): texts[name].astype(object).str.replace(_NOT_PLAIN_TEXT, "'", regex=True)
        for name in texts.columns
    }
    return frame.assign(**guarded).to_csv(index=False).encode("utf-8-sig")


# A page that has a timed fragment runs again when it reconnects. Any other would keep, after a restart of
# the server, a button that asks for a file which the new server has never heard of.
@st.fragment(run_every="1h")
def download(label: str, make: Callable[[], bytes], file_name: str, mime: str) -> None:
    st.download_button(label, make, file_name, mime, on_click="ignore")
