"""Runs the reference inside a worker process."""

import dataclasses
import tempfile
from importlib import metadata
from pathlib import Path

import onnx
from onnx import helper

from gpuconform.errors import one_line
from gpuconform.status import Status
from gpuconform.targets import native
from gpuconform.targets.base import Description, Options, Outcome, Shader, Work
from gpuconform.targets.reference import LIMITS
from gpuconform_ref import dtypes, features
from gpuconform_ref.errors import MissingCapability, Unsupported
from gpuconform_ref.model import Model
from gpuconform_ref.registry import all_ops
from gpuconform_ref.runtime.context import Context, Dispatch
from gpuconform_ref.runtime.device import Api, best_adapter
from gpuconform_ref.runtime.parts import Parts
from gpuconform_ref.runtime.pipelines import Pipeline


class ReferenceRuntime:
    def __init__(self, api: Api) -> None:
        self._api = api
        self._models: dict[str, Model] = {}

    def describe(self) -> Description:
        package = "wgpudawn" if self._api == "dawn" else "wgpu"
        description = native.describe_adapter(metadata.version("gpuconform"), set(), package)
        available = features.resolve({}, best_adapter(self._api).features)
        return dataclasses.replace(description, capabilities=description.capabilities | available)

    def kernels(self) -> dict[tuple[str, str], set[str]]:
        """A standard op takes each type that its schema allows and the storage layer has."""
        stored = {helper.np_dtype_to_tensor_dtype(dtype.numpy) for dtype in dtypes.ALL}
        names = {onnx.TensorProto.DataType.Name(code).lower() for code in stored}
        allowed = {
            (schema.domain, schema.name): {
                name for x in schema.inputs for name in names if f"tensor({name})" in x.types
            }
            for schema in onnx.defs.get_all_schemas()
        }
        return {op: allowed.get(op, {"float", "float16"}) for op in all_ops()}

    def reset(self, options: Options) -> None:
        self._models.clear()
        self._optimize = options.get("optimize") == "1"
        self._context = Context(
            api=self._api,
            enable_features=options.get("enableFeatures"),
            disable_features=options.get("disableFeatures"),
            limits={limit: int(options[key]) for key, limit in LIMITS.items() if key in options},
            parts=_parts(options.get("fault")),
        )

    def run(self, work: Work) -> Outcome:
        self.trace: list[Dispatch] = []
        self._context.trace = self.trace
        try:
            if work.slot not in self._models:
                self._models[work.slot] = self._load(work)
            outcome = Outcome(self._models[work.slot].run(work.feeds))
        except Unsupported as error:
            is_gap = not isinstance(error, MissingCapability)
            outcome = Outcome(failure=Status.UNSUPPORTED, message=one_line(error), is_gap=is_gap)
        except Exception as error:
            outcome = Outcome(failure=Status.ERROR, message=one_line(f"{type(error).__name__}: {error}"))
        pipelines = dict.fromkeys(dispatch.pipeline for dispatch in self.trace)
        return dataclasses.replace(outcome, shaders=tuple(map(_shader, pipelines)))

    def _load(self, work: Work) -> Model:
        if not self._optimize:
            return Model(work.model, self._context)
        from gpuconform.oracle import cpu

        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "optimized.onnx")
            try:
                cpu.save_optimized(work.model, path)
            except Exception as error:
                raise MissingCapability(f"onnxruntime cannot optimise it: {error}") from None
            return Model(path, self._context)


def _parts(fault: str | None) -> Parts:
    if fault is None:
        return Parts()
    from gpuconform_ref.faults import all_faults

    return all_faults()[fault].parts()


def _shader(pipeline: Pipeline) -> Shader:
    kernel = pipeline.spec.kernel
    return Shader(type(kernel).__name__, repr(pipeline.key), pipeline.source, kernel.variant)
