import numpy as np
import pytest

from gpuconform.oracle import cpu
from gpuconform.oracle.nodewise import Nodewise
from gpuconform_cases import catalogue

ON_THE_CPU = {
    *("GatedAdd", "GatedRMSNorm", "LinearAttentionGate", "ScaledSiLU", "BranchwiseRMSNorm", "EngramGate"),
    *("HyperConnectionPreMix", "HyperConnectionPostMix", "GatedDeltaNet", "VarlenCausalConvWithState"),
    *("NGramHashMapping", "VarlenNGramHashMapping", "MRotaryEmbedding"),
}
ONLY_IN_NUMPY = {
    *("MatMulNBitsMlp", "MatMulNBitsQkv", "PagedAttention", "SparsePagedAttention"),
    *("DynamicSparseAttention", "SparseAttentionIndexer", "PackedSparseAttentionIndexer"),
    *("MatMulNBitsQLoRA", "MatMulBlockQuantizedFp8Weight", "PackedSparseAttentionIndexerMerge"),
    "GatedDeltaNetStateReplay",
}


def cases_of(op):
    families = [family for family in catalogue.all_families().values() if family.op == op]
    assert families
    return [case for family in families for case in (*family.cases, *family.drawn(0, 10))]


@pytest.mark.parametrize("op", sorted(ON_THE_CPU))
def test_a_definition_agrees_with_the_cpu_provider(op):
    for case in cases_of(op):
        model, feeds = case.model(), case.feeds(0)
        expected = cpu.session(model.SerializeToString()).run(None, feeds)
        share = 2e-2 if "float16" in case.dtypes else 2e-4
        for got, wanted in zip(Nodewise(model, use_cpu=False).run(feeds), expected, strict=True):
            bound = share * float(np.abs(wanted).max(initial=1)) if wanted.dtype.kind == "f" else 0
            np.testing.assert_allclose(got, wanted, rtol=0, atol=bound, err_msg=case.id, strict=True)


@pytest.mark.parametrize("op", sorted(ONLY_IN_NUMPY))
def test_a_definition_without_a_cpu_kernel_has_a_finite_answer(op):
    for case in cases_of(op):
        outputs = Nodewise(case.model(), use_cpu=False).run(case.feeds(0))
        assert all(np.isfinite(y).all() for y in outputs), case.id
