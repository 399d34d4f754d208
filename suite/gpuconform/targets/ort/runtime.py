"""Runs ONNX Runtime's WebGPU plugin inside a worker process, and reads back what it compiled and ran."""

import gc
import os
import re
from collections import defaultdict
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import onnxruntime

from gpuconform.core.configuration import Description, Options
from gpuconform.core.errors import BadInput, one_line
from gpuconform.core.observation import Ending, Observation
from gpuconform.core.program import Load, Run
from gpuconform.core.trace import NO_TAP, TAP, Dispatch, Shader, Trace
from gpuconform.system import adapter, worker
from gpuconform.targets.ort import errors
from gpuconform.targets.ort.build import DISTRIBUTION, Build
from gpuconform.targets.ort.options import (
    DISABLED_REWRITES,
    OPTIMIZATION,
    OPTIMIZATION_LEVELS,
    PROC_TABLE,
    SAVE_AS,
)
from gpuconform.targets.runtime import Op, Placement, Runtime
from gpuconform_cases.case import Array
from gpuconform_webgpu import driver

if TYPE_CHECKING:
    from gpuconform.targets.tap.dawn import DawnTap

PROVIDER = "WebGpuExecutionProvider"

_VERBOSE, _INFO, _FATAL = 0, 1, 4
_DUMPED = re.compile(
    r'=== WebGPU Shader code \[([^\n]*?), Key="(.*?)"\] Start ===\n(.*?)\n=== WebGPU Shader', re.S
)
_DISPATCHED = re.compile(r'Starting program "(.*?)" \(\d+, \d+, \d+\)', re.S)


def load_plugin(build: Build) -> list[Any]:
    """Register the provider in this process, and return its device."""
    os.environ["ORT_WEBGPU_EP_ALLOW_SOFTWARE_ADAPTER"] = "1"
    driver.select()
    try:
        onnxruntime.register_execution_provider_library("webgpu", str(build.library))
    except Exception as error:
        raise BadInput(f"onnxruntime cannot load {build.library}: {one_line(error)}") from None
    devices = [device for device in onnxruntime.get_ep_devices() if device.ep_name == PROVIDER][:1]
    if not devices:
        raise BadInput(f"{build.library} lists no device; without a GPU it takes release 0.4.0 or later")
    return devices


