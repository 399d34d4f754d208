"""The options of the browser targets, and what a page makes of them."""

from typing import Any

from gpuconform.core.configuration import Options
from gpuconform.core.poses import Pose
from gpuconform.targets.ort.options import FORCE_CPU, INT64, LAYOUT, OPTIMIZATION, OPTIMIZATION_LEVELS
from gpuconform.targets.ort.precision import F32_ACCUMULATION
from gpuconform_webgpu import feature_lists

GRID_LIMIT = "maxComputeWorkgroupsPerDimension"
LIMITS = (GRID_LIMIT, "maxStorageBufferBindingSize", "maxStorageBuffersPerShaderStage")
EXTERNAL_DEVICE = "externalDevice"
FEATURES = {
    "subgroupMatrix": ("chromium-experimental-subgroup-matrix",),
    "subgroups": ("subgroups", "subgroup"),
    "f16": ("shader-f16",),
}
"""The features of a device that a page can hide, by the names that `--disable-features` takes."""

CHOICES = {OPTIMIZATION: tuple(OPTIMIZATION_LEVELS), LAYOUT: ("NCHW", "NHWC")}
SWITCHES = (INT64, F32_ACCUMULATION)
"""Options of the native provider that only some releases have."""
NATIVE_CHOICES = dict.fromkeys((EXTERNAL_DEVICE, *SWITCHES), ("0", "1"))
PROVIDER_PREFIX = "ep.webgpuexecutionprovider."


def for_page(options: Options, pose: Pose | None = None) -> dict[str, Any]:
    """The `setup` that `page/setup.js` takes."""
    disabled = feature_lists.wishes(None, options.get("disableFeatures"))
    if pose:
        # A page can hide what its adapter has, but cannot give it another GPU's subgroups or matrices.
        disabled |= {"subgroupMatrix": False} | ({} if pose.subgroup_sizes else {"subgroups": False})
    limits = {name: int(options[name]) for name in LIMITS if name in options}
    return {
        "adapterInfo": {"vendor": pose.vendor, "architecture": pose.architecture} if pose else {},
        "hiddenFeatures": [hidden for name in disabled for hidden in FEATURES[name]],
        "limits": pose.limits | limits if pose else limits,
        "externalDevice": options.get(EXTERNAL_DEVICE) == "1",
        "session": session_options(options),
    }


def session_options(options: Options) -> dict[str, Any]:
    """What an application passes to `InferenceSession.create`, without the options that only our page has."""
    provider: dict[str, Any] = {"name": "webgpu"}
    session: dict[str, Any] = {"executionProviders": [provider]}
    if level := options.get(OPTIMIZATION):
        session["graphOptimizationLevel"] = "disabled" if level == "none" else level
    if LAYOUT in options:
        provider[LAYOUT] = options[LAYOUT]
    if FORCE_CPU in options:
        provider[FORCE_CPU] = options[FORCE_CPU].split("\n")
    if F32_ACCUMULATION in options:
        provider[F32_ACCUMULATION] = options[F32_ACCUMULATION] == "1"
    # No release reads this one from the provider's object, and `extra` works by itself only from 1.31.1 on.
    if INT64 in options:
        session["extra"] = {PROVIDER_PREFIX + INT64: options[INT64]}
    return session
