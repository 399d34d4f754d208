"""Turns WebGPU calls into a trace. It is the same for every runtime, whichever way the calls reach it."""

import itertools
import weakref
import zlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from gpuconform.core.observation import Observation
from gpuconform.core.trace import DeviceRequest, Dispatch, Place, Shader, Trace, Transfer
from gpuconform_cases.case import Array


@dataclass(eq=False)
class Buffer:
    size: int
    is_uniform: bool
    uniforms: bytearray = field(default_factory=bytearray)
    """What has been written to it, if it holds uniforms."""


class Binding(NamedTuple):
    buffer: Buffer
    offset: int
    size: int


class Pipeline(NamedTuple):
    label: str
    source: str
    overrides: tuple[tuple[str, float], ...] = ()


class Launch(NamedTuple):
    pipeline: Pipeline
    bindings: Mapping[int, Binding]
    grid: tuple[int, ...] | Binding
    """The number of workgroups along each axis, or where the device reads them."""


class Copy(NamedTuple):
    source: Binding
    destination: Binding


class Clear(NamedTuple):
    destination: Binding


Command = Launch | Copy | Clear


class Recorder:
    """Takes calls in the order in which the device acts on them, so a command counts when it is submitted."""

    def __init__(self, readbacks: Iterable[bytes] = ()) -> None:
        self._answers = iter(readbacks)
        self._trace: list[DeviceRequest | Dispatch | Transfer] = []
        self._encoded: list[Command] = []
        self._numbers, self._counter = weakref.WeakKeyDictionary[Buffer, int](), itertools.count()

    def open_device(self, request: DeviceRequest) -> None:
        self._trace.append(request)

    def write(self, buffer: Buffer, offset: int, data: bytes | memoryview) -> None:
        if buffer.is_uniform:
            buffer.uniforms = buffer.uniforms.ljust(offset, b"\0")
            buffer.uniforms[offset : offset + len(data)] = data
        else:
            digest = f"{zlib.crc32(data):08x}"
            self._trace.append(Transfer("upload", len(data), (self._place(buffer, offset),), digest))

    def read(self, span: Binding) -> Array | None:
        """The bytes that the runtime is to get, if not the device's."""
        self._trace.append(Transfer("readback", span.size, self._places(span)))
        answer = next(self._answers, b"")
        return np.frombuffer(answer, np.uint8) if len(answer) == span.size else None

    def encode(self, command: Command) -> None:
        self._encoded.append(command)

    def submit(self) -> None:
        encoded, self._encoded = self._encoded, []
        for command in encoded:
            self.perform(command)

    def perform(self, command: Command) -> None:
        self._trace.append(self._record_of(command))

    def conclude(self, seen: Observation) -> Observation:
        return seen

    def take(self) -> Trace:
        taken, self._trace = tuple(self._trace), []
        return taken

    def _place(self, buffer: Buffer, offset: int) -> Place:
        if buffer not in self._numbers:
            self._numbers[buffer] = next(self._counter)
        return self._numbers[buffer], offset

    def _places(self, *spans: Binding) -> tuple[Place, ...]:
        return tuple(self._place(buffer, offset) for buffer, offset, _ in spans)

    def _record_of(self, command: Command) -> Dispatch | Transfer:
        match command:
            case Copy(source, destination):
                return Transfer("copy", source.size, self._places(source, destination))
            case Clear(destination):
                return Transfer("clear", destination.size, self._places(destination))
        pipeline, bound = command.pipeline, [command.bindings[slot] for slot in sorted(command.bindings)]
        storage = [span for span in bound if not span.buffer.is_uniform]
        return Dispatch(
            Shader(pipeline.label, "", pipeline.source),
            pipeline.overrides,
            () if isinstance(command.grid, Binding) else command.grid,
            tuple(span.size for span in storage),
            b"".join(buffer.uniforms[offset : offset + size] for buffer, offset, size in bound),
            self._places(*storage),
        )
