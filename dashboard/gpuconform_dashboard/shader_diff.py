"""Two shaders side by side, with the lines that differ marked."""

import difflib
import itertools
from collections.abc import Iterator

from markupsafe import Markup

from gpuconform_dashboard.markup import tag

_CONTEXT_LINES = 3


def side_by_side(left: str, right: str) -> Iterator[tuple[object, ...]]:
    """Rows of four cells: a line's number and its text, for each side."""
    a, b = left.splitlines(), right.splitlines()
    for number, hunk in enumerate(difflib.SequenceMatcher(None, a, b).get_grouped_opcodes(_CONTEXT_LINES)):
        if number:
            yield "⋮", "", "⋮", ""
        for change, a_start, a_end, b_start, b_end in hunk:
            differs = change != "equal"
            for i, j in itertools.zip_longest(range(a_start, a_end), range(b_start, b_end)):
                yield *_line(a, i, "−" * differs, "del"), *_line(b, j, "+" * differs, "ins")


def _line(lines: list[str], index: int | None, sign: str, element: str) -> tuple[str, Markup]:
    if index is None:
        return "", Markup()
    return f"{index + 1} {sign}", tag(element if sign else "span", lines[index])
