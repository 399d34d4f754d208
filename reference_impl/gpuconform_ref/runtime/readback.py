"""Brings several buffers to the host with one submission and one wait."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from gpuconform_ref.dtypes import Array
from gpuconform_ref.runtime.device import Device
from gpuconform_ref.runtime.pool import Buffer

Span = tuple[Buffer, int]
"""A buffer, and how many of its first bytes are wanted: a multiple of 16."""


class Readback:
    def __init__(self, device: Device, spans: Sequence[Span]) -> None:
        self._device, self._spans = device, spans
        self._starts = [0, *itertools.accumulate(size for _, size in spans)]
        self._staging = device.create_buffer(size=self._starts[-1], usage="MAP_READ|COPY_DST")

    def after(self, encoder: Any) -> list[Array]:
        """Submit what `encoder` holds, and return the bytes of each span as they then are."""
        for (buffer, size), start in zip(self._spans, self._starts, strict=False):
            encoder.copy_buffer_to_buffer(buffer, 0, self._staging, start, size)
        self._device.queue.submit([encoder.finish()])
        # Plain READ would first submit an empty list of commands.
        self._staging.map_sync("READ_NOSYNC")
        try:
            data = np.frombuffer(self._staging.read_mapped(copy=False), np.uint8).copy()
        finally:
            self._staging.unmap()
        return [data[start:end] for start, end in itertools.pairwise(self._starts)]
