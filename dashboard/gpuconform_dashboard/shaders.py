"""Shaders on a page: two side by side with their differences marked, or one with some lines marked."""

import difflib
import itertools
import re
from collections.abc import Collection, Iterator

import streamlit as st
from markupsafe import Markup

from gpuconform_dashboard import markup
from gpuconform_dashboard.markup import joined, tag

_CONTEXT_LINES = 3
_WORD = re.compile(r"[\w.]+|.")


def show_difference(left: str, right: str, headings: tuple[str, str]) -> None:
    markup.table(("", headings[0], "", headings[1]), _side_by_side(left, right), style="diff")


def show_marked(source: str, marked: Collection[int]) -> None:
    """The marked lines, which count from 1, with those around them."""
    rows, last = [], 0
    for number, line in enumerate(source.splitlines(), 1):
        if any(abs(number - place) <= _CONTEXT_LINES for place in marked):
            if last and number > last + 1:
                rows.append(("⋮", ""))
            rows.append((f"{number} ✖", tag("ins", line)) if number in marked else (str(number), line))
            last = number
    markup.table(("Line", "WGSL"), rows, style="diff")


def show_whole(source: str) -> None:
    st.code(source, "wgsl", line_numbers=True)


def _side_by_side(left: str, right: str) -> Iterator[tuple[object, ...]]:
    """Rows of four cells: a line's number and its text, for each side."""
    a, b = left.splitlines(), right.splitlines()
    for number, hunk in enumerate(difflib.SequenceMatcher(None, a, b).get_grouped_opcodes(_CONTEXT_LINES)):
        if number:
            yield "⋮", "", "⋮", ""
        for change, a_start, a_end, b_start, b_end in hunk:
            for i, j in itertools.zip_longest(range(a_start, a_end), range(b_start, b_end)):
                if change == "equal":
                    yield str(i + 1), a[i], str(j + 1), b[j]
                    continue
                old, new = _marked("" if i is None else a[i], "" if j is None else b[j])
                yield *_side(i, "−", tag("del", old)), *_side(j, "+", tag("ins", new))


def _side(index: int | None, sign: str, line: Markup) -> tuple[str, object]:
    return ("", "") if index is None else (f"{index + 1} {sign}", line)


def _marked(left: str, right: str) -> tuple[Markup, Markup]:
    a, b = _WORD.findall(left), _WORD.findall(right)
    old: list[object] = []
    new: list[object] = []
    for change, a_start, a_end, b_start, b_end in difflib.SequenceMatcher(None, a, b, False).get_opcodes():
        for side, words in ((old, "".join(a[a_start:a_end])), (new, "".join(b[b_start:b_end]))):
            side.append(tag("mark", words) if words and change != "equal" else words)
    return joined(old, ""), joined(new, "")
