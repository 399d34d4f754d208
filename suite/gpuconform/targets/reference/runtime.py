"""Runs the reference inside a worker process."""

import dataclasses
import tempfile
from importlib import metadata
from pathlib import Path

import onnx
from onnx import helper

from gpuconform.core import trace
from gpuconform.core.configuration import Description, Options
from gpuconform.core.errors import one_line
from gpuconform.core.observation import Ending, Observation
from gpuconform.core.poses import Pose
from gpuconform.core.program import Load, Run
from gpuconform.core.trace import TAP, Shader, Trace
from gpuconform.system import adapter
from gpuconform.targets.reference.target import limits_in
from gpuconform.targets.runtime import Op, Placement, Runtime, Stopped
from gpuconform.targets.tap.wgpu_py import TappedDevice
from gpuconform_cases.case import Array, ModelSource
from gpuconform_ref import dtypes, features
from gpuconform_ref.errors import InvalidModel, MissingCapability, Unsupported
from gpuconform_ref.model import Model
from gpuconform_ref.ops import all_ops
from gpuconform_ref.plan import Plan
from gpuconform_ref.runtime.context import Context, Dispatch
from gpuconform_ref.runtime.device import Device, MatrixConfig, forget_devices, open_device
from gpuconform_ref.runtime.parts import Parts
from gpuconform_ref.runtime.pipelines import Pipeline
from gpuconform_webgpu.adapters import Api, best_adapter

_FATAL_ONLY = 4


class ReferenceRuntime(Runtime):
    def __init__(self, api: Api, watched: bool = True) -> None:
        """Unless it is `watched`, it keeps no trace, which a benchmark would pay for."""
        super().__init__()
        self._api, self._watched = api, watched
        self._models: dict[str, Model] = {}
        self._plans: dict[str, Plan | None] = {}
        """Of each resident model, from its first run on."""
        self._changed: set[str] = set()
        self._unread: dict[Plan, Run] = {}
        self.trace: list[Dispatch] = []
        self._tapped: dict[tuple[Device, trace.TapRequest], TappedDevice] = {}
        self._tap: TappedDevice | None = None
        self._shaders: dict[str, Shader] = {}
        """Those of the last step, by their text."""

    def describe(self) -> Description:
        package = "wgpudawn" if self._api == "dawn" else "wgpu"
        description = adapter.describe(metadata.version("gpuconform"), {TAP}, package)
        available = features.resolve({}, best_adapter(self._api).features)
        return dataclasses.replace(description, capabilities=description.capabilities | available)

    def kernels(self) -> dict[Op, set[str]]:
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
        for held in (self._models, self._plans, self._unread):
            held.clear()
        self._optimize = options.get("optimize") == "1"
        self._context = Context(
            api=self._api,
            device=self._device(options),
            enable_features=options.get("enableFeatures"),
            disable_features=options.get("disableFeatures"),
            limits=limits_in(options),
            parts=_parts(options.get("fault")),
        )
        self._context.trace = self.trace if self._watched else None
        if self.tap.pose:
            self._context.is_software, self._context.matrix_configs = False, _matrix_configs(self.tap.pose)

    def _device(self, options: Options) -> Device:
        """The reference keeps its devices by itself, so it is tapped only for a trace or a pose."""
        if self._watched and not self.tap.keeps_device:
            forget_devices()
            self._tapped.clear()
        request = features.parse_request(options.get("enableFeatures"), options.get("disableFeatures"))
        real, self._tap = open_device(self._api, request, limits_in(options)), None
        if not (self.tap.traces or self.tap.pose):
            return real
        was_kept = (key := (real, self.tap)) in self._tapped
        self._tap = self._tapped[key] = self._tapped.get(key) or TappedDevice(real, self.tap)
        self._tap.begin(was_kept=was_kept)
        return self._tap

    def load(self, load: Load) -> Placement:
        if self._optimize:
            with tempfile.TemporaryDirectory() as folder:
                self._models[load.model] = Model(_optimized(load.source, Path(folder)), self._context)
        else:
            self._models[load.model] = Model(load.source, self._context)
        if load.resident:
            self._plans[load.model] = None
        return Placement()

    def put(self, buffer: str, values: Array) -> None:
        super().put(buffer, values)
        self._changed.add(buffer)

    def run(self, run: Run) -> None:
        if run.model not in self._plans:
            outputs = self._models[run.model].run({x: self.read(b) for x, b in run.inputs.items()})
            self.buffers |= zip(run.outputs.values(), outputs, strict=True)
            return
        model, plan = self._models[run.model], self._plans[run.model]
        changed = {x: self.buffers[b] for x, b in run.inputs.items() if b in self._changed}
        if not plan or (changed and model.plan_for(self._feeds(run)) is not plan):
            changed = {x: self.read(b) for x, b in run.inputs.items()}
            plan = self._plans[run.model] = self._recorded(run)
        plan.write(changed)
        self._changed.difference_update(run.inputs.values())
        plan.submit()
        self._unread[plan] = run

    def _feeds(self, run: Run) -> dict[str, Array]:
        return {x: self.buffers[b] for x, b in run.inputs.items()}

    def _recorded(self, run: Run) -> Plan:
        model, feeds = self._models[run.model], self._feeds(run)
        model.carry({y: x for y, b in run.outputs.items() for x in run.inputs if run.inputs[x] == b})
        # Only inputs that come a second time are recorded.
        for _ in range(2):
            model.run(feeds)
        if plan := model.plan_for(feeds):
            return plan
        message = "the model cannot stay on the device, as its inputs' values steer the host"
        raise Stopped(Ending.UNSUPPORTED, message, lacks="a plan")

    def read(self, buffer: str) -> Array:
        while self._unread:
            plan, run = self._unread.popitem()
            if (outputs := plan.read()) is None:
                raise InvalidModel("a kernel found the inputs invalid")
            model = self._models[run.model]
            named = dict(zip(model.outputs, outputs, strict=True)) | model.carried()
            self.buffers |= {b: named[y] for y, b in run.outputs.items()}
        return super().read(buffer)

    def wait(self) -> None:
        for plan in self._unread:
            plan.wait()

    def drop(self, model: str) -> None:
        del self._models[model]
        if plan := self._plans.pop(model, None):
            self._unread.pop(plan, None)

    def take_shaders(self) -> list[Shader]:
        pipelines = dict.fromkeys(dispatch.pipeline for dispatch in self.trace)
        self.trace.clear()
        shaders = list(map(_shader, pipelines))
        self._shaders = {shader.source: shader for shader in shaders}
        return shaders

    def take_trace(self) -> Trace:
        return tuple(
            dataclasses.replace(each, shader=self._shaders.get(each.shader.source, each.shader))
            if isinstance(each, trace.Dispatch)
            else each
            for each in (self._tap.recorder.take() if self._tap else ())
        )

    def conclude(self, seen: Observation) -> Observation:
        return self._tap.recorder.conclude(seen) if self._tap else seen

    def failure(self, error: Exception) -> Observation:
        match error:
            case MissingCapability():
                return Observation(Ending.UNSUPPORTED, one_line(error), lacks="a feature or a limit")
            case Unsupported():
                return Observation(Ending.UNSUPPORTED, one_line(error))
            case InvalidModel():
                return dataclasses.replace(super().failure(error), ending=Ending.REFUSAL)
        return super().failure(error)


