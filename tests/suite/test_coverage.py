import contextlib
from collections import Counter, defaultdict

import onnx
import pytest

from gpuconform.execution.workers import Workers
from gpuconform.report import coverage
from gpuconform.store.reader import Reader
from gpuconform.targets import registry
from gpuconform_cases import catalogue
from suite_helpers import dataset, run_in_process

MS = "com.microsoft"

_QUANTISED_CACHE = {"k_quant_type", "v_quant_type", "input k_scale", "input v_scale"}
NEVER_VARIED = {
    # It concerns 8-bit floats, which WebGPU lacks.
    ("", "Cast"): {"saturate"},
    # The schema does not give the rotation's frequencies, and shared buffers need inputs bound to outputs.
    (MS, "Attention"): {
        "do_rotary",
        "rotary_embedding_dim",
        "past_present_share_buffer",
        "input past_sequence_length",
    },
    # Shared buffers again. The type of qk cannot be inferred, and a case declares no output types.
    (MS, "MultiHeadAttention"): {"input past_sequence_length", "input cache_indirection", "output qk"},
    # The simplified norm has no mean.
    (MS, "SkipSimplifiedLayerNormalization"): {"output mean"},
    # The schemas do not say what these compute, or name no second value.
    (MS, "MoE"): {"use_sparse_mixer"},
    (MS, "MatMulNBitsMlp"): {"activation"},
    (MS, "PackedSparseAttentionIndexer"): {
        *("indexshare_state_policy", "max_output_entries", "input indexshare_mode", "input merged_indices"),
        *("input merged_counts", "input merged_status", "output indexshare_status", "output state_status"),
    },
    # CUDA's layouts, status outputs and float formats.
    (MS, "MatMulNBits"): {"weight_prepacked"},
    (MS, "QMoE"): {
        "use_sparse_mixer",
        *(
            f"input fc{n}_{name}"
            for n in (1, 2)
            for name in ("scales", "global_scale", "act_scale", "act_block_scale")
        ),
    },
    (MS, "GatedAdd"): {"input gate_weight"},
    (MS, "VarlenCausalConvWithState"): {
        "delta_offset",
        "group_size",
        "input kernel_delta",
        "input previous_mask",
    },
    # Quantised, latent and fixed-capacity caches, which the provider has no kernels for.
    (MS, "PagedAttention"): _QUANTISED_CACHE | {"v_head_size", "input value_cache"},
    (MS, "SparsePagedAttention"): _QUANTISED_CACHE,
    (MS, "DynamicSparseAttention"): {
        *("input key_scale", "input value_scale", "input committed_length"),
        *("output_bf16", "output validation_status"),
    },
    (MS, "SparseAttentionIndexer"): {"input past_sequence_length"},
}


def unvaried(cases):
    """For each op, the attributes and optional inputs and outputs in which no two cases differ."""
    nodes = defaultdict(list)
    opsets = Counter()
    for case in cases:
        versions = {entry.domain: entry.version for entry in case.model().opset_import}
        for use in coverage.uses_in(case):
            nodes[use.op].append(use.node)
            opsets[use.op, versions[use.op[0]]] += 1
    gaps = {}
    for op, seen in nodes.items():
        schema = _schema(op, max((key for key in opsets if key[0] == op), key=opsets.__getitem__)[1])
        gaps[op] = [name for name, values in _values_seen(schema, seen) if len(values) < 2]
    return {op: names for op, names in gaps.items() if names}


def _values_seen(schema, nodes):
    for name in sorted(schema.attributes):
        given = (next((a for a in node.attribute if a.name == name), None) for node in nodes)
        yield name, {attribute and attribute.SerializeToString() for attribute in given}
    for role in ("input", "output"):
        for place, formal in enumerate(getattr(schema, f"{role}s")):
            if formal.option.name == "Optional":
                yield f"{role} {formal.name}", {any(getattr(node, role)[place : place + 1]) for node in nodes}


def _schema(op, opset):
    """From onnxruntime for a contrib op, which ONNX does not know."""
    from onnxruntime.capi.onnxruntime_pybind11_state import get_all_operator_schema

    domain, name = op
    if onnx.defs.has(name, opset, domain):
        return onnx.defs.get_schema(name, opset, domain)
    return next(schema for schema in get_all_operator_schema() if (schema.domain, schema.name) == op)


@pytest.fixture(scope="module")
def providers_ops():
    with contextlib.closing(Workers(120)) as workers:
        return workers.ask(registry.resolve("ort"), "kernels")


def test_every_computing_op_of_the_provider_has_a_family(providers_ops):
    covered = {family.op for family in catalogue.all_families().values()}
    assert {name for _, name in providers_ops} - covered == {"MemcpyFromHost", "MemcpyToHost"}


def test_every_attribute_and_optional_input_of_the_providers_ops_is_varied(providers_ops):
    names = {name for _, name in providers_ops}
    families = [family for family in catalogue.all_families().values() if family.op in names]
    gaps = unvaried(case for family in families for case in family.cases if case.elements < 50_000)
    assert {op: set(missing) for op, missing in gaps.items() if op in providers_ops} == NEVER_VARIED


def test_coverage_names_what_was_not_exercised(tmp_path):
    run = run_in_process(tmp_path, targets=("ort",), replay=("Add/broadcast",))
    text = "\n".join(coverage.record(run.store, Reader(run.store).run(None)))
    stored = dataset(tmp_path, "coverage").query("cases > 0")
    assert [(row.op, list(row.exercised_types)) for row in stored.itertuples()] == [("Add", ["float"])]
    assert "untested types of Add: float16" in text
    assert ", Conv, " in text
