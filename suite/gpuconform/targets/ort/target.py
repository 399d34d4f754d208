"""The targets `ort`, `ort@VERSION` and `ort@PATH`."""

import functools
from collections.abc import Iterable, Mapping, Sequence
from typing import ClassVar

from gpuconform.core.configuration import Options, Precision, Toggle
from gpuconform.core.errors import one_of
from gpuconform.core.evidence import Evidence
from gpuconform.core.lowered_limits import FOLDED, SEGMENTED
from gpuconform.core.settings import FEATURE_LISTS
from gpuconform.core.status import Mode
from gpuconform.targets import toggles
from gpuconform.targets.mutant import Mutant
from gpuconform.targets.ort import build, mutants, shader_text, workarounds
from gpuconform.targets.ort.options import INT64, LAYOUT, OPTIMIZATION, OPTIMIZATION_LEVELS
from gpuconform.targets.ort.precision import CACHE_BITS, F32_ACCUMULATION, ROTARY_OFFSET, declared
from gpuconform.targets.ort.repro import issue_form, jsonc, op_tester, script
from gpuconform.targets.ort.rewrites import OPTIMIZER
from gpuconform.targets.tap import locating
from gpuconform.targets.target import ShaderText, Target
from gpuconform.targets.workarounds import FailingModel
from gpuconform_cases.case import Case
from gpuconform_webgpu import driver

_UNUSABLE = {
    # The provider does not say which adapter it took, so these would have a run recorded under another.
    "adapterIndex",
    "powerPreference",
    # These would keep the cache warm, or need a device or buffers bound by the caller.
    "preserveDevice",
    "enableGraphCapture",
    "webgpuInstance",
    "webgpuDevice",
    "dawnProcTable",
    "deviceId",
}


def _option(name: str, key: str, value: str) -> Toggle:
    return Toggle(name, {key: value}, needs=frozenset({key}))


def _reuses_buffers(case: Case) -> bool:
    """A run frees a buffer and takes another only if it has several nodes or kernels."""
    return case.is_base and (len(case.under_test) > 1 or toggles.HAS_SEVERAL_KERNELS(case))


def _buffer_caches(mode: str) -> Toggle:
    options = {f"{kind}BufferCacheMode": mode for kind in ("storage", "uniform", "default")}
    return Toggle(f"{mode}-buffer-cache", options, needs=frozenset(options), affects=_reuses_buffers)


_COMBINABLE = [
    _option(toggles.NO_OPTIMIZATION, OPTIMIZATION, "none"),
    _option("nchw", LAYOUT, "NCHW").only(toggles.HAS_A_LAYOUT),
    _option("int64", INT64, "1").only(toggles.uses("int64")),
    _option("f32-accumulation", F32_ACCUMULATION, "1").only(toggles.MULTIPLIES_MATRICES),
    _option("few-bindings", "maxStorageBuffersPerShaderStage", "8").only(
        toggles.ops_like("Concat|Split|Max$|Min$|Attention|LSTM|GRU|MoE|Einsum|DeltaNet")
    ),
    _option("no-buffer-cache", "storageBufferCacheMode", "disabled").only(toggles.is_base),
]
_APART = [
    *(_buffer_caches(mode) for mode in ("lazyRelease", "simple", "bucket")),
    _option("robustness", "enableRobustness", "1").only(toggles.is_base),
    _option("no-subgroupMatrix", "disableFeatures", "subgroupMatrix").only(toggles.MULTIPLIES_MATRICES),
    # The cache is then in a form of the provider's own, and only these cases lose nothing in it.
    _option("int8-cache", CACHE_BITS, "8").only(
        lambda case: case.family == "GroupQueryAttention/inner_cache"
    ),
    _option("int4-cache", CACHE_BITS, "4").only(
        lambda case: case.family == "GroupQueryAttention/inner_codebook_cache"
    ),
    # The rotary caches of these cases have as many rows to spare. Positions that are given need no offset.
    _option("rotary-offset", ROTARY_OFFSET, "4").only(
        lambda case: case.family == "GroupQueryAttention/rotary" and "int64" not in case.dtypes
    ),
    *toggles.SUBGROUP_TOGGLES,
    toggles.IN_THE_SIMULATOR,
    # MoE and QMoE take 2,048 tokens at a time, so no GPU folds their grids.
    toggles.lowering(FOLDED).only(lambda case: "MoE" not in case.op),
    toggles.lowering(SEGMENTED),
    *toggles.posed(),
]


class Ort(Target):
    kind = "ort"
    spellings: ClassVar[tuple[str, ...]] = ("ort", "ort@VERSION", "ort@PATH")
    runtime = "gpuconform.targets.ort.runtime:OrtRuntime"
    modes = tuple(Mode)
    usual_mutants = 100
    explaining_options = {"validationMode": "full"}  # noqa: RUF012
    source_hint = "`onnxruntime/core/providers/webgpu` and `onnxruntime/contrib_ops/webgpu`"
    optimizer = OPTIMIZER

    @functools.cached_property
    def build(self) -> build.Build:
        return build.find(self.release)

    def prepare(self) -> tuple[object, ...]:
        found = self.build
        driver.select()
        return (found,)

    def mutants(self, seed: int) -> Sequence[Mutant]:
        return mutants.drawn(self.build.library, seed)

    def shader_text(self) -> Sequence[ShaderText]:
        return shader_text.in_library(self.build.library)

    def fingerprint(self) -> str:
        return self.build.digest

    def machine_code(self) -> str:
        return locating.hash_of_machine_code(self.build.library)

    def toggles(self) -> list[Toggle]:
        offered = (toggle for toggle in _COMBINABLE if toggle.needs <= self.build.options)
        return [*_COMBINABLE, Toggle.combining(offered), *_APART]

    def configured(self, options: Options) -> Toggle:
        usable = sorted(self.build.options.union(FEATURE_LISTS) - _UNUSABLE)
        options = {one_of(f"option of {self.name}", key, usable): value for key, value in options.items()}
        if OPTIMIZATION in options:
            options[OPTIMIZATION] = one_of("optimisation level", options[OPTIMIZATION], OPTIMIZATION_LEVELS)
        return Toggle.of_options(options, needs=options)

    def precision(self, options: Options) -> Precision:
        return declared(options)

    def workarounds(self, model: FailingModel) -> Iterable[Options]:
        return workarounds.cheapest_first(model)

    def reproduction(self, evidence: Evidence, title: str) -> Mapping[str, bytes]:
        own = script.files(evidence, self.explaining_options, is_release=self._is_release)
        return own if evidence.seeded else own | op_tester.files(evidence) | jsonc.files(evidence)

    def issue_form(self, evidence: Evidence) -> Mapping[str, str]:
        return issue_form.general(evidence, is_release=self._is_release)

    @property
    def _is_release(self) -> bool:
        return not self.release or build.is_version(self.release)

    @classmethod
    def releases(cls) -> list[str]:
        return build.releases()
