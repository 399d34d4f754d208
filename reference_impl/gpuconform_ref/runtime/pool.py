"""Reuses device buffers. A reused buffer holds whatever was written to it last."""

from collections import defaultdict
from typing import Any

from gpuconform_ref.errors import MissingCapability
from gpuconform_ref.runtime.device import Device

Buffer = Any

_SMALLEST = 256
_IDLE_BYTES_KEPT = 1 << 30


def size_class(size: int) -> int:
    """Round up by at most a quarter, so that similar sizes share buffers."""
    step = max(_SMALLEST, 1 << max(size.bit_length() - 3, 0))
    return max(_SMALLEST, -(-size // step) * step)


class BufferPool:
    def __init__(self, device: Device) -> None:
        self._device = device
        self._idle: defaultdict[int, list[Buffer]] = defaultdict(list)
        # Released, but commands that are not yet submitted may still use them.
        self._draining: defaultdict[int, list[Buffer]] = defaultdict(list)

    def acquire(self, size: int, *, for_upload: bool = False) -> Buffer:
        """An upload overtakes unsubmitted commands, so it cannot take a buffer that they use."""
        largest = self._device.limits["max-buffer-size"] // _SMALLEST * _SMALLEST
        if size > largest:
            raise MissingCapability(f"a tensor of {size} bytes exceeds the device's largest buffer")
        size = min(size_class(size), largest)
        for shelf in (self._idle,) if for_upload else (self._draining, self._idle):
            if shelf[size]:
                return shelf[size].pop()
        return self._device.create_buffer(size=size, usage="STORAGE|COPY_SRC|COPY_DST")

    def release(self, buffer: Buffer) -> None:
        self._draining[buffer.size].append(buffer)

    def commands_submitted(self) -> None:
        drained, self._draining = self._draining, defaultdict(list)
        for size, buffers in drained.items():
            self._idle[size] += buffers
        if sum(size * len(buffers) for size, buffers in self._idle.items()) > _IDLE_BYTES_KEPT:
            self._idle.clear()
