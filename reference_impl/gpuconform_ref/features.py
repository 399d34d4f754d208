"""Named features: switches for kernel variants, separate from WebGPU's own device features."""

import warnings
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Literal

Names = str | Collection[str] | None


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
        Feature("packedDecode", "model", "8-bit weights decoded in pairs through their half-precision bits"),
    )
}


class FeatureError(ValueError):
    """A list of feature names that cannot be honoured as written."""


def parse_request(enable: Names = None, disable: Names = None) -> dict[str, bool]:
    """Turn `enableFeatures` and `disableFeatures` into the wish for each feature that they name."""
    enabled, disabled = _parse_names(enable), _parse_names(disable)
    if both := [name for name in enabled if name in disabled]:
        raise FeatureError(f"feature {both[0]!r} is both enabled and disabled")
    return dict.fromkeys(enabled, True) | dict.fromkeys(disabled, False)


def _parse_names(names: Names) -> list[str]:
    if isinstance(names, str):
        names = names.split(",") if names.strip() else []
    parsed = [name.strip() for name in names or ()]
    for name in parsed:
        if name not in FEATURES:
            problem = f"unknown feature {name!r}" if name else "empty feature name"
            raise FeatureError(f"{problem}; choose from {', '.join(FEATURES)}")
        if parsed.count(name) > 1:
            raise FeatureError(f"feature {name!r} is named twice")
    return parsed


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
