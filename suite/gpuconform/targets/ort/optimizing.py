"""Has onnxruntime optimise a model for WebGPU without running it, which compiles no shader."""

import pkgutil
from pathlib import Path

import onnx

from gpuconform.core.configuration import Options
from gpuconform.core.observation import Ending, Observation
from gpuconform.core.program import Load
from gpuconform.targets.ort.options import LAYOUT, SAVE_AS
from gpuconform.targets.runtime import Runtime

# The CPU has no kernels for channels-last ops, and a device takes a tenth of a second to come and go.
_OPTIONS = {LAYOUT: "NCHW", "preserveDevice": "1"}


class Optimizing:
    def __init__(self, scratch: Path, runtime: str, *arguments: object) -> None:
        self._runtime: Runtime = pkgutil.resolve_name(runtime)(*arguments, watched=False)
        self._file = scratch / "optimized.onnx"

    def optimized(self, source: bytes, options: Options) -> bytes | Observation:
        self._runtime.reset({**options, **_OPTIONS, SAVE_AS: str(self._file)})
        try:
            placement = self._runtime.load(Load("model", source))
        except Exception as error:
            return self._runtime.failure(error)
        if placement.on_webgpu == frozenset():
            return Observation(Ending.UNSUPPORTED, "no node would run on WebGPU")
        model = onnx.load(self._file)
        _without_transfers(model.graph)
        return bytes(model.SerializeToString())


def _without_transfers(graph: onnx.GraphProto) -> None:
    for node in graph.node:
        if node.op_type.startswith("Memcpy"):
            node.op_type = "Identity"
        for attribute in node.attribute:
            if attribute.HasField("g"):
                _without_transfers(attribute.g)
