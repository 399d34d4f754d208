"""The options of the browser targets, and what a page makes of them."""

from typing import Any

from gpuconform.core.configuration import Options
from gpuconform.targets.ort.options import FORCE_CPU, INT64, LAYOUT, OPTIMIZATION, OPTIMIZATION_LEVELS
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
NATIVE_CHOICES = {EXTERNAL_DEVICE: ("0", "1"), INT64: ("0", "1")}


def for_page(options: Options) -> dict[str, Any]:
    """The `setup` that `page/setup.js` takes."""
    disabled = feature_lists.wishes(None, options.get("disableFeatures"))
    level = options.get(OPTIMIZATION, "all")
    return {
        "hiddenFeatures": [hidden for name in disabled for hidden in FEATURES[name]],
        "limits": {name: int(options[name]) for name in LIMITS if name in options},
        "externalDevice": options.get(EXTERNAL_DEVICE) == "1",
        "provider": {key: options[key] for key in options.keys() & {LAYOUT}}
        | {key: options[key].split("\n") for key in options.keys() & {FORCE_CPU}},
        "session": {
            "graphOptimizationLevel": "disabled" if level == "none" else level,
            "extra": {f"ep.webgpuexecutionprovider.{key}": options[key] for key in options.keys() & {INT64}},
        },
    }
