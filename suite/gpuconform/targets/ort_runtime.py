"""Runs ONNX Runtime's WebGPU plugin inside a worker process, and reads back what it compiled and ran."""

import dataclasses
import gc
import os
import re
from collections import defaultdict
from typing import Any

import onnxruntime

from gpuconform.errors import BadInput, one_line
from gpuconform.status import Status
from gpuconform.targets import native, ort_errors
from gpuconform.targets.base import Description, Options, Outcome, Shader, Work
from gpuconform.targets.ort import DISTRIBUTION, OPTIMIZATION, OPTIMIZATION_LEVELS, Build
from gpuconform_ref import driver

PROVIDER = "WebGpuExecutionProvider"

_VERBOSE, _INFO = 0, 1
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


class OrtRuntime:
    def __init__(self, build: Build) -> None:
        self._build = build
        # Shaders are read from the log. The dump file would divert them, and is not flushed after each.
        os.environ.pop("ORT_WEBGPU_EP_SHADER_DUMP_FILE", None)
        onnxruntime.set_default_logger_severity(_VERBOSE)
        self._devices = load_plugin(build)
        self._sessions: dict[str, Any] = {}
        self._compiled: dict[str, Shader] = {}

    def describe(self) -> Description:
        version = self._build.version or self._devices[0].ep_metadata.get("version", "0")
        description = native.describe_adapter(version, set(self._build.options), "onnxruntime")
        return dataclasses.replace(description, versions={DISTRIBUTION: version, **description.versions})

    def kernels(self) -> dict[tuple[str, str], set[str]]:
        types: defaultdict[tuple[str, str], set[str]] = defaultdict(set)
        for kernel in onnxruntime.capi.onnxruntime_pybind11_state.get_registered_ep_kernel_defs(PROVIDER):
            allowed = (name for names in kernel.type_constraints.values() for name in names)
            types[kernel.domain, kernel.op_name] |= {n[7:-1] for n in allowed if n.startswith("tensor(")}
        return dict(types)

    def reset(self, options: Options) -> None:
        # The provider's context, with its cache and its first-wins options, ends with its last session.
        self._sessions.clear()
        gc.collect(0)
        self._compiled.clear()
        self._options = dict(options)

    def run(self, work: Work) -> Outcome:
        outcome, log = self._attempt(work), _standard_error()
        compiled = [Shader(*found) for found in _DUMPED.findall(log)]
        self._compiled |= {shader.key: shader for shader in compiled}
        keys = dict.fromkeys([*_DISPATCHED.findall(log), *(shader.key for shader in compiled)])
        # A program that fails while its shader is being written is logged as started, and never compiled.
        if not outcome.failure and (stale := [key for key in keys if key not in self._compiled]):
            message = (
                f"the cache cannot be shown to have been cold: {stale[0]!r} ran, but was not seen compiled"
            )
            return Outcome(failure=Status.UNSUPPORTED, message=message)
        shaders = tuple(self._compiled[key] for key in keys if key in self._compiled)
        return dataclasses.replace(outcome, shaders=shaders)

    def _attempt(self, work: Work) -> Outcome:
        """The exception stays in here, since its traceback would keep the session and the cache alive."""
        try:
            if work.slot not in self._sessions:
                self._sessions[work.slot] = self._load(work)
            session = self._sessions[work.slot]
            parts = session.get_provider_graph_assignment_info()
            on_cpu = [node for part in parts if part.ep_name != PROVIDER for node in part.get_nodes()]
            names = tuple(f"{node.op_type} {node.name}".strip() for node in on_cpu)
            on_webgpu = {
                node.op_type for part in parts if part.ep_name == PROVIDER for node in part.get_nodes()
            }
            if message := work.fallback(on_webgpu, {node.op_type for node in on_cpu}):
                return Outcome(failure=Status.UNSUPPORTED, message=message, cpu_nodes=names)
            return Outcome(session.run(None, work.feeds), cpu_nodes=names)
        except Exception as error:
            message = ort_errors.message_of(error)
            return Outcome(
                failure=Status.UNSUPPORTED if ort_errors.declines(message) else Status.ERROR, message=message
            )

    def _load(self, work: Work) -> Any:
        provider_options = dict(self._options)
        options = onnxruntime.SessionOptions()
        if level := provider_options.pop(OPTIMIZATION, None):
            options.graph_optimization_level = getattr(
                onnxruntime.GraphOptimizationLevel, OPTIMIZATION_LEVELS[level]
            )
        options.intra_op_num_threads = 1
        # At this level the provider logs the key of every dispatch, cache hits included.
        options.log_severity_level = _INFO
        options.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
        options.add_provider_for_devices(self._devices, provider_options)
        return onnxruntime.InferenceSession(work.model, options, enable_fallback=0)


def _standard_error() -> str:
    """What this call has logged: a worker's standard error is a file that is emptied before each call."""
    os.lseek(2, 0, os.SEEK_SET)
    return os.read(2, os.fstat(2).st_size).decode(errors="replace")