class OrtRuntime(Runtime):
    def __init__(self, build: Build, watched: bool = True) -> None:
        """Unless it is `watched`, it logs no shader, which a benchmark would pay for."""
        super().__init__()
        self._build, self._watched = build, watched
        # Shaders are read from the log. The dump file would divert them, and is not flushed after each.
        os.environ.pop("ORT_WEBGPU_EP_SHADER_DUMP_FILE", None)
        onnxruntime.set_default_logger_severity(_VERBOSE if watched else _FATAL)
        self._devices = self._find_devices()
        self._sessions: dict[str, Any] = {}
        self._bindings: dict[str, tuple[Run | None, Any]] = {}
        """Of each resident model, with the run that it was made for."""
        self._on_device: dict[str, Any] = {}
        self._changed: set[str] = set()
        self._compiled: dict[str, Shader] = {}
        self._dispatched_keys: list[str] = []
        self._dawn: DawnTap | None = None
        self._has_loaded = self._has_captured = False

    def _find_devices(self) -> list[Any]:
        return load_plugin(self._build)

    def _add_provider(self, options: Any, provider_options: dict[str, str]) -> None:
        options.add_provider_for_devices(self._devices, provider_options)

    @property
    def _capabilities(self) -> set[str]:
        return {*self._build.options, TAP}

    def describe(self) -> Description:
        version = self._build.version or self._devices[0].ep_metadata.get("version", "0")
        description = adapter.describe(version, self._capabilities, "onnxruntime")
        versions = {DISTRIBUTION: version, **description.versions}
        local_build = "" if self._build.version else self._build.digest
        return replace(description, versions=versions, build=local_build)

    def kernels(self) -> dict[Op, set[str]] | None:
        types: defaultdict[Op, set[str]] = defaultdict(set)
        for kernel in onnxruntime.capi.onnxruntime_pybind11_state.get_registered_ep_kernel_defs(PROVIDER):
            allowed = (name for names in kernel.type_constraints.values() for name in names)
            types[kernel.domain, kernel.op_name] |= {n[7:-1] for n in allowed if n.startswith("tensor(")}
        return dict(types)

    def reset(self, options: Options) -> None:
        for model in list(self._sessions):
            self.drop(model)
        self._compiled.clear()
        self._changed.clear()
        self._options = dict(options)
        if self.tap.simulated_subgroup_size:
            # A pooled buffer is larger than its tensor, and would hide an overrun.
            self._options.setdefault("storageBufferCacheMode", "disabled")
        if self.tap != NO_TAP and not self._has_loaded and self._dawn is None:
            self._dawn = self._tapped()
        if self._dawn:
            self._dawn.begin(self.tap)
            self._options[PROC_TABLE] = str(self._dawn.table.address)

    def _tapped(self) -> "DawnTap":
        from gpuconform.targets.tap.dawn import DawnTap

        if self._build.table is None:
            raise LookupError("Dawn's function table was not found in its library")
        return DawnTap(self._build.library, self._build.table, traces=self.tap.traces)

    def needs_a_new_process(self) -> bool:
        """Some releases keep their context for good after graph capture. Only the tap can see which."""
        if self._dawn:
            return self._dawn.devices.is_lent
        # The provider takes its function table once for a process.
        return self._has_captured or self.tap != NO_TAP

    def load(self, load: Load) -> Placement:
        provider_options = dict(self._options)
        self._has_loaded, self._has_captured = True, self._has_captured or load.captured
        options = onnxruntime.SessionOptions()
        if level := provider_options.pop(OPTIMIZATION, None):
            options.graph_optimization_level = getattr(
                onnxruntime.GraphOptimizationLevel, OPTIMIZATION_LEVELS[level]
            )
        if load.captured:
            provider_options["enableGraphCapture"], options.enable_mem_pattern = "1", False
        options.intra_op_num_threads = 1
        # At this level the provider logs the key of every dispatch, cache hits included.
        options.log_severity_level = _INFO if self._watched else _FATAL
        options.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
        options.optimized_model_filepath = provider_options.pop(SAVE_AS, "")
        disabled = provider_options.pop(DISABLED_REWRITES, "").split()
        self._add_provider(options, provider_options)
        session = onnxruntime.InferenceSession(
            load.source, options, enable_fallback=0, disabled_optimizers=disabled
        )
        self._sessions[load.model] = session
        if load.resident:
            self._bindings[load.model] = None, session.io_binding()
        return self._placement(session)

    def _placement(self, session: Any) -> Placement:
        parts = session.get_provider_graph_assignment_info()
        nodes = [(part.ep_name == PROVIDER, node) for part in parts for node in part.get_nodes()]
        return Placement(
            frozenset(node.op_type for on_webgpu, node in nodes if on_webgpu),
            tuple((node.op_type, node.name) for on_webgpu, node in nodes if not on_webgpu),
            sum(on_webgpu for on_webgpu, _ in nodes),
        )

    def put(self, buffer: str, values: Array) -> None:
        if buffer in self._on_device:
            if values.tobytes() != self.buffers[buffer].tobytes():
                self._changed.add(buffer)
            self._on_device[buffer].update_inplace(values)
        super().put(buffer, values)

    def run(self, run: Run) -> None:
        session = self._sessions[run.model]
        if run.model in self._bindings:
            session.run_with_iobinding(self._bound(run))
        else:
            outputs = session.run(list(run.outputs), {x: self.read(b) for x, b in run.inputs.items()})
            self.buffers |= zip(run.outputs.values(), outputs, strict=True)

    def _bound(self, run: Run) -> Any:
        bound_for, binding = self._bindings[run.model]
        if self._changed:
            self._check_host_inputs(run)
        if bound_for != run:
            for name, buffer in run.inputs.items():
                binding.bind_ortvalue_input(name, self._resident(buffer, run.model))
            for name, buffer in run.outputs.items():
                binding.bind_ortvalue_output(name, self._resident(buffer, run.model))
            self._bindings[run.model] = run, binding
        return binding

    def _check_host_inputs(self, run: Run) -> None:
        session = self._sessions[run.model]
        for value, memory in zip(session.get_inputs(), session.get_input_memory_infos(), strict=True):
            if memory is not None and memory.name == "Cpu" and run.inputs[value.name] in self._changed:
                raise errors.read_on_the_host(value.name)

    def _resident(self, buffer: str, model: str) -> Any:
        if buffer not in self._on_device:
            values, allocate = self.buffers[buffer], self._sessions[model].create_ortvalue_from_shape_and_type
            self._on_device[buffer] = allocate(values.shape, values.dtype.type, "webgpu")
            self.put(buffer, values)
        return self._on_device[buffer]

    def read(self, buffer: str) -> Array:
        if buffer in self._on_device:
            self.buffers[buffer] = values = np.empty_like(self.buffers[buffer])
            onnxruntime.copy_tensors(
                [self._on_device[buffer]], [onnxruntime.OrtValue.ortvalue_from_numpy(values)]
            )
        return super().read(buffer)

    def wait(self) -> None:
        """The queue reads a few bytes back only after all that was submitted."""
        self.buffers.setdefault("", np.zeros(4, np.float32))
        self._resident("", next(iter(self._bindings)))
        self.read("")

    def drop(self, model: str) -> None:
        # A value on the device must not outlive the session that allocated it.
        if self._bindings.pop(model, None):
            self._on_device.clear()
        del self._sessions[model]
        # The provider's context, with its cache and its first-wins options, ends with its last session.
        if not self._sessions:
            gc.collect(0)

    def take_shaders(self) -> list[Shader]:
        log = worker.read_log()
        compiled = self._compiled_in(log)
        self._compiled |= compiled
        self._dispatched_keys = _DISPATCHED.findall(log)
        return [self._compiled.get(key, Shader("", key, "")) for key in (*self._dispatched_keys, *compiled)]

    def take_trace(self) -> Trace:
        """The tap sees no cache keys. The log has them in the same order, unless a graph is replayed."""
        keys = iter(self._dispatched_keys)
        return tuple(
            replace(each, shader=replace(each.shader, key=next(keys, "")))
            if isinstance(each, Dispatch)
            else each
            for each in (self._dawn.take_trace() if self._dawn else ())
        )

    def conclude(self, seen: Observation) -> Observation:
        return self._dawn.tracer.recorder.conclude(seen) if self._dawn and self._dawn.tracer else seen

    def _compiled_in(self, log: str) -> dict[str, Shader]:
        return {key: Shader(kernel, key, source) for kernel, key, source in _DUMPED.findall(log)}

    def failure(self, error: Exception) -> Observation:
        if isinstance(error, LookupError | TypeError | AttributeError | MemoryError):
            return super().failure(error)
        seen = errors.failure(error)
        if self._dawn and seen.ending is Ending.ERROR:
            self._dawn.devices.discard()
        return seen
