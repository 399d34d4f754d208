"""Has two contestants take turns on a workload, and checks what they compute."""

import statistics
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx
import onnxruntime

from gpuconform.app.bench.workloads import Workload
from gpuconform.system.worker import Worker
from gpuconform_cases.case import Array

_TIMEOUT_SECONDS = 600
# Of the output's root mean square. It tells a wrong result from a rounded one, even if summed in f16.
_ALLOWED_ERROR = {"float32": 1e-3, "float16": 5e-2}


class Contestant(NamedTuple):
    name: str
    worker: Worker


class Seconds(NamedTuple):
    """For one run. Each field is named after the timer's method."""

    resident: float
    end_to_end: float


class Timing(NamedTuple):
    median: Seconds
    is_right: bool


def measure(workload: Workload, contestants: Sequence[Contestant], samples: int) -> list[Timing]:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.onnx")
        onnx.save(workload.model, path)
        cpu = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
        expected = cpu.run(None, workload.feeds)[0]
        del cpu
        verdicts = []
        for _, worker in contestants:
            outputs = worker.call(
                "load", path, workload.feeds, workload.model.graph.output[0].name, timeout=_TIMEOUT_SECONDS
            )
            verdicts.append(all(agrees(output, expected) for output in outputs))
    resident, end_to_end = (_medians(contestants, way, samples) for way in Seconds._fields)
    return list(map(Timing, map(Seconds, resident, end_to_end), verdicts))


def _medians(contestants: Sequence[Contestant], way: str, samples: int) -> list[float]:
    """In turn, so that a change in the machine's load or clock falls on all alike."""
    rounds = [[one.worker.call(way, timeout=_TIMEOUT_SECONDS) for one in contestants] for _ in range(samples)]
    return [statistics.median(taken) for taken in zip(*rounds, strict=True)]


def agrees(actual: Array, expected: Array) -> bool:
    if (actual.shape, actual.dtype) != (expected.shape, expected.dtype):
        return False
    wanted = expected.astype(np.float32)
    error = np.linalg.norm(actual.astype(np.float32) - wanted)
    return bool(error <= _ALLOWED_ERROR[expected.dtype.name] * np.linalg.norm(wanted))
