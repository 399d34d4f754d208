"""A device with its pipeline cache and buffer pool. A new context is a cold one."""

import contextlib
import functools
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextvars import ContextVar
from typing import NamedTuple, ParamSpec, TypeVar, cast

from gpuconform_ref import features
from gpuconform_ref.runtime.commands import Commands
from gpuconform_ref.runtime.device import Api, Device, MatrixConfig, matrix_configs_of, open_device
from gpuconform_ref.runtime.grid import Grid
from gpuconform_ref.runtime.parts import Parts
from gpuconform_ref.runtime.pipelines import Pipeline, PipelineCache
from gpuconform_ref.runtime.recording import Recording

_active: ContextVar["Context"] = ContextVar("context")
_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")


class Dispatch(NamedTuple):
    pipeline: Pipeline
    grid: Grid


class Context:
    def __init__(
        self,
        *,
        enable_features: features.Names = None,
        disable_features: features.Names = None,
        limits: Mapping[str, int] | None = None,
        api: Api = "wgpu",
        device: Device | None = None,
        parts: Parts | None = None,
    ) -> None:
        """`limits` lowers device limits, by wgpu's names. They hold for the caller's `device` too."""
        self.request = features.parse_request(enable_features, disable_features)
        self.device = device or open_device(api, self.request, limits or {})
        self.limits: dict[str, int] = {
            name: min(value, (limits or {}).get(name, value)) for name, value in self.device.limits.items()
        }
        self.dialect = "dawn" if type(self.device.adapter).__module__.startswith("wgpudawn") else "wgpu"
        self.is_software: bool = self.device.adapter.info["adapter_type"] == "CPU"
        self.features = features.resolve(self.request, self.device.features)
        """What is on; while a model runs, for that model."""
        self.parts = parts or Parts()
        self.pool = self.parts.make_pool(self.device)
        self.pipelines = PipelineCache(self.device, self.parts)
        self.commands = Commands(self.device, self.pool)
        self.trace: list[Dispatch] | None = None
        """Set this to a list to have each dispatch appended to it."""
        self.recording: Recording | None = None
        self._lock = threading.RLock()

    @functools.cached_property
    def matrix_configs(self) -> Sequence[MatrixConfig]:
        """Set this and `is_software` to get the kernels of another adapter."""
        return matrix_configs_of(self.device.adapter)

    @contextlib.contextmanager
    def activate(self, enabled: frozenset[str] | None = None) -> Iterator["Context"]:
        """Make this the context on which kernels launch, for one thread at a time."""
        with self._lock:
            before, token = self.features, _active.set(self)
            self.features = before if enabled is None else enabled
            try:
                yield self
            finally:
                self.features = before
                _active.reset(token)


def active() -> Context:
    return _active.get()


def recording() -> Recording | None:
    """The recording under way, for as long as it could still be replayed."""
    current = active().recording
    return current if current and current.is_valid else None


def enabled(feature: str) -> bool:
    return feature in active().features


def once(function: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
    """A recording keeps one call for each set of arguments, so that a decoder's layers share its launches."""

    @functools.wraps(function)
    def shared(*arguments: _Arguments.args, **named: _Arguments.kwargs) -> _Result:
        recorder, key = recording(), (function, arguments, *named.items())
        results = recorder.shared if recorder else {}
        if key not in results:
            results[key] = function(*arguments, **named)
        return cast(_Result, results[key])

    return shared
