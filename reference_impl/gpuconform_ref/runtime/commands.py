"""Batches dispatches into few submissions, and moves bytes to and from the device."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gpuconform_ref.dtypes import Array
from gpuconform_ref.runtime.device import Device
from gpuconform_ref.runtime.grid import Grid
from gpuconform_ref.runtime.pipelines import Pipeline
from gpuconform_ref.runtime.pool import Buffer, BufferPool

Binding = tuple[Buffer, int, int]
"""A buffer, an offset and a size."""

_UNIFORM_ARENA_BYTES = 1 << 18
_UNIFORM_ALIGNMENT = 256


def round_up(value: int, step: int) -> int:
    return -(-value // step) * step


class Commands:
    def __init__(self, device: Device, pool: BufferPool) -> None:
        self._device = device
        self._pool = pool
        self._arena = device.create_buffer(size=_UNIFORM_ARENA_BYTES, usage="UNIFORM|COPY_DST")
        self._uniforms = bytearray()
        self._dispatches: list[tuple[Pipeline, Any, Grid]] = []

    def dispatch(self, pipeline: Pipeline, bindings: Sequence[Binding], uniforms: bytes, grid: Grid) -> None:
        bindings = [(self._arena, len(self._uniforms), len(uniforms)), *bindings]
        group = self._device.create_bind_group(
            layout=pipeline.layout,
            entries=[
                {"binding": slot, "resource": {"buffer": buffer, "offset": offset, "size": size}}
                for slot, (buffer, offset, size) in enumerate(bindings)
            ],
        )
        self._uniforms += uniforms.ljust(round_up(len(uniforms), _UNIFORM_ALIGNMENT), b"\0")
        self._dispatches.append((pipeline, group, grid))
        if len(self._uniforms) > _UNIFORM_ARENA_BYTES // 2:
            self.submit()

    def submit(self) -> None:
        dispatches, uniforms = self._dispatches, self._uniforms
        self._dispatches, self._uniforms = [], bytearray()
        if dispatches:
            self._device.queue.write_buffer(self._arena, 0, uniforms)
            encoder = self._device.create_command_encoder()
            compute = encoder.begin_compute_pass()
            for pipeline, group, grid in dispatches:
                compute.set_pipeline(pipeline.handle)
                compute.set_bind_group(0, group)
                compute.dispatch_workgroups(*grid)
            compute.end()
            self._device.queue.submit([encoder.finish()])
        self._pool.commands_submitted()

    def write(self, buffer: Buffer, data: Array) -> None:
        whole = data.size // 4 * 4
        if whole:
            self._device.queue.write_buffer(buffer, 0, data[:whole])
        if data.size > whole:
            self._device.queue.write_buffer(buffer, whole, np.pad(data[whole:], (0, whole + 4 - data.size)))

    def read(self, buffer: Buffer, size: int) -> memoryview:
        self.submit()
        return memoryview(self._device.queue.read_buffer(buffer, 0, round_up(size, 4)))
