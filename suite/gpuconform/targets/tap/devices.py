"""Hands each new context the device that an earlier one had, since making a device is what is dear."""

from dataclasses import dataclass, field, replace
from typing import Any

from gpuconform.core.trace import DeviceRequest
from gpuconform.targets.tap.table import FunctionTable
from gpuconform.targets.tap.webgpu import Pointer, address, chained, constants, ffi

_ZEROES_NEW_BUFFERS = "lazy_clear_resource_on_first_use"
_MOST_PIPELINES = 768
_LIMITS = [name for name, _ in ffi.typeof("WGPULimits").fields if name != "nextInChain"]


@dataclass
class _Device:
    handle: Pointer
    pipelines: dict[int, Pointer] = field(default_factory=dict)
    """The latest ones, by address, with the oldest first."""


@dataclass
class _Loan:
    """The context that has a device at present."""

    key: tuple[int, DeviceRequest]
    on_error: tuple[Pointer, Pointer, Pointer]
    on_loss: tuple[Pointer, Pointer, Pointer]
    """Each is a callback of the context's, with its two words of user data."""
    device: _Device | None = None
    references: int = 1
    may_be_kept: bool = True


class DeviceKeeper:
    def __init__(self, table: FunctionTable) -> None:
        self.keeps = False
        """Whether the next context gets a kept device."""
        self._requests: list[DeviceRequest] = []
        self._table = table
        self._instance: Pointer = None
        self._backend = 0
        self._idle: dict[tuple[int, DeviceRequest], _Device] = {}
        self._loan: _Loan | None = None
        self._on_error = table.callback("WGPUUncapturedErrorCallback", self._pass_on_error)
        self._on_loss = table.callback("WGPUDeviceLostCallback", self._pass_on_loss)
        table.wrap("CreateInstance", self._create_instance)
        table.wrap("InstanceRequestAdapter", self._request_adapter)
        table.wrap("AdapterRequestDevice", self._request_device)
        table.wrap("DeviceAddRef", self._add_reference)
        table.wrap("DeviceRelease", self._release)
        table.wrap("ComputePassEncoderSetPipeline", self._set_pipeline)

    @property
    def is_lent(self) -> bool:
        """Whether a context is alive, with its cache."""
        return self._loan is not None

    def take_requests(self) -> list[DeviceRequest]:
        """What contexts have asked for since the last call."""
        taken, self._requests = self._requests, []
        return taken

    def discard(self) -> None:
        """The present context's device goes to no other."""
        if self._loan:
            self._loan.may_be_kept = False

    def _set_pipeline(self, inner: Any, encoder: Pointer, pipeline: Pointer) -> None:
        """While a pipeline lives, Dawn compiles nothing for a request of the same text. That hides no key."""
        inner(encoder, pipeline)
        if not (self._loan and self._loan.device):
            return
        pipelines = self._loan.device.pipelines
        if pipelines.pop(address(pipeline), None) is None:
            self._table.real("ComputePipelineAddRef")(pipeline)
        pipelines[address(pipeline)] = pipeline
        if len(pipelines) > _MOST_PIPELINES:
            self._table.real("ComputePipelineRelease")(pipelines.pop(next(iter(pipelines))))

    def _create_instance(self, inner: Any, descriptor: Pointer) -> Pointer:
        self._instance = self._instance or inner(descriptor)
        self._table.real("InstanceAddRef")(self._instance)
        return self._instance

    def _request_adapter(self, inner: Any, instance: Pointer, options: Pointer, info: Pointer) -> Pointer:
        self._backend = options.backendType
        future = inner(instance, options, info)
        # The context waits for its adapter before it asks for anything else.
        self._table.finished_future = future.id
        return future

    def _request_device(self, inner: Any, adapter: Pointer, descriptor: Pointer, info: Pointer) -> Pointer:
        request = _described(descriptor)
        error, loss = descriptor.uncapturedErrorCallbackInfo, descriptor.deviceLostCallbackInfo
        on_error, on_loss = ((each.callback, each.userdata1, each.userdata2) for each in (error, loss))
        loan = _Loan((self._backend, request), on_error, on_loss, may_be_kept=self.keeps)
        self._requests.append(replace(request, was_kept=self.keeps and loan.key in self._idle))
        if self._requests[-1].was_kept:
            return self._table.answered(info, self._lend(loan, self._idle.pop(loan.key)))
        own = ffi.new("WGPUDeviceDescriptor *", descriptor[0])
        own.uncapturedErrorCallbackInfo.callback = self._on_error
        own.deviceLostCallbackInfo.callback = self._on_loss
        own.deviceLostCallbackInfo.mode = constants.WGPUCallbackMode_AllowSpontaneous
        # A kept device's memory would otherwise hold the right answer of a case's last run.
        names = [
            ffi.new("char[]", n.encode()) for n, on in request.toggles if not on and n != _ZEROES_NEW_BUFFERS
        ]
        disabled = ffi.new("char *[]", names)
        if toggles := chained(own, "DawnTogglesDescriptor"):
            toggles.disabledToggleCount, toggles.disabledToggles = len(names), disabled
        return inner(adapter, own, self._table.watched(info, lambda made: self._lend(loan, _Device(made))))

    def _lend(self, loan: _Loan, device: _Device) -> Pointer:
        """The context's references are counted here. Dawn counts only the keeper's one."""
        self._loan, loan.device = loan, device
        return device.handle

    def _loan_of(self, handle: Pointer) -> _Loan | None:
        return self._loan if self._loan and self._loan.device and self._loan.device.handle == handle else None

    def _add_reference(self, inner: Any, handle: Pointer) -> None:
        if loan := self._loan_of(handle):
            loan.references += 1
        else:
            inner(handle)

    def _release(self, inner: Any, handle: Pointer) -> None:
        if not (loan := self._loan_of(handle)):
            inner(handle)
            return
        loan.references -= 1
        if not loan.references:
            self._end(loan)

    def _end(self, loan: _Loan) -> None:
        assert loan.device
        self._loan = None
        if loan.may_be_kept:
            self._idle[loan.key] = loan.device
        else:
            self._destroy(loan.device)

    def _destroy(self, device: _Device) -> None:
        for pipeline in device.pipelines.values():
            self._table.real("ComputePipelineRelease")(pipeline)
        self._table.real("DeviceRelease")(device.handle)

    def _pass_on_error(self, device: Pointer, kind: int, message: Pointer, *_: Pointer) -> None:
        if loan := self._loan_of(device[0]):
            self._tell(loan, loan.on_error, device, kind, message)

    def _pass_on_loss(self, device: Pointer, reason: int, message: Pointer, *_: Pointer) -> None:
        self._idle = {key: idle for key, idle in self._idle.items() if idle.handle != device[0]}
        if loan := self._loan_of(device[0]):
            self._tell(loan, loan.on_loss, device, reason, message)

    def _tell(self, loan: _Loan, listener: tuple[Pointer, Pointer, Pointer], *what: object) -> None:
        loan.may_be_kept = False
        callback, *userdata = listener
        if callback:
            callback(*what, *userdata)


def _described(descriptor: Pointer) -> DeviceRequest:
    features = (descriptor.requiredFeatures[place] for place in range(descriptor.requiredFeatureCount))
    limits = descriptor.requiredLimits
    switches: list[tuple[str, bool]] = []
    if toggles := chained(descriptor, "DawnTogglesDescriptor"):
        switches += _named(toggles.enabledToggles, toggles.enabledToggleCount, True)
        switches += _named(toggles.disabledToggles, toggles.disabledToggleCount, False)
    return DeviceRequest(
        tuple(str(ffi.string(ffi.cast("WGPUFeatureName", code))).rpartition("_")[2] for code in features),
        tuple((name, getattr(limits, name)) for name in _LIMITS) if limits else (),
        tuple(switches),
    )


def _named(names: Pointer, count: int, is_on: bool) -> list[tuple[str, bool]]:
    return [(bytes(ffi.string(names[place])).decode(), is_on) for place in range(count)]
