"""Why mutants survive. Each reason lists the patterns of the names that it covers."""

from fnmatch import fnmatchcase

from gpuconform_ref.faults.base import Fault

# These cannot give a wrong output, and are not scored. Each is still tried, and a catch overrules its entry.
HARMLESS = {
    "Equivalent: only Dawn runs this kernel": ["key-Fragment.*", "*-SubgroupMatrices*"],
    "Equivalent: the value never changes within a context": [
        "key-ShaderSpec.dialect",
        "key-ShaderSpec.segment_bytes",
        "frozen-Scan.chunk",
    ],
    "Equivalent: the rest of the key implies it": [
        "key-Map.scalars",
        "key-Operand.native_f16",
        "key-Operand.writable",
        "key-PackedMatMul.packed_decode",
        "key-ShaderSpec.cooperative",
        "key-Team.subgroups",
    ],
    "Equivalent: a shader's first pass has its shortest runs, and merging those again is only slower": [
        "frozen-Merge.run"
    ],
}

# These can give a wrong output, so they count against the score.
GAPS = {"Neither oracle runs a DeformConv of another rank than 2": ["key-Deform.rank"]}


def is_harmless(fault: Fault) -> bool:
    return bool(_reason_in(HARMLESS, fault))


def reason_for(fault: Fault) -> str:
    return _reason_in(HARMLESS | GAPS, fault) or "A gap in the catalogue"


def _reason_in(table: dict[str, list[str]], fault: Fault) -> str:
    return next((text for text, names in table.items() if any(fnmatchcase(fault.name, n) for n in names)), "")
