"""A graph's run for one set of input shapes, recorded once and then replayed without its host code."""

from collections.abc import Callable, Mapping, Set
from typing import Any

from gpuconform_ref.dtypes import Array
from gpuconform_ref.runtime.commands import MOST_IN_A_SUBMISSION, Batch, uniform_arena
from gpuconform_ref.runtime.context import Dispatch, active
from gpuconform_ref.runtime.readback import Readback
from gpuconform_ref.runtime.recording import Recording
from gpuconform_ref.tensor import Tensor

Feeds = Mapping[str, Tensor]

_MOST_RESULT_BYTES = 1 << 28


class Plan:
    """It or its model owns every buffer that its commands write, so other models do not disturb it."""

    def __init__(self, recording: Recording, feeds: Feeds, outputs: list[Tensor]) -> None:
        self._context = active()
        self._feeds, self._outputs, self._uploads = feeds, outputs, recording.uploads
        self.steering = recording.steering
        """It holds only for the values that these inputs had, which the device therefore keeps."""
        device = self._context.device
        # An input counts as a result, since one that its model carries is written too.
        results = [*(x.storage for x in (*outputs, *feeds.values())), *recording.flags]
        commands = recording.commands_for(results)
        self._trace = [Dispatch(command.pipeline, command.grid) for command in commands]
        self._batch = Batch(device, uniform_arena(device, sum(command.arena_bytes for command in commands)))
        for command in commands:
            self._batch.add(command)
        self._batch.write_uniforms()
        flags = [(flag.buffer(), flag.size) for flag in recording.flags]
        self._readback = Readback(device, [*(x.span for x in outputs), *flags])
        self._probe = Readback(device, [(results[0].buffer(), 16)])
        self._queued = 0

    def run(self, feeds: Mapping[str, Array]) -> list[Array] | None:
        """Inputs that are left out keep their last values. None if a kernel found the inputs invalid."""
        self.write(feeds)
        self._queued += 1
        return self.read()

    def write(self, feeds: Mapping[str, Array]) -> None:
        if feeds and self._queued:
            self._flush()
        for name, values in feeds.items():
            if name in self.steering:
                continue
            fed = self._feeds[name]
            self._context.commands.write(fed.storage.buffer(), fed.dtype.encode(values))

    def submit(self) -> None:
        """Queue another run on the inputs that the device holds, and leave its outputs there."""
        self._queued += 1
        # A submission costs the host more than a quick kernel costs a GPU, so runs share one while they fit.
        if (self._queued + 1) * max(len(self._batch), 1) > MOST_IN_A_SUBMISSION:
            self._flush()

    def read(self) -> list[Array] | None:
        """The outputs of the last run."""
        parts = self._readback.after(self._take_queued())
        if any(flag[:4].any() for flag in parts[len(self._outputs) :]):
            return None
        return [x.decode(part) for x, part in zip(self._outputs, parts, strict=False)]

    def wait(self) -> None:
        self._probe.after(self._take_queued())

    def _flush(self) -> None:
        self._context.device.queue.submit([self._take_queued().finish()])

    def _take_queued(self) -> Any:
        runs, self._queued = self._queued, 0
        if self._context.trace is not None:
            self._context.trace += self._trace * runs
        return self._batch.encode(runs)


def record(
    run: Callable[[Feeds], list[Tensor]], feeds: Feeds, may_steer: Set[str]
) -> tuple[list[Tensor], Plan | None]:
    """The outputs of a run, and its plan unless the host read what other inputs than `may_steer` decide."""
    context = active()
    context.recording = recording = Recording(context.parts.make_pool(context.device), may_steer)
    try:
        for name, tensor in feeds.items():
            tensor.storage.buffer()
            # Host code now has to read it back, which the recording sees.
            tensor.storage.host = None
            recording.sources[tensor.storage.serial] = frozenset([name])
        outputs = [output.dense() for output in run(feeds)]
        for output in outputs:
            output.storage.buffer()
    finally:
        context.recording = None
    fits = 0 < sum(output.storage.size for output in outputs) < _MOST_RESULT_BYTES
    replayable = fits and recording.is_valid and not recording.overwrites_an_upload()
    return outputs, Plan(recording, feeds, outputs) if replayable else None
