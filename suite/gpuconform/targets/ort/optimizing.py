"""Has onnxruntime optimise a model for WebGPU without running it, which compiles no shader."""

import pkgutil
from pathlib import Path

import onnx

from gpuconform.core.configuration import Options
from gpuconform.core.observation import Ending, Observation
from gpuconform.core.program import Load
from gpuconform.system import worker
from gpuconform.targets.ort import rewrites
from gpuconform.targets.ort.options import DISABLED_REWRITES, LAYOUT, SAVE_AS
from gpuconform.targets.runtime import Runtime

_CHANNELS_LAST = "com.ms.internal.nhwc"


class Optimizing:
    def __init__(self, scratch: Path, runtime: str, *arguments: object) -> None:
        self._runtime: Runtime = pkgutil.resolve_name(runtime)(*arguments)
        self._file = scratch / "optimized.onnx"

    def optimized(self, source: bytes, options: Options) -> bytes | Observation:
        """The CPU has no kernels for channels last, so a graph that would get them keeps its layout."""
        optimized = self._saved(source, options)
        return (
            self._saved(source, {**options, LAYOUT: "NCHW"}) if _has_moved_channels(optimized) else optimized
        )

    def _saved(self, source: bytes, options: Options) -> bytes | Observation:
        # A device takes a tenth of a second to come and go.
        self._runtime.reset({**options, "preserveDevice": "1", SAVE_AS: str(self._file)})
        try:
            placement = self._runtime.load(Load("model", source))
        except Exception as error:
            return self._runtime.failure(error)
        if placement.on_webgpu == frozenset():
            return Observation(Ending.UNSUPPORTED, "no node would run on WebGPU")
        model = onnx.load(self._file)
        _remove_transfers(model.graph)
        return bytes(model.SerializeToString())

    def fired(self, source: bytes, options: Options) -> list[str]:
        """A rule has fired if, without it, the graph has other ops or other rewrites do its work."""
        ops, logged = self._outcome(source, options)
        present, disabled = set(_ops_of(source)), options.get(DISABLED_REWRITES, "")
        rules = [
            rule
            for rule, needs in rewrites.RULES.items()
            if any("RuleBased" in name for name in logged)
            and needs <= present
            and rule not in disabled.split()
            and self._outcome(source, {**options, DISABLED_REWRITES: f"{disabled} {rule}"}) != (ops, logged)
        ]
        return [*rules, *(name for name in logged if name in rewrites.OPTIMIZER.rewrites)]

    def _outcome(self, source: bytes, options: Options) -> tuple[list[str], list[str]]:
        """The ops that are left, and the transformers that the log names."""
        earlier, optimized = worker.read_log(), self._saved(source, options)
        ops = sorted(_ops_of(optimized)) if isinstance(optimized, bytes) else []
        logged = rewrites.in_log(worker.read_log()[len(earlier) :])
        return ops, [*logged, rewrites.LAYOUT_CHANGE] if _has_moved_channels(optimized) else logged


def _has_moved_channels(optimized: bytes | Observation) -> bool:
    graph = (
        onnx.load_model_from_string(optimized).graph if isinstance(optimized, bytes) else onnx.GraphProto()
    )
    return any(node.domain == _CHANNELS_LAST for node in _nodes(graph))


def _remove_transfers(graph: onnx.GraphProto) -> None:
    """The CPU has none. An Identity in its place would be one more thing for a rewrite to remove."""
    outputs = {value.name for value in graph.output}
    for node in list(graph.node):
        for attribute in node.attribute:
            _remove_transfers(attribute.g)
        if not node.op_type.startswith("Memcpy"):
            continue
        [source], [copy] = node.input, node.output
        may_rename_source = source not in outputs and any(source in other.output for other in graph.node)
        if copy in outputs and not may_rename_source:
            node.op_type = "Identity"
            continue
        renamed = {source: copy} if copy in outputs else {copy: source}
        graph.node.remove(node)
        for names in (side for other in _nodes(graph) for side in (other.input, other.output)):
            names[:] = [renamed.get(name, name) for name in names]


def _ops_of(source: bytes) -> list[str]:
    return [node.op_type for node in _nodes(onnx.load_model_from_string(source).graph)]


def _nodes(graph: onnx.GraphProto) -> list[onnx.NodeProto]:
    inner = (attribute.g for node in graph.node for attribute in node.attribute if attribute.HasField("g"))
    return [*graph.node, *(node for body in inner for node in _nodes(body))]
