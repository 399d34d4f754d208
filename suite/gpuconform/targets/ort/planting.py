"""Plants a regression in a copy of the provider's library, where its shaders stand as plain text."""

import contextlib
import tempfile
from collections.abc import Iterator
from pathlib import Path

from gpuconform.targets.mutant import CannotRun


@contextlib.contextmanager
def edited_copy(library: Path, old: str, new: str) -> Iterator[Path]:
    """For `ort@PATH`. Spaces pad `new` to the length of `old`, so that nothing else in the file moves."""
    before, after, content = old.encode(), new.encode(), library.read_bytes()
    if len(after) > len(before):
        raise ValueError(f"{new!r} is longer than {old!r}")
    if before not in content:
        raise CannotRun(f"this build lacks the text {old!r}")
    with tempfile.TemporaryDirectory(prefix="gpuconform-") as folder:
        (copy := Path(folder, library.name)).write_bytes(content.replace(before, after.ljust(len(before))))
        yield copy
