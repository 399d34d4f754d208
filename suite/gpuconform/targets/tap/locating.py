"""Reads a library's sections: its machine code, and Dawn's function table, for which it exports no name."""

import functools
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from gpuconform.core.hashing import short_hash
from gpuconform_cases.case import Array

POINTER_BYTES = 8

# WebGPU has about 270 functions. Nothing else in writable data comes near that.
_FEWEST_FUNCTIONS = 200
# A pointer in a Mach-O file keeps its target in the low bits, and the way to the next one above them.
_MACH_O_TARGET = (1 << 36) - 1


class TablePlace(NamedTuple):
    """Where the table lies once the library is loaded."""

    symbol: str
    """A function that the library exports."""
    distance: int
    """In bytes, from that function to the table's first entry."""
    entries: int


def find_table(library: Path) -> TablePlace | None:
    """The table is the longest run of pointers to code in the library's writable data."""
    import lief

    binary, sections = _parsed(library)
    if not {"text", "data"} <= sections.keys() or not binary.exported_functions:
        return None
    code, data, exported = sections["text"], sections["data"], binary.exported_functions[0]
    words = np.frombuffer(data.content, "<i8", len(data.content) // POINTER_BYTES).copy()
    name = exported.name
    match binary.format:
        case lief.Binary.FORMATS.ELF:
            _relocate(words, data.virtual_address, binary.dynamic_relocations)
        case lief.Binary.FORMATS.PE:
            words -= binary.imagebase
        case lief.Binary.FORMATS.MACHO:
            words, name = words & _MACH_O_TARGET, name.removeprefix("_")
    points_to_code = (words >= code.virtual_address) & (words < code.virtual_address + code.size)
    runs = np.flatnonzero(np.diff(points_to_code, prepend=False, append=False)).reshape(-1, 2).tolist()
    first, end = max(runs, key=lambda run: run[1] - run[0], default=(0, 0))
    if end - first < _FEWEST_FUNCTIONS:
        return None
    return TablePlace(name, data.virtual_address + first * POINTER_BYTES - exported.address, end - first)


@functools.cache
def hash_of_machine_code(library: Path) -> str:
    _binary, sections = _parsed(library)
    return short_hash(bytes(sections["text"].content)) if "text" in sections else ""


def _parsed(library: Path) -> tuple[Any, dict[str, Any]]:
    """The sections are by name, less the prefix that each system has. They last as long as the binary."""
    import lief

    binary: Any = lief.parse(library)
    return binary, {section.name.lstrip("._"): section for section in binary.sections} if binary else {}


def _relocate(words: Array, start: int, relocations: Any) -> None:
    for relocation in relocations:
        if 0 <= (place := (relocation.address - start) // POINTER_BYTES) < len(words):
            words[place] = relocation.addend
