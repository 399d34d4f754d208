"""A list of the files that were installed into a folder, by which later damage shows."""

import zlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Inventory:
    name: str
    measure: Callable[[Path], int]

    def record(self, folder: Path) -> None:
        (folder / self.name).write_text("\n".join(sorted(self._entries(folder))), encoding="utf-8")

    def is_whole(self, folder: Path) -> bool:
        """True if the folder has a list, and every file on it is still as it was."""
        if not (folder / self.name).exists():
            return False
        return self._entries(folder).issuperset(
            (folder / self.name).read_text("utf-8", "replace").splitlines()
        )

    def _entries(self, folder: Path) -> set[str]:
        # Python may rewrite what it has compiled.
        files = (path for path in folder.rglob("*") if path.is_file() and path.suffix != ".pyc")
        return {
            f"{path.relative_to(folder)} {self.measure(path)}" for path in files if path.name != self.name
        }


CHECKSUMS = Inventory(".checksums", lambda path: zlib.crc32(path.read_bytes()))
SIZES = Inventory(".installed", lambda path: path.stat().st_size)
"""For the driver, which is too large to read whenever a worker starts."""
