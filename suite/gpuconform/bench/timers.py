"""Times one runtime, inside a worker process."""

import math
import time
from abc import ABC, abstractmethod
from pathlib import Path

import numpy as np
import onnxruntime

from gpuconform.errors import BadInput
from gpuconform.targets.ort import Build
from gpuconform.targets.ort_runtime import PROVIDER, load_plugin
from gpuconform_cases.case import Array, Feeds
from gpuconform_ref.features import FEATURES
from gpuconform_ref.model import Model
from gpuconform_ref.runtime.context import Context
from gpuconform_ref.runtime.device import Api

_WARM_UP_RUNS = 3
_BURST_SECONDS = 0.05


class Timer(ABC):
    def load(self, model: Path, feeds: Feeds) -> tuple[Array, Array]:
        """Warm up. Returns the output of a run end to end, and that of a resident one."""
        self._feeds = feeds
        self._open(model)
        for _ in range(_WARM_UP_RUNS):
            output = self._run()
        self._make_resident(output)
        self._burst = 1
        # A wait costs as much as several quick runs, so each estimate is better than the last.
        for _ in range(_WARM_UP_RUNS):
            self._burst = math.ceil(_BURST_SECONDS / self.resident())
        return output, self._resident_output()

    def resident(self) -> float:
        """Seconds for each of a burst of runs. The clock stops when the last has ended."""
        start = time.perf_counter()
        for _ in range(self._burst):
            self._submit()
        self._wait()
        return (time.perf_counter() - start) / self._burst

    def end_to_end(self) -> float:
        start = time.perf_counter()
        self._run()
        return time.perf_counter() - start

    @abstractmethod
    def _open(self, model: Path) -> None: ...

    @abstractmethod
    def _run(self) -> Array:
        """From inputs on the host to the first output on the host."""

    @abstractmethod
    def _make_resident(self, output: Array) -> None: ...

    @abstractmethod
    def _submit(self) -> None: ...

    @abstractmethod
    def _wait(self) -> None:
        """Read a few bytes back, which the queue does only after all that was submitted."""

    @abstractmethod
    def _resident_output(self) -> Array: ...


class ReferenceTimer(Timer):
    def __init__(self, api: Api, needs: str, disabled: str) -> None:
        self._context = Context(api=api, disable_features=disabled)
        if needs and (problem := FEATURES[needs].why_unavailable(self._context.device.features)):
            raise BadInput(problem)

    def _open(self, model: Path) -> None:
        self._model = Model(model, self._context)

    def _run(self) -> Array:
        return self._model.run(self._feeds)[0]

    def _make_resident(self, output: Array) -> None:
        plan = self._model.plan_for(self._feeds)
        if plan is None:
            raise BadInput("the model cannot stay on the device, as its inputs' values steer the host")
        self._plan = plan

    def _submit(self) -> None:
        self._plan.submit()

    def _wait(self) -> None:
        self._plan.wait()

    def _resident_output(self) -> Array:
        return (self._plan.run({}) or [np.empty(0)])[0]


class OrtTimer(Timer):
    def __init__(self, build: Build) -> None:
        self._devices = load_plugin(build)

    def _open(self, model: Path) -> None:
        options = onnxruntime.SessionOptions()
        options.add_provider_for_devices(self._devices, {})
        options.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
        self._session = onnxruntime.InferenceSession(model, options, enable_fallback=0)
        parts = self._session.get_provider_graph_assignment_info()
        if not any(part.ep_name == PROVIDER for part in parts):
            raise BadInput("the provider ran no node on WebGPU")

    def _run(self) -> Array:
        return np.asarray(self._session.run(None, self._feeds)[0])

    def _make_resident(self, output: Array) -> None:
        self._binding = self._session.io_binding()
        for name, values in self._feeds.items():
            self._binding.bind_ortvalue_input(name, self._on_device(values))
        name = self._session.get_outputs()[0].name
        self._binding.bind_ortvalue_output(name, self._on_device(np.zeros_like(output)))
        word = np.zeros(4, np.float32)
        self._word = [self._on_device(word)], [onnxruntime.OrtValue.ortvalue_from_numpy(word)]

    def _on_device(self, values: Array) -> object:
        value = self._session.create_ortvalue_from_shape_and_type(values.shape, values.dtype.type, "webgpu")
        value.update_inplace(values)
        return value

    def _submit(self) -> None:
        self._session.run_with_iobinding(self._binding)

    def _wait(self) -> None:
        onnxruntime.copy_tensors(*self._word)

    def _resident_output(self) -> Array:
        return np.asarray(self._binding.copy_outputs_to_cpu()[0])
