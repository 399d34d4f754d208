"""A graph's run for one set of input shapes, recorded once and then replayed in a single submission."""

import itertools
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from gpuconform_ref.dtypes import Array
from gpuconform_ref.runtime.commands import Batch, uniform_arena
from gpuconform_ref.runtime.context import Dispatch, active
from gpuconform_ref.runtime.recording import Recording
from gpuconform_ref.tensor import Tensor

Feeds = Mapping[str, Tensor]

_MOST_RESULT_BYTES = 1 << 28


class Plan:
    """It owns every buffer that its commands write, so other runs on the context do not disturb it."""

    def __init__(self, recording: Recording, feeds: Feeds, outputs: list[Tensor]) -> None:
        self._context = active()
        self._feeds, self._outputs, self._uploads = feeds, outputs, recording.uploads
        device, results = self._context.device, [*(x.storage for x in outputs), *recording.flags]
        commands = recording.commands_for(results)
        self._trace = [Dispatch(command.pipeline, command.grid) for command in commands]
        self._batch = Batch(device, uniform_arena(device, sum(command.arena_bytes for command in commands)))
        for command in commands:
            self._batch.add(command)
        self._batch.write_uniforms()
        self._results = [(storage.buffer(), storage.size) for storage in results]
        self._starts = [0, *itertools.accumulate(storage.size for storage in results)]
        self._staging = device.create_buffer(size=self._starts[-1], usage="MAP_READ|COPY_DST")

    def run(self, feeds: Mapping[str, Array]) -> list[Array] | None:
        """Inputs that are left out keep their last values. None if a kernel found the inputs invalid."""
        self.write(feeds)
        return self._read_after(self._encode())

    def write(self, feeds: Mapping[str, Array]) -> None:
        for name, values in feeds.items():
            fed = self._feeds[name]
            self._context.commands.write(fed.storage.buffer(), fed.dtype.encode(values))

    def read(self) -> list[Array] | None:
        """The outputs of the last run."""
        return self._read_after(self._context.device.create_command_encoder())

    def _encode(self) -> Any:
        if self._context.trace is not None:
            self._context.trace += self._trace
        return self._batch.encode()

    def _read_after(self, encoder: Any) -> list[Array] | None:
        for (buffer, size), start in zip(self._results, self._starts, strict=False):
            encoder.copy_buffer_to_buffer(buffer, 0, self._staging, start, size)
        self._context.device.queue.submit([encoder.finish()])
        self._staging.map_sync("READ")
        try:
            data = np.frombuffer(self._staging.read_mapped(copy=False), np.uint8).copy()
        finally:
            self._staging.unmap()
        parts = np.split(data, self._starts[1:-1])
        if any(flag[:4].any() for flag in parts[len(self._outputs) :]):
            return None
        return [
            x.dtype.decode(part.data, x.size).reshape(x.shape)
            for x, part in zip(self._outputs, parts, strict=False)
        ]

    def submit(self) -> None:
        """Start another run on the inputs that the device holds, and leave its outputs there."""
        self._context.device.queue.submit([self._encode().finish()])

    def wait(self) -> None:
        self._context.commands.read(self._results[0][0], 4)


def record(run: Callable[[Feeds], list[Tensor]], feeds: Feeds) -> tuple[list[Tensor], Plan | None]:
    """The outputs of a run, and its plan unless the host's decisions depended on the inputs' values."""
    context = active()
    context.recording = recording = Recording(context.parts.make_pool(context.device))
    try:
        for tensor in feeds.values():
            tensor.storage.buffer()
            # Host code now has to read it back, which the recording sees.
            tensor.storage.host = None
            recording.varying.add(tensor.storage.serial)
        outputs = [output.dense() for output in run(feeds)]
        for output in outputs:
            output.storage.buffer()
    finally:
        context.recording = None
    fits = 0 < sum(output.storage.size for output in outputs) < _MOST_RESULT_BYTES
    replayable = fits and recording.is_valid and not recording.overwrites_an_upload()
    return outputs, Plan(recording, feeds, outputs) if replayable else None
