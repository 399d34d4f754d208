"""The reference's mutants: one for each fault that it can be given."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase

from gpuconform.targets.mutant import CannotRun, Mutant, Planted
from gpuconform.targets.reference.survey import Survey
from gpuconform_cases import catalogue
from gpuconform_ref.faults import all_faults
from gpuconform_ref.faults.attributes import IgnoredAttribute
from gpuconform_ref.faults.base import Fault, Kind
from gpuconform_webgpu.adapters import Api

# Each reason lists the patterns of the names that it covers.
EQUIVALENT = {
    "the value never changes within a context": [
        "key-ShaderSpec.dialect",
        "key-ShaderSpec.segment_bytes",
        "key-AttendInParts.sharers",
        "frozen-Scan.chunk",
    ],
    "a workgroup of any size covers the same indices": ["key-ShaderSpec.workgroup_size"],
    "the rest of the key implies it": [
        "key-Map.scalars",
        "key-Operand.native_f16",
        "key-Operand.writable",
        "key-PackedMatMul.packed_decode",
        "key-Pool.how",
        "key-Recurrence.keeps_updates",
        "key-ShaderSpec.cooperative",
        "key-Team.subgroups",
    ],
    "the reference accepts only the default": [
        "attribute-*.stash_type",
        "attribute-com.microsoft.Attention.do_rotary",
        "attribute-MatMulNBits.weight_prepacked",
    ],
    "it only repeats the weights' shape": ["attribute-*Conv.kernel_shape"],
    "the op shares its function with one of another domain, whose attribute this is": [
        "attribute-CausalConvWithState.channels_last",
        "attribute-LinearAttention.state_window",
        "attribute-com.microsoft.DequantizeLinear.output_dtype",
    ],
}
_TOGGLES = {Kind.RAW_ID: "folded-grid", Kind.FEATURE: "no-vec4"}


@dataclass(frozen=True)
class InjectedFault(Mutant):
    target: str
    fault: Fault
    survey: Survey

    @contextlib.contextmanager
    def planted(self) -> Iterator[Planted]:
        ops = [self.fault.op] if isinstance(self.fault, IgnoredAttribute) else self.survey.ops_for(self.fault)
        if not ops or ops[0] not in catalogue.ops():
            raise CannotRun("no op's cases are seen to reach it on this adapter")
        yield Planted(
            self.target,
            tuple(ops[:1] if self.why_equivalent else ops),
            {"fault": self.name},
            _TOGGLES.get(self.fault.kind, ""),
        )

    @property
    def why_equivalent(self) -> str:
        return next((why for why, names in EQUIVALENT.items() if any(map(self._is_named, names))), "")

    def _is_named(self, pattern: str) -> bool:
        return fnmatchcase(self.name, pattern)


def of(target: str, api: Api) -> list[InjectedFault]:
    survey = Survey(api)
    return [
        InjectedFault(name, fault.kind.value, target, fault, survey) for name, fault in all_faults().items()
    ]
