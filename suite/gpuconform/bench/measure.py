"""Has contestants take turns on a workload, and checks what they compute."""

import statistics
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx
import onnxruntime

from gpuconform.bench.draft import Workload
from gpuconform.bench.timer import Clock, Way
from gpuconform.core.errors import BadInput
from gpuconform.system.worker import Worker, WorkerDied
from gpuconform.targets import registry
from gpuconform_cases.case import Array

_TIMER = "gpuconform.bench.timer:Timer"
_TIMEOUT_SECONDS = 600
_FATAL_ONLY = 4
# Of the output's root mean square. It tells a wrong result from a rounded one, even if summed in f16.
_ALLOWED_ERROR = {"float32": 1e-3, "float16": 5e-2}


class Contestant(NamedTuple):
    name: str
    worker: Worker
    ways: tuple[Way, ...]
    captured: bool
    """Graph capture refuses some models and gets others wrong. Then it only drops out."""


class Sampling(NamedTuple):
    samples: int
    processor_time: bool = False
    """Of all a runtime's threads. On a software driver that is all the work, however busy the machine."""

    @property
    def clock(self) -> Clock:
        return time.process_time if self.processor_time else time.perf_counter

    def __str__(self) -> str:
        return f"Medians of {self.samples}, in ms{' of processor time' * self.processor_time}"


class Timing(NamedTuple):
    seconds: dict[Way, float]
    """The median for one run. It is empty if the contestant dropped out."""
    is_right: bool


def contestant(
    name: str,
    target: str,
    ways: Sequence[Way] = tuple(Way),
    *,
    needs: str = "",
    disabled: str = "",
    captured: bool = False,
) -> Contestant:
    found, options = registry.resolve(target), {"disableFeatures": disabled} if disabled else {}
    worker = Worker(_TIMER, found.runtime, *found.prepare(), options, needs, captured)
    return Contestant(name, worker, tuple(ways), captured)


def measure(workload: Workload, contestants: Sequence[Contestant], sampling: Sampling) -> dict[str, Timing]:
    """By the contestants' names."""
    try:
        verdicts = _load(workload, contestants)
        entered = [one for one in contestants if verdicts[one.name] or not one.captured]
        taken: dict[str, dict[Way, list[float]]] = {one.name: {} for one in contestants}
        for way in Way:
            # In turn, so that a change in the machine's load or clock falls on all alike.
            for one in [one for one in entered if way in one.ways] * sampling.samples:
                seconds = one.worker.call("seconds", way, sampling.clock, timeout=_TIMEOUT_SECONDS)
                taken[one.name].setdefault(way, []).append(seconds)
    except WorkerDied as error:
        raise BadInput(f"a runtime died on {workload.label} ({error}); name the other workloads") from None
    return {
        name: Timing({way: statistics.median(times) for way, times in ways.items()}, verdicts[name])
        for name, ways in taken.items()
    }


def _load(workload: Workload, contestants: Sequence[Contestant]) -> dict[str, bool]:
    """Whether each computes the right outputs."""
    # The weights travel in the file.
    outline = workload._replace(
        model=onnx.ModelProto(graph=onnx.GraphProto(output=workload.model.graph.output))
    )
    verdicts = {}
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.onnx")
        onnx.save(workload.model, path)
        for one in contestants:
            one.worker.start()
        for one in contestants:
            one.worker.begin("load", path, outline, one.ways)
        expected = _on_cpu(path, workload)
        for one in contestants:
            try:
                results = one.worker.receive(_TIMEOUT_SECONDS)
            except (BadInput, WorkerDied):
                if not one.captured:
                    raise
                verdicts[one.name] = False
            else:
                # Without a CPU kernel, the contestants have to agree with each other.
                expected = expected or results[0]
                verdicts[one.name] = all(all(map(agrees, outputs, expected)) for outputs in results)
    return verdicts


def _on_cpu(path: Path, workload: Workload) -> list[Array] | None:
    options = onnxruntime.SessionOptions()
    options.log_severity_level = _FATAL_ONLY
    try:
        session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    except onnxruntime.capi.onnxruntime_pybind11_state.NotImplemented:
        return None
    return list(session.run(None, workload.feeds))


def agrees(actual: Array, expected: Array) -> bool:
    if (actual.shape, actual.dtype) != (expected.shape, expected.dtype):
        return False
    if np.array_equal(actual, expected):
        return True
    wanted = expected.astype(np.float32)
    error = np.linalg.norm(actual.astype(np.float32) - wanted)
    return bool(error < _ALLOWED_ERROR.get(expected.dtype.name, 0) * np.linalg.norm(wanted))
