"""The provider's mutants: each has one operator of its shader text changed, at a place drawn by lot."""

import contextlib
import random
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from gpuconform.targets.mutant import Mutant, Planted
from gpuconform.targets.ort import shader_text
from gpuconform.targets.ort.planting import patched_copy
from gpuconform.targets.target import ShaderText

# Each replacement is as long as what it replaces, so that nothing else in the library moves.
_CHANGES = {
    "arithmetic": {" + ": " - ", " - ": " + ", " * ": " + ", " / ": " * ", " % ": " / ", " += ": "  = "},
    "comparison": {
        " < ": " <=",
        " <= ": " <  ",
        " > ": " >=",
        " >= ": " >  ",
        " == ": " != ",
        " != ": " == ",
    },
    "logic": {" && ": " || ", " || ": " && ", " << ": " >> ", " >> ": " << ", " & ": " | ", " | ": " & "},
    "built-in": {"min(": "max(", "max(": "min("},
}
_REPLACEMENTS = {
    old: (fault_class, new) for fault_class, each in _CHANGES.items() for old, new in each.items()
}
_COMMENT_OR_OPERATOR = re.compile("|".join(["//.*", *map(re.escape, _REPLACEMENTS)]))


@dataclass(frozen=True)
class EditedLibrary(Mutant):
    library: Path
    text: ShaderText
    place: int
    """Within the text."""
    new: str

    @contextlib.contextmanager
    def planted(self) -> Iterator[Planted]:
        offset = self.text.offset + len(self.text.text[: self.place].encode())
        with patched_copy(self.library, {offset: self.new.encode()}) as copy:
            yield Planted(f"ort@{copy}", edited_text=self.text.text)

    @property
    def description(self) -> str:
        before, after = self.text.text[: self.place], self.text.text[self.place :]
        old, rest = after[: len(self.new)], after[len(self.new) :].partition("\n")[0]
        return (
            f"{before.rpartition(chr(10))[2].lstrip()} [{old.strip()} to {self.new.strip()}] {rest}".strip()
        )


def drawn(library: Path, seed: int) -> list[EditedLibrary]:
    """Every possible edit, in an order that the seed decides."""
    edits = []
    for text in shader_text.in_library(library):
        for found in _COMMENT_OR_OPERATOR.finditer(text.text):
            if found[0] in _REPLACEMENTS:
                fault_class, new = _REPLACEMENTS[found[0]]
                name = f"{fault_class}-{text.offset + found.start():x}"
                edits.append(EditedLibrary(name, fault_class, library, text, found.start(), new))
    random.Random(seed).shuffle(edits)
    return edits
