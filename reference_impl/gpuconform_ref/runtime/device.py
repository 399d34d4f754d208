"""Opens a WebGPU device, on wgpu-native or on Dawn."""

import functools
import importlib
import re
import sys
import warnings
from collections.abc import Mapping
from typing import Any, Literal

from gpuconform_ref import driver, features
from gpuconform_ref.errors import NoAdapter

Api = Literal["wgpu", "dawn"]
# The two packages share their API but not their classes, and neither ships types.
Adapter = Any
Device = Any

# Named so that a machine without Vulkan does not get OpenGL in its place.
_BACKENDS = {"darwin": ["Metal"], "win32": ["DX12"]}.get(sys.platform, ["Vulkan"])
# Without the second, Dawn hides f16 on NVIDIA, and with it every subgroup matrix of floats.
_DAWN_TOGGLES = ["allow_unsafe_apis", "vulkan_enable_f16_on_nvidia"]
_PREFERENCE = ("DiscreteGPU", "IntegratedGPU", "Unknown", "CPU")


@functools.cache
def enumerate_adapters(api: Api) -> list[Adapter]:
    if api == "dawn":
        package = importlib.import_module("wgpudawn")
        extras = importlib.import_module("wgpudawn.backends.dawn.extras")
        extras.set_instance_extras(backends=_BACKENDS, enable_toggles=_DAWN_TOGGLES)
    else:
        package = importlib.import_module("wgpu")
        extras = importlib.import_module("wgpu.backends.wgpu_native.extras")
        extras.set_instance_extras(backends=_BACKENDS)
    return list(package.gpu.enumerate_adapters_sync())


@functools.cache
def best_adapter(api: Api = "wgpu") -> Adapter:
    chosen = driver.select()
    adapters = enumerate_adapters(api)
    if not adapters:
        raise NoAdapter(f"no {_BACKENDS[0]} adapter ({chosen.reason}); see `gpuconform doctor`")
    rank = {kind: place for place, kind in enumerate(_PREFERENCE)}
    adapter = min(adapters, key=lambda found: rank.get(found.info["adapter_type"], rank["Unknown"]))
    if defect := known_defect(adapter.info):
        warnings.warn(defect, stacklevel=2)
    return adapter


def known_defect(info: Mapping[str, Any]) -> str | None:
    mesa = re.search(r"Mesa (\d+)", info["description"])
    if "llvmpipe" in info["device"] and mesa and int(mesa[1]) < driver.LAVAPIPE_MAJOR:
        return (
            f"lavapipe {mesa[1]} may cut long loops short and give wrong results; "
            f"unset VK_DRIVER_FILES to use lavapipe {driver.LAVAPIPE_MAJOR}"
        )
    return None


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