def _optimized(model: ModelSource, folder: Path) -> Path:
    """What onnxruntime's basic optimiser, QDQ propagation included, makes of a model."""
    import onnxruntime

    options, path = onnxruntime.SessionOptions(), folder / "optimized.onnx"
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.optimized_model_filepath = str(path)
    options.intra_op_num_threads, options.log_severity_level = 1, _FATAL_ONLY
    if isinstance(model, Path):
        key = "session.optimized_model_external_initializers_file_name"
        options.add_session_config_entry(key, f"{path.name}.data")
    try:
        onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    except Exception as error:
        message = one_line(f"onnxruntime cannot optimise it: {error}")
        raise Stopped(Ending.UNSUPPORTED, message, lacks="an optimiser") from None
    return path


def _matrix_configs(pose: Pose) -> list[MatrixConfig]:
    least, most = pose.subgroup_sizes or (0, 0)
    sizes = {"min_subgroup_size": least, "max_subgroup_size": most}
    return [
        {"component_type": component, "result_component_type": result, "m": m, "n": n, "k": k, **sizes}
        for component, result, m, n, k in pose.matrices
    ]


def _parts(fault: str | None) -> Parts:
    if fault is None:
        return Parts()
    from gpuconform_ref.faults import all_faults

    return all_faults()[fault].parts()


def _shader(pipeline: Pipeline) -> Shader:
    kernel = pipeline.spec.kernel
    return Shader(type(kernel).__name__, repr(pipeline.key), pipeline.source, kernel.variant)
