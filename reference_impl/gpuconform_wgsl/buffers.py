"""Buffers, which remember from one dispatch to the next which of their bytes can be relied on."""

from dataclasses import dataclass, field

import numpy as np

from gpuconform_wgsl.reports import Report
from gpuconform_wgsl.values import Array, Mask


@dataclass(eq=False)
class Buffer:
    data: Array
    """The bytes."""
    written: Mask
    strays: dict[Report, Mask] = field(default_factory=dict)
    """The bytes that were computed from a stray value, by the read that gave that value."""

    @classmethod
    def empty(cls, size: int) -> "Buffer":
        """A buffer of so many bytes, which nothing has written yet."""
        return cls(np.zeros(size, np.uint8), np.zeros(size, bool))

    @classmethod
    def of(cls, array: Array) -> "Buffer":
        """A buffer that shares the array's memory."""
        if not array.flags.c_contiguous:
            raise ValueError("an array must be contiguous to serve as a buffer")
        return cls(array.reshape(-1).view(np.uint8), np.ones(array.nbytes, bool))

    def write(self, offset: int, data: Array) -> None:
        """Upload bytes."""
        self.copy(offset, Buffer.of(data), 0, data.nbytes)

    def copy(self, offset: int, source: "Buffer", source_offset: int, size: int) -> None:
        here, there = slice(offset, offset + size), slice(source_offset, source_offset + size)
        self.data[here], self.written[here] = source.data[there], source.written[there]
        self.set_strays(here, np.True_, {report: where[there] for report, where in source.strays.items()})

    def set_strays(self, span: slice, overwritten: Mask | np.bool_, strays: dict[Report, Mask]) -> None:
        """The `overwritten` bytes of the span are now sound, but for those in `strays`."""
        for where in self.strays.values():
            where[span] &= ~overwritten
        for report, where in strays.items():
            self.strays.setdefault(report, np.zeros(len(self.data), bool))[span] |= where
        self.strays = {report: where for report, where in self.strays.items() if where.any()}


@dataclass(frozen=True)
class Binding:
    """A part of a buffer, in bytes."""

    buffer: Buffer
    offset: int = 0
    size: int | None = None

    @property
    def span(self) -> slice:
        return slice(self.offset, None if self.size is None else self.offset + self.size)
