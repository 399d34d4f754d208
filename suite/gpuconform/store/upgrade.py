"""Fills in, for rows that an earlier release wrote, the columns that came later."""

import re

import pyarrow as pa
import pyarrow.compute as pc

from gpuconform.core.selection import Selection

SOURCES = {"mixed": "trial_id", "selected": "selection"}
"""The column that each is derived from."""

_CLAUSE = re.compile(r"(?:^|; )(cases|hunt|op|case|mode|toggle|replay|option)(?: |(?=;|$))")


def derived(column: str, source: pa.ChunkedArray) -> pa.ChunkedArray | pa.Array:
    if column == "mixed":
        return pc.starts_with(source.cast(pa.string()), "mixed ")
    return pa.array([_selection(text or "").to_json() for text in source.to_pylist()], pa.string())


def _selection(sentence: str) -> Selection:
    _, *words = _CLAUSE.split(sentence)
    said = dict(zip(words[::2], words[1::2], strict=True))
    lists = {name: tuple(said[name].split(", ")) for name in said.keys() - {"cases", "hunt", "case"}}
    return Selection(
        said.get("cases", ""), hunt="hunt" in said, affected=False, case=said.get("case", ""), **lists
    )
