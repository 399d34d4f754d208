"""Plants a regression in a copy of the provider's library, where its shaders stand as plain text."""

import contextlib
import re
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager
from pathlib import Path

from gpuconform.targets.mutant import CannotRun


@contextlib.contextmanager
def patched_copy(library: Path, patches: Mapping[int, bytes]) -> Iterator[Path]:
    """A copy for `ort@PATH`, with these bytes at these offsets."""
    content = bytearray(library.read_bytes())
    for offset, new in patches.items():
        content[offset : offset + len(new)] = new
    with tempfile.TemporaryDirectory(prefix="gpuconform-") as folder:
        (copy := Path(folder, library.name)).write_bytes(content)
        yield copy


def edited_copy(library: Path, old: str, new: str) -> AbstractContextManager[Path]:
    """Spaces pad `new` to the length of `old`, so that nothing else in the file moves."""
    before, after = old.encode(), new.encode()
    if len(after) > len(before):
        raise ValueError(f"{new!r} is longer than {old!r}")
    if not (places := [found.start() for found in re.finditer(re.escape(before), library.read_bytes())]):
        raise CannotRun(f"this build lacks the text {old!r}")
    return patched_copy(library, dict.fromkeys(places, after.ljust(len(before))))
