"""The tap for a runtime on wgpu's Python API, which is handed a `TappedDevice` in place of its device."""

import re
import weakref
from collections.abc import Mapping, Sequence
from typing import Any

from gpuconform.core.poses import Pose
from gpuconform.core.trace import DeviceRequest, TapRequest
from gpuconform.targets.tap.recorder import Binding, Buffer, Copy, Launch, Pipeline, Recorder
from gpuconform.targets.tap.simulating import recorder_for

_MAP_READ = 1


class _Wrapper:
    """What it does not define goes to the real object."""

    def __init__(self, real: Any, device: "TappedDevice") -> None:
        self._real, self._device = real, device

    def __getattr__(self, name: str) -> Any:
        return getattr(self._real, name)


class _Tagged:
    """A real object, or None in a dry run, with what the tap knows of it."""

    def __init__(self, real: Any, known: Any) -> None:
        self.real, self.known = real, known


class TappedDevice(_Wrapper):
    def __init__(self, real: Any, request: TapRequest) -> None:
        super().__init__(real, self)
        self._request, self.is_dry = request, request.is_dry
        self.recorder, self.queue = Recorder(), _Queue(real.queue, self)
        self.readbacks: list[tuple[Any, Binding]] = []
        """The copies into mappable buffers that are encoded and not yet submitted."""
        if pose := request.pose:
            self.features, self.limits = self._posed_features(pose), self._posed_limits(pose)
        self._buffers = weakref.WeakKeyDictionary[Any, Buffer]()

    def _posed_features(self, pose: Pose) -> set[str]:
        """Where shaders really run, a pose gets no more than the device has."""
        real = {"subgroups" if name == "subgroup" else name for name in self._real.features}
        posed = {name for name, has in pose.features.items() if has}
        return real - pose.features.keys() | (posed if self.is_dry else posed & real)

    def _posed_limits(self, pose: Pose) -> dict[str, int]:
        real: dict[str, int] = self._real.limits
        posed = {re.sub("(?=[A-Z])", "-", name).lower(): value for name, value in pose.limits.items()}
        return real | {
            name: value if self.is_dry else min(value, real[name]) for name, value in posed.items()
        }

    def begin(self, *, was_kept: bool) -> None:
        """Call it for each new context."""
        self.recorder = recorder_for(self._request)
        features, limits = tuple(sorted(self._real.features)), tuple(self._real.limits.items())
        self.recorder.open_device(DeviceRequest(features, limits, was_kept=was_kept))

    def span(self, buffer: Any, offset: int, size: int) -> Binding:
        return Binding(self._buffers[buffer], offset, size)

    def create_buffer(self, *, size: int, usage: str) -> Any:
        made = self._real.create_buffer(size=size, usage=usage)
        self._buffers[made] = Buffer(size, "UNIFORM" in usage)
        return made

    def create_shader_module(self, *, code: str, label: str = "") -> _Tagged:
        made = None if self.is_dry else self._real.create_shader_module(code=code, label=label)
        return _Tagged(made, Pipeline(label, code))

    def create_compute_pipeline(self, *, layout: Any, compute: Mapping[str, Any]) -> _Tagged:
        module = compute["module"]
        stage = {**compute, "module": module.real}
        made = None if self.is_dry else self._real.create_compute_pipeline(layout=layout, compute=stage)
        return _Tagged(made, module.known._replace(overrides=tuple(compute.get("constants", {}).items())))

    def create_bind_group(self, *, layout: Any, entries: Sequence[Mapping[str, Any]]) -> _Tagged:
        made = None if self.is_dry else self._real.create_bind_group(layout=layout, entries=entries)
        return _Tagged(made, {entry["binding"]: self.span(**entry["resource"]) for entry in entries})

    def create_command_encoder(self) -> "_Encoder":
        return _Encoder(self._real.create_command_encoder(), self)


class _Queue(_Wrapper):
    def write_buffer(self, buffer: Any, offset: int, data: Any) -> None:
        self._device.recorder.write(self._device.span(buffer, offset, 0).buffer, offset, bytes(data))
        self._real.write_buffer(buffer, offset, data)

    def submit(self, commands: Sequence[Any]) -> None:
        self._device.recorder.submit()
        self._real.submit(commands)
        while self._device.readbacks:
            buffer, span = self._device.readbacks.pop()
            if (simulated := self._device.recorder.read(span)) is not None:
                self._real.write_buffer(buffer, span.offset, simulated)
                self._real.submit([])


class _Encoder(_Wrapper):
    def begin_compute_pass(self) -> "_ComputePass":
        return _ComputePass(self._real.begin_compute_pass(), self._device)

    def copy_buffer_to_buffer(
        self, source: Any, start: int, destination: Any, offset: int, size: int
    ) -> None:
        span = self._device.span
        self._device.recorder.encode(Copy(span(source, start, size), span(destination, offset, size)))
        if destination.usage & _MAP_READ:
            self._device.readbacks.append((destination, span(destination, offset, size)))
        self._real.copy_buffer_to_buffer(source, start, destination, offset, size)


class _ComputePass(_Wrapper):
    def set_pipeline(self, pipeline: _Tagged) -> None:
        self._pipeline = pipeline

    def set_bind_group(self, index: int, group: _Tagged) -> None:
        self._index, self._group = index, group

    def dispatch_workgroups(self, *grid: int) -> None:
        self._device.recorder.encode(Launch(self._pipeline.known, self._group.known, grid))
        if not self._device.is_dry:
            self._real.set_pipeline(self._pipeline.real)
            self._real.set_bind_group(self._index, self._group.real)
            self._real.dispatch_workgroups(*grid)
