"""Two shaders side by side, with the lines and the words that differ marked."""

import difflib
import itertools
import re
from collections.abc import Iterator

from markupsafe import Markup

from gpuconform_dashboard.markup import joined, tag

_CONTEXT_LINES = 3
_WORD = re.compile(r"[\w.]+|.")


def side_by_side(left: str, right: str) -> Iterator[tuple[object, ...]]:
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
