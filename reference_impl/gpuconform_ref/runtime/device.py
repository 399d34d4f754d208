"""Opens a WebGPU device, on wgpu-native or on Dawn."""

import functools
import importlib
from collections.abc import Mapping, Sequence
from typing import Any

from gpuconform_ref import features
from gpuconform_webgpu.adapters import Adapter as Adapter
from gpuconform_webgpu.adapters import Api as Api
from gpuconform_webgpu.adapters import best_adapter, enumerate_adapters

Device = Any
MatrixConfig = Mapping[str, Any]
"""A shape of subgroup matrix, as wgpudawn describes it."""


def open_device(api: Api, request: Mapping[str, bool], limits: Mapping[str, int]) -> Device:
    """A device with only the enabled features, so that a kernel that uses another fails to compile."""
    adapter = best_adapter(api)
    if unknown := sorted(limits.keys() - adapter.limits.keys()):
        raise ValueError(f"unknown limit {unknown[0]!r}; choose from {', '.join(adapter.limits)}")
    wanted = frozenset(
        name
        for enabled in features.resolve(request, adapter.features)
        for name in features.FEATURES[enabled].device_features
        if name in adapter.features
    )
    lowered = frozenset((name, min(value, adapter.limits[name])) for name, value in limits.items())
    return _request_device(api, wanted, lowered)


def forget_devices() -> None:
    """The next context gets a new device."""
    _request_device.cache_clear()


@functools.cache
def _request_device(api: Api, wanted: frozenset[str], lowered: frozenset[tuple[str, int]]) -> Device:
    adapter = best_adapter(api)
    if api == "dawn":
        # A Dawn adapter is consumed by its first device.
        fresh = importlib.import_module("wgpudawn").gpu.enumerate_adapters_sync()
        adapter = fresh[enumerate_adapters(api).index(adapter)]
    return adapter.request_device_sync(
        required_features=sorted(wanted), required_limits=dict(adapter.limits) | dict(lowered)
    )


@functools.cache
def matrix_configs_of(adapter: Adapter) -> Sequence[MatrixConfig]:
    properties = importlib.import_module("wgpudawn.backends.dawn.extras").get_adapter_properties(adapter)
    return list(properties.get("subgroup_matrix_configs", ()))
