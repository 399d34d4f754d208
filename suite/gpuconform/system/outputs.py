"""Writes what a command makes for its user: whole or not at all, and never over one of its inputs."""

import contextlib
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

from gpuconform.core.errors import BadInput


def vet_file(path: Path, option: str, inputs: Iterable[Path]) -> None:
    """Refuses the place that `option` names, before any work is done for it."""
    if path.exists() and not path.is_file():
        raise BadInput(f"{option} takes a plain file, which {path} is not")
    for given in inputs:
        if path.samefile(given) if path.exists() and given.exists() else path.resolve() == given.resolve():
            raise BadInput(f"{option} would overwrite the input {given}; give it another file")


@contextlib.contextmanager
def staged(path: Path) -> Iterator[Path]:
    """Gives a path at which to write a file or a folder. If that succeeds, each file is renamed into place.

    Files written beside it, such as a model's weights, are moved first.
    """
    place = path.expanduser().resolve()
    try:
        place.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".gpuconform-", dir=place.parent) as folder:
            yield (draft := Path(folder, place.name))
            for file in sorted(filter(Path.is_file, Path(folder).rglob("*")), key=draft.__eq__):
                final = place.parent / file.relative_to(folder)
                final.parent.mkdir(parents=True, exist_ok=True)
                file.replace(final)
    except OSError as error:
        if error.filename and not Path(error.filename).is_relative_to(place.parent):
            raise
        raise BadInput(f"cannot write {path}: {error.strerror or error}") from None


def write(path: Path, data: bytes) -> None:
    with staged(path) as draft:
        draft.write_bytes(data)
