"""Finds the adapters of wgpu-native or of Dawn."""

import functools
import importlib.util
import os
import re
import sys
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

from gpuconform_webgpu import driver
from gpuconform_webgpu.errors import NoAdapter

Api = Literal["wgpu", "dawn"]
# The two packages share their API but not their classes, and neither ships types.
Adapter = Any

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
        extras.set_instance_extras(backends=_BACKENDS, **_shader_compiler())
    return list(package.gpu.enumerate_adapters_sync())


def _shader_compiler() -> dict[str, object]:
    """On Direct3D wgpu's default, FXC, has no f16 or subgroups. The provider's wheel brings DXC."""
    plugin = importlib.util.find_spec("onnxruntime_ep_webgpu")
    beside_plugin = (plugin and plugin.submodule_search_locations) or []
    places = (Path(folder, "dxcompiler.dll") for folder in (*beside_plugin, *os.get_exec_path()))
    dxc = next(filter(Path.is_file, places), None) if sys.platform == "win32" else None
    # wgpu 0.33 takes this less 6 as the minor version. So 11 means 6.5; its default means 6.0, without f16.
    return {"dx12_compiler": "dxc", "dxc_path": str(dxc), "dxc_max_shader_model": 11} if dxc else {}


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
