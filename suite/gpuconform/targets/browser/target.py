"""The targets `web@VERSION` and `jsep@VERSION`."""

import functools
import math
from typing import ClassVar

import onnx

from gpuconform.errors import BadInput, one_of
from gpuconform.targets import native
from gpuconform.targets.base import Options, Target, Toggle, named_after
from gpuconform.targets.browser import chromium, release
from gpuconform.targets.browser.options import (
    CHOICES,
    EXTERNAL_DEVICE,
    GRID_LIMIT,
    INT64,
    LIMITS,
    NATIVE_CHOICES,
)
from gpuconform.targets.ort import OPTIMIZATION
from gpuconform_cases.case import Case
from gpuconform_ref import features

_WORKGROUPS_PER_DIMENSION = 65_535
# A grid folds from 9 workgroups on, and holds 512.
_FOLDED_GRID = Toggle("folded-grid", {GRID_LIMIT: "8"}, affects=lambda case: 64 < case.elements <= 1 << 14)
_COMBINABLE = [
    Toggle("no-optimization", {OPTIMIZATION: "none"}),
    Toggle("nchw", {"preferredLayout": "NCHW"}, affects=native.ops_like("Conv|Pool|Norm|Space|Resize|Grid")),
]


class Jsep(Target):
    kind = "jsep"
    spellings = ("jsep@VERSION",)
    runtime = "gpuconform.targets.browser.runtime:BrowserRuntime"
    provider: ClassVar[release.Provider] = release.JSEP
    choices: ClassVar[dict[str, tuple[str, ...]]] = CHOICES

    @classmethod
    def readiness(cls) -> str:
        program, _ = chromium.find(), release.npm()
        return f"ready, with {program}"

    def prepare(self) -> tuple[object, ...]:
        return chromium.find(), self.release

    @functools.cached_property
    def release(self) -> release.Release:
        return release.find(self.name.partition("@")[2], self.provider)

    def is_heavy(self, case: Case) -> bool:
        """SwiftShader takes half a minute over a full dimension of workgroups that have barriers."""
        return case.elements > _WORKGROUPS_PER_DIMENSION or (
            case.elements > 4096 and _output_elements(case) > _WORKGROUPS_PER_DIMENSION
        )

    def toggles(self) -> list[Toggle]:
        return [*_COMBINABLE, _FOLDED_GRID]

    def configured(self, options: Options) -> Toggle:
        usable = ["enableFeatures", "disableFeatures", *LIMITS, *self.choices]
        options = {one_of(f"option of {self.name}", key, usable): value for key, value in options.items()}
        for key, value in options.items():
            if key in self.choices:
                options[key] = one_of(f"value of {key}", value, self.choices[key])
            elif key in LIMITS and not (value.isdecimal() and 0 < int(value) < 1 << 32):
                raise BadInput(f"{key}={value} is not a usable limit")
        wishes = features.parse_request(options.get("enableFeatures"), options.get("disableFeatures"))
        # A page can only hide what the device has: the other features are switches of the reference.
        needs = [name for name, wish in wishes.items() if wish or not features.FEATURES[name].device_features]
        return named_after(options, needs=[*needs, *options.keys() & {INT64}])


class Web(Jsep):
    kind = "web"
    spellings = ("web@VERSION",)
    provider = release.NATIVE
    choices = CHOICES | NATIVE_CHOICES

    def toggles(self) -> list[Toggle]:
        no_subgroups = Toggle(
            "no-subgroups",
            {"disableFeatures": "subgroups"},
            {},
            frozenset({"subgroups"}),
            native.MAY_USE_SUBGROUPS,
        )
        return [
            *super().toggles(),
            no_subgroups,
            Toggle("int64", {INT64: "1"}, {}, frozenset({INT64}), native.uses("int64")),
            Toggle("external-device", {EXTERNAL_DEVICE: "1"}, affects=lambda case: case.is_base),
        ]


@functools.cache
def _output_elements(case: Case) -> int:
    outputs = onnx.shape_inference.infer_shapes(case.model()).graph.output
    return sum(math.prod(dim.dim_value for dim in value.type.tensor_type.shape.dim) for value in outputs)
