"""The targets `web@` and `jsep@`, each with a version or a path."""

import functools
import math
import os
from collections.abc import Iterable, Mapping
from typing import ClassVar

import onnx

from gpuconform.core.configuration import Options, Precision, Toggle
from gpuconform.core.errors import BadInput, one_of
from gpuconform.core.evidence import Evidence
from gpuconform.core.settings import FEATURE_LISTS
from gpuconform.core.status import Mode
from gpuconform.targets import toggles
from gpuconform.targets.browser import chromium, relay, release, reproduction, tabs
from gpuconform.targets.browser.options import (
    CHOICES,
    EXTERNAL_DEVICE,
    FEATURES,
    GRID_LIMIT,
    LIMITS,
    NATIVE_CHOICES,
    SWITCHES,
)
from gpuconform.targets.ort import workarounds
from gpuconform.targets.ort.options import FORCE_CPU, INT64, LAYOUT, OPTIMIZATION
from gpuconform.targets.ort.precision import declared
from gpuconform.targets.ort.repro import issue_form, jsonc, op_tester
from gpuconform.targets.target import Target
from gpuconform.targets.workarounds import FailingModel
from gpuconform_cases.case import Case
from gpuconform_webgpu import feature_lists

_WORKGROUPS_PER_DIMENSION = 65_535
# A grid folds from 9 workgroups on, and holds 512.
_FOLDED_GRID = Toggle("folded-grid", {GRID_LIMIT: "8"}, affects=lambda case: 64 < case.elements <= 1 << 14)
_COMBINABLE = [
    Toggle(toggles.NO_OPTIMIZATION, {OPTIMIZATION: "none"}),
    Toggle("nchw", {LAYOUT: "NCHW"}, affects=toggles.HAS_A_LAYOUT),
]


class Jsep(Target):
    kind = "jsep"
    spellings = ("jsep@VERSION", "jsep@PATH")
    runtime = "gpuconform.targets.browser.runtime:BrowserRuntime"
    modes = tuple(Mode)
    # Each tensor is copied several times on its way to a runtime whose whole memory is 4 GB.
    takes_real_sizes = False
    provider: ClassVar[release.Provider] = release.JSEP
    choices: ClassVar[dict[str, tuple[str, ...]]] = CHOICES
    texts: ClassVar[tuple[str, ...]] = ()
    """Options that take any value."""

    @classmethod
    def diagnosis(cls) -> list[str]:
        program, _ = chromium.find(), release.npm()
        return [f"ready, with {program}"]

    def prepare(self) -> tuple[object, ...]:
        if place := os.environ.get(relay.SETTING):
            return tabs.Attached(place), self.build
        program, build = chromium.find(), self.build
        # This may install the software driver, which takes longer than a worker is given to start.
        chromium.driver_settings(program)
        return tabs.Launched(program), build

    @functools.cached_property
    def build(self) -> release.Release:
        return release.find(self.release, self.provider)

    def is_heavy(self, case: Case) -> bool:
        """A software adapter can take half a minute over 65,535 workgroups that have barriers."""
        return case.elements > _WORKGROUPS_PER_DIMENSION or (
            case.elements > 4096 and _output_elements(case) > _WORKGROUPS_PER_DIMENSION
        )

    def toggles(self) -> list[Toggle]:
        return [*_COMBINABLE, _FOLDED_GRID, *toggles.posed(simulates=False)]

    def configured(self, options: Options) -> Toggle:
        usable = [*FEATURE_LISTS, *LIMITS, *self.choices, *self.texts]
        options = {one_of(f"option of {self.name}", key, usable): value for key, value in options.items()}
        for key, value in options.items():
            if key in self.choices:
                options[key] = one_of(f"value of {key}", value, self.choices[key])
            elif key in LIMITS and not (value.isdecimal() and 0 < int(value) < 1 << 32):
                raise BadInput(f"{key}={value} is not a usable limit")
        wishes = feature_lists.wishes(options.get("enableFeatures"), options.get("disableFeatures"), FEATURES)
        needs = [name for name, is_wanted in wishes.items() if is_wanted]
        return Toggle.of_options(options, needs=[*needs, *options.keys() & {*SWITCHES}])

    def workarounds(self, model: FailingModel) -> Iterable[Options]:
        return workarounds.cheapest_first(model)

    def alternatives(self, version: str) -> list[str]:
        """The native provider is what replaces JSEP."""
        native = [] if self.provider is release.NATIVE else Web.releases()[-1:]
        return [*(f"{Web.kind}@{newest}" for newest in native), *super().alternatives(version)]

    def reproduction(self, evidence: Evidence, title: str) -> Mapping[str, bytes]:
        if evidence.seeded:
            return {}
        page = reproduction.files(evidence, title, self._version_in(evidence), self.provider)
        needs_a_page = evidence.program.options.keys() - {OPTIMIZATION, LAYOUT, INT64}
        native = op_tester.files(evidence) if self.provider is release.NATIVE and not needs_a_page else {}
        return page | jsonc.files(evidence) | native

    def issue_form(self, evidence: Evidence) -> Mapping[str, str]:
        return issue_form.web(self._version_in(evidence), is_release=release.is_version(self.release))

    def _version_in(self, evidence: Evidence) -> str:
        return evidence.versions.get(release.PACKAGE, self.release)

    @classmethod
    def releases(cls) -> list[str]:
        # An attached page serves one release.
        return [] if relay.SETTING in os.environ else release.releases(cls.provider)


class Web(Jsep):
    kind = "web"
    spellings = ("web@VERSION", "web@PATH")
    provider = release.NATIVE
    choices = CHOICES | NATIVE_CHOICES
    texts = (FORCE_CPU,)

    def precision(self, options: Options) -> Precision:
        return declared(options)

    def toggles(self) -> list[Toggle]:
        no_subgroups = Toggle(
            "no-subgroups",
            {"disableFeatures": "subgroups"},
            {},
            frozenset({"subgroups"}),
            toggles.MAY_USE_SUBGROUPS,
        )
        return [
            *super().toggles(),
            no_subgroups,
            Toggle("int64", {INT64: "1"}, {}, frozenset({INT64}), toggles.uses("int64")),
            Toggle("external-device", {EXTERNAL_DEVICE: "1"}, affects=toggles.is_base),
        ]


@functools.cache
def _output_elements(case: Case) -> int:
    outputs = onnx.shape_inference.infer_shapes(case.model()).graph.output
    return sum(math.prod(dim.dim_value for dim in value.type.tensor_type.shape.dim) for value in outputs)
