"""The reference as a target."""

import importlib.util
from collections.abc import Sequence
from pathlib import Path

from gpuconform.core.configuration import Options, Precision, Toggle, every_case
from gpuconform.core.errors import BadInput, one_of
from gpuconform.core.settings import FEATURE_LISTS
from gpuconform.core.status import Mode
from gpuconform.targets import toggles
from gpuconform.targets.mutant import Mutant
from gpuconform.targets.target import Target
from gpuconform_cases.case import Case
from gpuconform_ref import features
from gpuconform_webgpu import driver
from gpuconform_webgpu.adapters import best_adapter

LIMITS = {
    "maxComputeWorkgroupsPerDimension": "max-compute-workgroups-per-dimension",
    "maxStorageBufferBindingSize": "max-storage-buffer-binding-size",
    "maxStorageBuffersPerShaderStage": "max-storage-buffers-per-shader-stage",
}
_OPTIONS = (*FEATURE_LISTS, "optimize", "fault", *LIMITS)
_SMALL_BINDING_BYTES = 4096

_FEATURE_REACH = {
    "f16": toggles.uses("float16"),
    "subgroups": toggles.MAY_USE_SUBGROUPS,
    "subgroupMatrix": toggles.MULTIPLIES_MATRICES,
    "packedDecode": toggles.ops_like("MatMulNBits"),
}
_VARIES_BY_GPU = toggles.ops_like("Reduce|Norm|Softmax|MatMul|Gemm|Conv|Attention|Einsum")


def limits_in(options: Options) -> dict[str, int]:
    return {limit: int(options[key]) for key, limit in LIMITS.items() if key in options}


def _is_valid(case: Case) -> bool:
    return not case.must_reject


def _spans_a_few_small_bindings(case: Case) -> bool:
    return _SMALL_BINDING_BYTES // 4 < case.elements < 2 * _SMALL_BINDING_BYTES


class Reference(Target):
    kind = "reference"
    spellings = ("reference",)
    runtime = "gpuconform.targets.reference.runtime:ReferenceRuntime"
    modes = tuple(Mode)

    @classmethod
    def diagnosis(cls) -> list[str]:
        lines = super().diagnosis()
        for name, feature in features.FEATURES.items():
            problem = feature.why_unavailable(best_adapter().features)
            state = f"unavailable, as {problem}" if problem else "available"
            lines.append(f"{name} ({feature.scope} scope; {feature.summary}): {state}")
        return lines

    @classmethod
    def expectations(cls) -> list[Path]:
        return [Path(__file__).with_name("known.toml")]

    def precision(self, options: Options) -> Precision:
        return Precision(f32_sums=("*",), sines_beyond_pi=True)

    def prepare(self) -> tuple[object, ...]:
        driver.select()
        return ("wgpu",)

    def mutants(self, seed: int) -> Sequence[Mutant]:
        from gpuconform.targets.reference import mutants

        return mutants.of(self.name, "dawn" if isinstance(self, ReferenceOnDawn) else "wgpu")

    def toggles(self) -> list[Toggle]:
        combinable = [
            *(
                Toggle(
                    f"no-{name}",
                    {"disableFeatures": name},
                    needs=frozenset({name}),
                    affects=_FEATURE_REACH.get(name, every_case),
                )
                for name in features.FEATURES
            ),
            # A sample would miss the few cases that give one of an op's small kernels three workgroups.
            Toggle("folded-grid", {"maxComputeWorkgroupsPerDimension": "2"}, is_sampled=False),
            Toggle("optimized", {"optimize": "1"}, affects=_is_valid),
        ]
        small_bindings = Toggle(
            "small-bindings",
            {"maxStorageBufferBindingSize": str(_SMALL_BINDING_BYTES)},
            affects=_spans_a_few_small_bindings,
        )
        return [
            *combinable,
            Toggle.combining(combinable).only(_is_valid),
            small_bindings,
            *toggles.SUBGROUP_TOGGLES,
            toggles.IN_THE_SIMULATOR,
            *toggles.posed(_VARIES_BY_GPU),
        ]

    def configured(self, options: Options) -> Toggle:
        options = {one_of(f"option of {self.kind}", key, _OPTIONS): value for key, value in options.items()}
        for key in options.keys() & LIMITS:
            if not options[key].isdecimal() or int(options[key]) < (256 if "Size" in key else 1):
                raise BadInput(f"{key}={options[key]} is not a usable limit")
        one_of("value of optimize", options.get("optimize", "0"), ("0", "1"))
        if "fault" in options:
            from gpuconform_ref.faults import all_faults

            options["fault"] = one_of("fault", options["fault"], all_faults())
        request = features.parse_request(options.get("enableFeatures"), options.get("disableFeatures"))
        return Toggle.of_options(options, needs=(name for name, wish in request.items() if wish))


class ReferenceOnDawn(Reference):
    kind = "reference-dawn"
    spellings = ("reference-dawn",)

    @classmethod
    def diagnosis(cls) -> list[str]:
        return super().diagnosis()[:1]

    def prepare(self) -> tuple[object, ...]:
        if importlib.util.find_spec("wgpudawn") is None:
            raise BadInput("reference-dawn needs the `dawn` extra: pip install wgpudawn")
        driver.select()
        return ("dawn",)
