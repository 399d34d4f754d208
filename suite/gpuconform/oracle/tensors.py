"""Tensors by name. The large ones lie in files, so that memory follows the largest and not their sum."""

import math
import uuid
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from gpuconform_cases.case import Array

_HELD_BYTES = 4096


@dataclass(frozen=True)
class Stored:
    """Raw bytes, which a model beside the file can take as external data."""

    file: Path
    dtype: np.dtype[np.generic]
    shape: tuple[int, ...]

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize


class Tensors(Mapping[str, Array]):
    def __init__(self, folder: Path, entries: Mapping[str, Array | Stored] | None = None) -> None:
        self.folder = folder
        self.entries = dict(entries or {})
        """Each has its shape and type at hand, without a read."""

    def __setitem__(self, name: str, values: Array) -> None:
        if values.nbytes <= _HELD_BYTES or values.dtype.hasobject:
            self.entries[name] = values
        else:
            stored = self.entries[name] = Stored(self.folder / uuid.uuid4().hex, values.dtype, values.shape)
            try:
                stored.file.write_bytes(np.ascontiguousarray(values).reshape(-1).view(np.uint8).data)
            except OSError as error:
                # A failed write does not say where it was.
                raise OSError(error.errno, error.strerror, str(self.folder)) from None

    def __getitem__(self, name: str) -> Array:
        entry = self.entries[name]
        if isinstance(entry, Stored):
            return np.fromfile(entry.file, np.uint8).view(entry.dtype).reshape(entry.shape)
        return entry

    def __contains__(self, name: object) -> bool:
        return name in self.entries

    def __iter__(self) -> Iterator[str]:
        return iter(self.entries)

    def __len__(self) -> int:
        return len(self.entries)

    def copy(self) -> "Tensors":
        return Tensors(self.folder, self.entries)
