"""The options of the browser targets, and what a page makes of them."""

from typing import Any

from gpuconform.targets.base import Options
from gpuconform.targets.ort import OPTIMIZATION, OPTIMIZATION_LEVELS
from gpuconform_ref import features

GRID_LIMIT = "maxComputeWorkgroupsPerDimension"
LIMITS = (GRID_LIMIT, "maxStorageBufferBindingSize", "maxStorageBuffersPerShaderStage")
EXTERNAL_DEVICE = "externalDevice"
INT64 = "enableInt64"

CHOICES = {OPTIMIZATION: tuple(OPTIMIZATION_LEVELS), "preferredLayout": ("NCHW", "NHWC")}
NATIVE_CHOICES = {EXTERNAL_DEVICE: ("0", "1"), INT64: ("0", "1")}


def for_page(options: Options) -> dict[str, Any]:
    """The `setup` that `page/setup.js` takes."""
    disabled = features.parse_request(None, options.get("disableFeatures"))
    level = options.get(OPTIMIZATION, "all")
    return {
        "hiddenFeatures": [hidden for name in disabled for hidden in features.FEATURES[name].device_features],
        "limits": {name: int(options[name]) for name in LIMITS if name in options},
        "externalDevice": options.get(EXTERNAL_DEVICE) == "1",
        "provider": {key: options[key] for key in options.keys() & {"preferredLayout"}},
        "session": {
            "graphOptimizationLevel": "disabled" if level == "none" else level,
            "extra": {f"ep.webgpuexecutionprovider.{key}": options[key] for key in options.keys() & {INT64}},
        },
    }
