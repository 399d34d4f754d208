"""Tells a recorder of the calls that pass through Dawn's table. In a dry run, it keeps shaders from Dawn."""

import itertools
from typing import Any

from gpuconform.core.trace import NO_TAP, TapRequest
from gpuconform.targets.tap.posing import Poser
from gpuconform.targets.tap.recorder import Binding, Buffer, Clear, Copy, Launch, Pipeline
from gpuconform.targets.tap.simulating import recorder_for
from gpuconform.targets.tap.table import FunctionTable
from gpuconform.targets.tap.webgpu import Pointer, address, chained, ffi, text

# In a dry run, Dawn never sees objects of these kinds.
_DUMMY_KINDS = ("ShaderModule", "ComputePipeline", "BindGroup", "BindGroupLayout")
_UNIFORM = 0x40
_GRID_BYTES = 12


class CallTracer:
    def __init__(self, table: FunctionTable, poser: Poser) -> None:
        self._table, self._poser, self._dummies = table, poser, itertools.count(1, 2)
        self.begin(NO_TAP)
        wrappers: dict[str, Any] = {
            "DeviceCreateComputePipeline": self._create_pipeline,
            "DeviceCreateComputePipelineAsync": self._create_pipeline_async,
            "DeviceCreateShaderModule": self._create_module,
            "ComputePipelineGetBindGroupLayout": self._get_layout,
            "DeviceCreateBuffer": self._create_buffer,
            "DeviceCreateBindGroup": self._create_bind_group,
            "ComputePassEncoderSetPipeline": self._set_pipeline,
            "ComputePassEncoderSetBindGroup": self._set_bind_group,
            "ComputePassEncoderDispatchWorkgroups": self._dispatch,
            "ComputePassEncoderDispatchWorkgroupsIndirect": self._dispatch_indirect,
            "CommandEncoderCopyBufferToBuffer": self._copy,
            "CommandEncoderClearBuffer": self._clear,
            "QueueWriteBuffer": self._write,
            "BufferGetMappedRange": self._map_for_writing,
            "BufferGetConstMappedRange": self._map_for_reading,
            "BufferUnmap": self._unmap,
            "QueueSubmit": self._submit,
        }
        for name, wrapper in wrappers.items():
            table.wrap(name, wrapper)
        for kind, verb in itertools.product(_DUMMY_KINDS, ("AddRef", "Release")):
            table.wrap(kind + verb, _unless_dummy)

    def begin(self, request: TapRequest) -> None:
        """Call it between two contexts."""
        self._request = request
        self.recorder = recorder_for(request)
        self._objects: dict[int, Any] = {}
        """What is known of each of Dawn's objects, by its address."""
        self._mapped: dict[int, tuple[int, Any]] = {}

    def _made(self, kind: str, known: object, inner: Any, *given: Pointer) -> Pointer:
        """A new object. A dummy has an odd address, which none of Dawn's has."""
        is_dummy = self._request.is_dry and kind in _DUMMY_KINDS
        made = ffi.cast(f"WGPU{kind}", next(self._dummies)) if is_dummy else inner(*given)
        self._objects[address(made)] = known
        return made

    def _span(self, handle: Pointer, offset: int, size: int) -> Binding:
        buffer = self._objects[address(handle)]
        return Binding(buffer, offset, min(size, buffer.size - offset))

    def _create_module(self, inner: Any, device: Pointer, descriptor: Pointer) -> Pointer:
        wgsl = chained(descriptor, "ShaderSourceWGSL")
        module = Pipeline(text(descriptor.label), text(wgsl.code) if wgsl else "")
        if self._request.simulated_subgroup_size and self._poser.could_compile:
            # The simulator checks no types, and no driver here may ever get this shader. So Dawn parses it.
            self._table.real("ShaderModuleRelease")(inner(device, descriptor))
        return self._made("ShaderModule", module, inner, device, descriptor)

    def _pipeline_in(self, descriptor: Pointer) -> Pipeline | None:
        stage = descriptor.compute
        entries = (stage.constants[place] for place in range(stage.constantCount))
        module: Pipeline | None = self._objects.get(address(stage.module))
        return module and module._replace(overrides=tuple((text(each.key), each.value) for each in entries))

    def _create_pipeline(self, inner: Any, device: Pointer, descriptor: Pointer) -> Pointer:
        return self._made("ComputePipeline", self._pipeline_in(descriptor), inner, device, descriptor)

    def _create_pipeline_async(self, inner: Any, device: Pointer, descriptor: Pointer, info: Pointer) -> Any:
        pipeline = self._pipeline_in(descriptor)
        if self._request.is_dry:
            return self._table.answered(info, self._made("ComputePipeline", pipeline, None))

        def on_made(made: Pointer) -> None:
            self._objects[address(made)] = pipeline

        return inner(device, descriptor, self._table.watched(info, on_made))

    def _get_layout(self, inner: Any, pipeline: Pointer, group: int) -> Pointer:
        return self._made("BindGroupLayout", None, inner, pipeline, group)

    def _create_buffer(self, inner: Any, device: Pointer, descriptor: Pointer) -> Pointer:
        buffer = Buffer(descriptor.size, bool(descriptor.usage & _UNIFORM))
        return self._made("Buffer", buffer, inner, device, descriptor)

    def _create_bind_group(self, inner: Any, device: Pointer, descriptor: Pointer) -> Pointer:
        entries = (descriptor.entries[place] for place in range(descriptor.entryCount))
        bindings = {e.binding: self._span(e.buffer, e.offset, e.size) for e in entries if e.buffer}
        return self._made("BindGroup", bindings, inner, device, descriptor)

    def _set_pipeline(self, inner: Any, encoder: Pointer, pipeline: Pointer) -> None:
        self._pipeline = self._objects.get(address(pipeline)) or Pipeline("", "")
        self._unless_dry(inner, encoder, pipeline)

    def _set_bind_group(self, inner: Any, encoder: Pointer, index: int, group: Pointer, *more: Any) -> None:
        self._bindings = self._objects.get(address(group), {})
        self._unless_dry(inner, encoder, index, group, *more)

    def _dispatch(self, inner: Any, encoder: Pointer, *grid: int) -> None:
        self.recorder.encode(Launch(self._pipeline, self._bindings, grid))
        self._unless_dry(inner, encoder, *grid)

    def _dispatch_indirect(self, inner: Any, encoder: Pointer, buffer: Pointer, offset: int) -> None:
        self.recorder.encode(Launch(self._pipeline, self._bindings, self._span(buffer, offset, _GRID_BYTES)))
        self._unless_dry(inner, encoder, buffer, offset)

    def _unless_dry(self, inner: Any, *given: Pointer) -> None:
        if not self._request.is_dry:
            inner(*given)

    def _copy(self, inner: Any, encoder: Pointer, *given: Any) -> None:
        source, start, destination, offset, size = given
        if source and destination:
            self.recorder.encode(Copy(self._span(source, start, size), self._span(destination, offset, size)))
        inner(encoder, *given)

    def _clear(self, inner: Any, encoder: Pointer, buffer: Pointer, offset: int, size: int) -> None:
        if buffer:
            self.recorder.encode(Clear(self._span(buffer, offset, size)))
        inner(encoder, buffer, offset, size)

    def _write(
        self, inner: Any, queue: Pointer, buffer: Pointer, offset: int, data: Pointer, size: int
    ) -> None:
        self.recorder.write(self._objects[address(buffer)], offset, memoryview(ffi.buffer(data, size)))
        inner(queue, buffer, offset, data, size)

    def _map_for_writing(self, inner: Any, buffer: Pointer, offset: int, size: int) -> Pointer:
        if memory := inner(buffer, offset, size):
            self._mapped[address(buffer)] = offset, ffi.buffer(memory, self._span(buffer, offset, size).size)
        return memory

    def _map_for_reading(self, inner: Any, buffer: Pointer, offset: int, size: int) -> Pointer:
        simulated = self.recorder.read(self._span(buffer, offset, size))
        return inner(buffer, offset, size) if simulated is None else ffi.from_buffer(simulated)

    def _unmap(self, inner: Any, buffer: Pointer) -> None:
        if mapped := self._mapped.pop(address(buffer), None):
            self.recorder.write(self._objects[address(buffer)], mapped[0], memoryview(mapped[1]))
        inner(buffer)

    def _submit(self, inner: Any, *given: Any) -> None:
        self.recorder.submit()
        inner(*given)


def _unless_dummy(inner: Any, handle: Pointer) -> None:
    if address(handle) % 2 == 0:
        inner(handle)
