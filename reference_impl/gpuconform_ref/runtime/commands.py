"""Batches dispatches into few submissions, and moves bytes to and from the device."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from gpuconform_ref.dtypes import Array
from gpuconform_ref.runtime.device import Device
from gpuconform_ref.runtime.grid import Grid
from gpuconform_ref.runtime.pipelines import Pipeline
from gpuconform_ref.runtime.pool import Buffer, BufferPool
from gpuconform_ref.runtime.readback import Readback, Span

Binding = tuple[Buffer, int, int]
"""A buffer, an offset and a size."""

_UNIFORM_ARENA_BYTES = 1 << 16
_UNIFORM_ALIGNMENT = 256
# The device works on these while the host encodes the next.
MOST_IN_A_SUBMISSION = 64


def round_up(value: int, step: int) -> int:
    return -(-value // step) * step


class Command(NamedTuple):
    pipeline: Pipeline
    bindings: Sequence[Binding]
    uniforms: bytes
    grid: Grid

    @property
    def arena_bytes(self) -> int:
        return round_up(len(self.uniforms), _UNIFORM_ALIGNMENT)


class Batch:
    """Commands with their bind groups, and with their uniforms side by side in one buffer."""

    def __init__(self, device: Device, arena: Buffer) -> None:
        self._device = device
        self._arena = arena
        self.uniforms = bytearray()
        self._bound: list[tuple[Any, Any, Grid]] = []

    def add(self, command: Command) -> None:
        bindings = [(self._arena, len(self.uniforms), len(command.uniforms)), *command.bindings]
        group = self._device.create_bind_group(
            layout=command.pipeline.layout,
            entries=[
                {"binding": slot, "resource": {"buffer": buffer, "offset": offset, "size": size}}
                for slot, (buffer, offset, size) in enumerate(bindings)
            ],
        )
        self.uniforms += command.uniforms.ljust(command.arena_bytes, b"\0")
        self._bound.append((command.pipeline.handle, group, command.grid))

    def write_uniforms(self) -> None:
        if self.uniforms:
            self._device.queue.write_buffer(self._arena, 0, self.uniforms)

    def __len__(self) -> int:
        return len(self._bound)

    def encode(self, times: int = 1) -> Any:
        """Encode the dispatches so many times over. The caller submits the last of them, in this encoder."""
        bound, encoder = self._bound * times, self._device.create_command_encoder()
        for first in range(0, len(bound), MOST_IN_A_SUBMISSION):
            if first:
                self._device.queue.submit([encoder.finish()])
                encoder = self._device.create_command_encoder()
            compute, current = encoder.begin_compute_pass(), None
            for pipeline, group, grid in bound[first : first + MOST_IN_A_SUBMISSION]:
                if pipeline is not current:
                    compute.set_pipeline(current := pipeline)
                compute.set_bind_group(0, group)
                compute.dispatch_workgroups(*grid)
            compute.end()
        return encoder


def uniform_arena(device: Device, size: int) -> Buffer:
    return device.create_buffer(size=max(size, _UNIFORM_ALIGNMENT), usage="UNIFORM|COPY_DST")


class Commands:
    def __init__(self, device: Device, pool: BufferPool) -> None:
        self._device = device
        self._pool = pool
        self._arena = uniform_arena(device, _UNIFORM_ARENA_BYTES)
        self._batch = Batch(device, self._arena)

    def dispatch(self, command: Command) -> None:
        self._batch.add(command)
        if len(self._batch.uniforms) > _UNIFORM_ARENA_BYTES // 2:
            self.flush()

    def flush(self) -> None:
        self._device.queue.submit([self._take().finish()])

    def _take(self) -> Any:
        """An encoder with the commands so far, which the caller submits at once."""
        batch, self._batch = self._batch, Batch(self._device, self._arena)
        batch.write_uniforms()
        self._pool.commands_submitted()
        return batch.encode()

    def write(self, buffer: Buffer, data: Array) -> None:
        whole = data.size // 4 * 4
        if whole:
            self._device.queue.write_buffer(buffer, 0, data[:whole])
        if data.size > whole:
            self._device.queue.write_buffer(buffer, whole, np.pad(data[whole:], (0, whole + 4 - data.size)))

    def read(self, spans: Sequence[Span]) -> list[Array]:
        return Readback(self._device, spans).after(self._take())
