"""The reference as a target."""

import importlib.util

from gpuconform.errors import BadInput, one_of
from gpuconform.targets import native
from gpuconform.targets.base import Options, Target, Toggle, all_at_once, named_after
from gpuconform_cases.case import Case
from gpuconform_ref import driver, features

LIMITS = {
    "maxComputeWorkgroupsPerDimension": "max-compute-workgroups-per-dimension",
    "maxStorageBufferBindingSize": "max-storage-buffer-binding-size",
    "maxStorageBuffersPerShaderStage": "max-storage-buffers-per-shader-stage",
}
_OPTIONS = ("enableFeatures", "disableFeatures", "optimize", "fault", *LIMITS)
_SMALL_BINDING_BYTES = 4096

_FEATURE_REACH = {
    "f16": native.uses("float16"),
    "subgroups": native.MAY_USE_SUBGROUPS,
    "subgroupMatrix": native.MULTIPLIES_MATRICES,
    "packedDecode": native.ops_like("MatMulNBits"),
}


def _is_valid(case: Case) -> bool:
    return not case.must_reject


def _spans_a_few_small_bindings(case: Case) -> bool:
    return _SMALL_BINDING_BYTES // 4 < case.elements < 2 * _SMALL_BINDING_BYTES


class Reference(Target):
    kind = "reference"
    spellings = ("reference",)
    runtime = "gpuconform.targets.reference_runtime:ReferenceRuntime"
    wide_sums = True
    lists_kernels = True

    def prepare(self) -> tuple[object, ...]:
        driver.select()
        return ("wgpu",)

    def toggles(self) -> list[Toggle]:
        combinable = [
            *(
                Toggle(
                    f"no-{name}",
                    {"disableFeatures": name},
                    needs=frozenset({name}),
                    affects=_FEATURE_REACH.get(name, Toggle().affects),
                )
                for name in features.FEATURES
            ),
            Toggle("folded-grid", {"maxComputeWorkgroupsPerDimension": "2"}),
            Toggle("optimized", {"optimize": "1"}, affects=_is_valid),
        ]
        small_bindings = Toggle(
            "small-bindings",
            {"maxStorageBufferBindingSize": str(_SMALL_BINDING_BYTES)},
            affects=_spans_a_few_small_bindings,
        )
        return [
            *combinable,
            all_at_once(combinable).only(_is_valid),
            small_bindings,
            *native.SUBGROUP_TOGGLES,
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
        return named_after(options, needs=(name for name, wish in request.items() if wish))


class ReferenceOnDawn(Reference):
    kind = "reference-dawn"
    spellings = ("reference-dawn",)

    def prepare(self) -> tuple[object, ...]:
        if importlib.util.find_spec("wgpudawn") is None:
            raise BadInput("reference-dawn needs the `dawn` extra: pip install wgpudawn")
        driver.select()
        return ("dawn",)
