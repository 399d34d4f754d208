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
        "key-Pool.how",
        "key-ShaderSpec.cooperative",
        "key-Team.subgroups",
    ],
    "Equivalent: a shader's first pass has its shortest runs, and merging those again is only slower": [
        "frozen-Merge.run"
    ],
    "Equivalent: the reference accepts only the default": [
        "attribute-*.stash_type",
        "attribute-com.microsoft.Attention.do_rotary",
        "attribute-MatMulNBits.weight_prepacked",
    ],
    "Equivalent: it only repeats the weights' shape": ["attribute-*Conv.kernel_shape"],
    "Equivalent: the op shares its function with one of another domain, whose attribute this is": [
        "attribute-CausalConvWithState.channels_last",
        "attribute-LinearAttention.state_window",
        "attribute-com.microsoft.DequantizeLinear.output_dtype",
    ],
    "Only an error: wherever the default would change the result, it does not fit the other operands": [
        "attribute-*.group",
        "attribute-*.rotary_embedding_dim",
        "attribute-Constant.value_float",
        "attribute-GatherBlockQuantized.quantize_axis",
        "attribute-ReverseSequence.time_axis",
        "attribute-Split.num_outputs",
        "attribute-Upsample.scales",
    ],
}

# These can give a wrong output, so they count against the score.
GAPS = {
    "Neither oracle runs a DeformConv of another rank than 2": ["key-Deform.rank"],
    "Neither oracle applies it as specified": ["attribute-TreeEnsemble.post_transform"],
    "The CPU provider ignores it too, so the mutant agrees with the oracle": ["attribute-MatMulBnb4.transB"],
    "Nearly every wrong hit has another number of bindings, and so is an error": ["key-Operand.segments"],
    "No case in the folded grid's sample takes this variant with enough workgroups": [
        "raw-id-PackedMatMulTiled"
    ],
    "It changes only what infinities give, which the verdicts leave open": ["attribute-IsInf.*"],
}


def is_harmless(fault: Fault) -> bool:
    return bool(_reason_in(HARMLESS, fault))


def reason_for(fault: Fault) -> str:
    return _reason_in(HARMLESS | GAPS, fault) or "A gap in the catalogue"


def _reason_in(table: dict[str, list[str]], fault: Fault) -> str:
    return next((text for text, names in table.items() if any(fnmatchcase(fault.name, n) for n in names)), "")
