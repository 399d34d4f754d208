"""Named features: switches for kernel variants, separate from WebGPU's own device features."""

import warnings
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Literal

from gpuconform_webgpu import feature_lists

Names = feature_lists.Names


@dataclass(frozen=True)
class Feature:
    name: str
    scope: Literal["context", "model"]
    summary: str
    device_features: tuple[str, ...] = ()
    """The device needs one of these. wgpu and Dawn spell some of them differently."""
    directive: str | None = None
    """What a shader has to `enable` to use it."""
    has_kernel: bool = True

    def why_unavailable(self, offered: Collection[str]) -> str | None:
        if not self.has_kernel:
            return "no kernel uses it"
        if self.device_features and not any(name in offered for name in self.device_features):
            return f"the device lacks {self.device_features[0]}"
        return None


FEATURES = {
    feature.name: feature
    for feature in (
        Feature(
            "subgroupMatrix",
            "context",
            "MatMul on subgroup matrices",
            ("chromium-experimental-subgroup-matrix",),
            directive="chromium_experimental_subgroup_matrix",
        ),
        Feature(
            "subgroups",
            "context",
            "reductions across a subgroup",
            ("subgroups", "subgroup"),
            directive="subgroups",
        ),
        Feature("f16", "context", "native half-precision loads and stores", ("shader-f16",), directive="f16"),
        Feature("vec4", "model", "kernels that handle four elements at a time"),
        Feature("packedDecode", "model", "quantised weights decoded through the bits of a float"),
    )
}


def parse_request(enable: Names = None, disable: Names = None) -> dict[str, bool]:
    return feature_lists.wishes(enable, disable, FEATURES)


def resolve(request: Mapping[str, bool], offered: Collection[str]) -> frozenset[str]:
    """The features that are on: all that the device allows, less those disabled."""
    return frozenset(
        name
        for name, feature in FEATURES.items()
        if request.get(name, True) and not feature.why_unavailable(offered)
    )


def for_model(request: Mapping[str, bool], context_request: Mapping[str, bool]) -> dict[str, bool]:
    """Join a model's request with its context's, which came first and wins within its scope."""
    joined = dict(context_request)
    for name, wish in request.items():
        if FEATURES[name].scope == "model":
            joined[name] = wish
        elif wish != context_request.get(name, True):
            state = "disabled" if wish else "enabled"
            warnings.warn(f"feature {name!r} stays {state}: the context's first request wins", stacklevel=3)
    return joined
