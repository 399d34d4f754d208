"""The reference as an `onnx.backend` module, which ONNX's own test runner can drive."""

import threading
from collections.abc import Mapping, Sequence
from typing import Any

from onnx.backend.base import BackendRep, namedtupledict

from gpuconform_ref import features
from gpuconform_ref.dtypes import Array
from gpuconform_ref.errors import require
from gpuconform_ref.features import Names
from gpuconform_ref.model import Model, ModelSource
from gpuconform_ref.runtime.context import Context
from gpuconform_ref.runtime.device import Device

Inputs = Array | Sequence[Array] | Mapping[str, Array]

_contexts: dict[Device | None, Context] = {}
_contexts_lock = threading.Lock()


class PreparedModel(BackendRep):
    def __init__(self, model: Model) -> None:
        self.model = model
        self._results = namedtupledict("Outputs", model.outputs)

    def run(self, inputs: Inputs, **kwargs: Any) -> tuple[Any, ...]:
        if not isinstance(inputs, Mapping):
            given, names = inputs if isinstance(inputs, Sequence) else [inputs], self.model.inputs
            require(len(given) == len(names), f"the model takes {len(names)} inputs, not {len(given)}")
            inputs = dict(zip(names, given, strict=True))
        return self._results(*self.model.run(inputs))


def supports_device(device: str) -> bool:
    """ONNX's runner knows only CPU and CUDA. "CPU" says where the inputs are; the work is on WebGPU."""
    return device.partition(":")[0].upper() in ("CPU", "WEBGPU")


def prepare(
    model: ModelSource,
    device: str | Device = "CPU",
    *,
    enableFeatures: Names = None,  # noqa: N803
    disableFeatures: Names = None,  # noqa: N803
    carry: Mapping[str, str] | None = None,
    context: Context | None = None,
    rtol: float | None = None,
    atol: float | None = None,
) -> PreparedModel:
    """Load a model. `device` may be the caller's own wgpu device.

    Models on one device share a context, whose features the first of them sets, unless `context` gives
    another. `carry` names outputs that stay on the device, each with the input that it is in the next run.
    ONNX's runner passes `rtol` and `atol`, which mean nothing here.
    """
    if isinstance(device, str) and not supports_device(device):
        raise ValueError(f"unknown device {device!r}; choose from CPU, WEBGPU")
    wishes = {"enable_features": enableFeatures, "disable_features": disableFeatures}
    context = context or _shared_context(None if isinstance(device, str) else device, **wishes)
    loaded = Model(model, context, **wishes)
    loaded.carry(carry or {})
    return PreparedModel(loaded)


def run_model(
    model: ModelSource, inputs: Inputs, device: str | Device = "CPU", **options: Any
) -> tuple[Any, ...]:
    return prepare(model, device, **options).run(inputs)


def _shared_context(device: Device | None, enable_features: Names, disable_features: Names) -> Context:
    request = features.parse_request(enable_features, disable_features)
    # A feature of model scope must not outlive the model that asked for it.
    lasting = {name: wish for name, wish in request.items() if features.FEATURES[name].scope == "context"}
    with _contexts_lock:
        if device not in _contexts:
            _contexts[device] = Context(
                enable_features=[name for name, wish in lasting.items() if wish],
                disable_features=[name for name, wish in lasting.items() if not wish],
                device=device,
            )
        return _contexts[device]
