"""Long lists, in Streamlit's own table: it sorts, searches and keeps its header, and its cells are text."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, Literal
from urllib.parse import unquote

import pandas as pd
import streamlit as st

from gpuconform.store.parts import Part
from gpuconform_dashboard.address import url

_ROWS_IN_VIEW, _PIXELS_IN_VIEW = 16, 600
_LETTER_PIXELS, _WIDEST_PIXELS = 7, 520
# A spreadsheet takes a cell that starts so for a formula, or turns it into a number or a date.
_NOT_PLAIN_TEXT = r"^(?=[\s=+\-@'.\d])"


def show(rows: Iterable[Mapping[str, object]] | pd.DataFrame, **links: str) -> None:
    """A column in `links` holds URLs, and shows the value of that parameter of each."""
    frame = rows if isinstance(rows, pd.DataFrame) else pd.DataFrame(list(rows))
    columns = {name: _column(frame[name], links.get(name)) for name in frame.columns}
    height: int | Literal["content"] = "content" if len(frame) <= _ROWS_IN_VIEW else _PIXELS_IN_VIEW
    st.dataframe(frame, hide_index=True, column_config=columns, height=height, placeholder="")


def _column(values: "pd.Series[Any]", parameter: str | None) -> Any:
    """The table would fit a column to its usual values, and the one failure is the unusual one."""
    if pd.api.types.is_numeric_dtype(values):
        return st.column_config.NumberColumn(format="%.4g" if values.dtype.kind == "f" else "localized")
    texts, pattern = values.dropna().astype(str), f"[?&]{parameter}=([^&]*)"
    shown = texts.str.extract(pattern)[0].map(unquote) if parameter else texts
    width = min(_LETTER_PIXELS * (max(map(len, [str(values.name), *shown])) + 3), _WIDEST_PIXELS)
    if parameter:
        return st.column_config.LinkColumn(display_text=pattern, width=width)
    return st.column_config.TextColumn(width=width)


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
