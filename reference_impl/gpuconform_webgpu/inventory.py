"""A list of the files that were installed into a folder, by which later damage shows."""

from pathlib import Path

_NAME = ".installed"


def record(folder: Path) -> None:
    (folder / _NAME).write_text("\n".join(sorted(_entries(folder))), encoding="utf-8")


def exists(folder: Path) -> bool:
    return (folder / _NAME).exists()


def shows_damage(folder: Path) -> bool:
    """Whether a file on the list is gone, or has another size."""
    listed = (folder / _NAME).read_text("utf-8", "replace").splitlines() if exists(folder) else []
    return not _entries(folder).issuperset(listed)


def _entries(folder: Path) -> set[str]:
    # Python may rewrite what it has compiled.
    files = (path for path in folder.rglob("*") if path.is_file() and path.suffix != ".pyc")
    return {f"{path.relative_to(folder)} {path.stat().st_size}" for path in files if path.name != _NAME}
