import numpy as np
import onnx
import onnxruntime
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gpuconform_cases import catalogue
from gpuconform_ref import backend
from gpuconform_ref.dtypes import F16, F32, I2, I4, I8, I16, U2, U4, U8
from gpuconform_ref.errors import InvalidModel, Unsupported
from gpuconform_ref.kernels.matmul_variants import SubgroupMatrices
from gpuconform_ref.kernels.packed_matmul import (
    PackedMatMul,
    PackedMatMulStaged,
    PackedMatMulTiled,
    PackedMatVec,
    SumOfParts,
    packed_matmul,
)
from gpuconform_ref.kernels.quantize import Blocks, dequantize, quantize
from gpuconform_ref.runtime.context import Context
from gpuconform_ref.runtime.parts import Parts
from gpuconform_ref.tensor import Tensor
from reference_helpers import CONFIGURATIONS, parse_model, run_on_cpu

SEEDS = st.integers(0, 1000).map(np.random.default_rng)


@settings(max_examples=8)
@given(
    SEEDS,
    st.sampled_from([I2, U4, I4, I8, I16]),
    st.lists(st.integers(0, 8), min_size=1, max_size=3).map(tuple),
    st.integers(1, 5),
)
def test_blocks_dequantise_and_quantise_back(context, rng, dtype, shape, size):
    blocks = Blocks(int(rng.integers(len(shape))), size)
    low = -(1 << dtype.bits - 1) if dtype.kind == "i32" else 0
    x, zero = (rng.integers(low, low + (1 << dtype.bits), s) for s in (shape, blocks.shape_for(shape)))
    scale = rng.uniform(0.1, 2, zero.shape).astype(np.float32)
    owner = np.arange(shape[blocks.axis]) // size
    parameters = Tensor.of(scale), Tensor.of(zero, dtype)

    y = dequantize(Tensor.of(x, dtype), *parameters, F32, blocks)

    centred = (x - zero.take(owner, blocks.axis)).astype(np.float32)
    np.testing.assert_array_equal(y.download(), centred * scale.take(owner, blocks.axis))
    np.testing.assert_array_equal(quantize(y, *parameters, blocks).download().astype(int), x)


def test_quantising_rounds_ties_to_even_and_saturates(context):
    x = Tensor.of([1.5, 4.5, 7.5, -1.5, -4.5, 1e30, -1e30], F32)
    y = quantize(x, Tensor.of(3, F32), Tensor.of(1, I8))
    assert y.download().tolist() == [1, 3, 3, 1, -1, 127, -128]


def test_precision_rounds_the_quotient(context):
    graph = "g(float x, float s) => (y) { y = QuantizeLinear<output_dtype=5, precision=%d>(x, s) }"
    feeds = [np.array(4099, np.float32), np.array(1, np.float32)]
    results = [backend.run_model(parse_model(graph % p, 23), feeds, context=context)[0] for p in (1, 10)]
    assert results == [4099, 4100]


@settings(max_examples=10)
@given(
    SEEDS,
    st.sampled_from([U2, U4, U8]),
    st.sampled_from([1, 3, 4, 11]),
    st.integers(1, 700),
    st.sampled_from([1, 6, 19, 259]),
    st.sampled_from([16, 64]),
)
def test_packed_matmul_is_exact_on_small_integers(context, rng, dtype, m, k, n, block):
    blocks = -(-k // block)
    a, bias, scales = (rng.integers(-2, 3, shape) for shape in ((m, k), n, (n, blocks)))
    weights, zeros = (rng.integers(0, 1 << dtype.bits, s) for s in ((n, blocks, block), (n, blocks)))

    y = packed_matmul(
        Tensor.of(a, F32),
        Tensor.of(weights, dtype),
        Tensor.of(scales, F32),
        Tensor.of(zeros, dtype),
        Tensor.of(bias, F32),
        F32,
    )

    plain = ((weights - zeros[..., None]) * scales[..., None]).reshape(n, -1)[:, :k]
    np.testing.assert_array_equal(y.download(), a @ plain.T + bias)


@pytest.mark.parametrize(("dtype", "n", "blocks"), [(U2, 133, 4), (U4, 133, 3), (U8, 133, 4), (U4, 68, 4)])
def test_staged_weights_over_several_tiles_and_parts_with_ragged_edges(dtype, n, blocks):
    rng = np.random.default_rng(0)
    a, scales = rng.integers(-2, 3, (131, 32 * blocks)), rng.integers(1, 4, (n, blocks))
    weights, bias = rng.integers(0, 1 << dtype.bits, (n, blocks, 32)), rng.integers(-9, 9, n)
    with Context().activate() as context:
        inputs = Tensor.of(a, F32), Tensor.of(weights, dtype), Tensor.of(scales, F32)
        y = packed_matmul(*inputs, None, Tensor.of(bias, F32), F32).download()
    kernels = [type(spec.kernel) for spec in context.pipelines.compiled]
    assert kernels == [PackedMatMulStaged, *[SumOfParts] * (blocks == 4)]
    plain = (weights - (1 << dtype.bits - 1)) * scales[..., None]
    np.testing.assert_array_equal(y, a @ plain.reshape(n, -1).T + bias)


@pytest.mark.parametrize("api", ["wgpu", "dawn"])
@pytest.mark.parametrize("rows", [2, 16])
def test_packed_decode_is_bit_identical_for_every_weight_and_zero_point(api, rows):
    # Each pair has a column of its own, with the weight in every byte of a word in turn.
    weight, zero = np.divmod(np.arange(256 * 256), 256)
    weights = (weight[:, None, None] + 37 * np.arange(16)) % 256
    scale = np.float32(0.0123)
    results = {}
    for disabled in ("", "packedDecode"):
        with Context(api=api, disable_features=disabled).activate() as context:
            inputs = (
                Tensor.of(weights, U8),
                Tensor.of(np.full((zero.size, 1), scale)),
                Tensor.of(zero[:, None], U8),
            )
            picks = np.eye(16, dtype=np.float32)[: max(rows, 4)].reshape(-1, rows, 16)
            parts = [packed_matmul(Tensor.of(pick), *inputs, None, F32).download() for pick in picks]
            (pipeline,) = context.pipelines.compiled.values()
            results["powers" in pipeline.source] = np.concatenate(parts)

    assert results[True].tobytes() == results[False].tobytes()
    centred = (weights[:, 0].T - zero).astype(np.float32)
    np.testing.assert_array_equal(results[True], centred[: len(results[True])] * scale)


def test_weights_may_span_bindings():
    case = catalogue.find("MatMulNBits/vocabulary")
    context = Context(**CONFIGURATIONS["bare"])
    (y,) = backend.run_model(case.model(), case.feeds(0), context=context)
    (pipeline,) = context.pipelines.compiled.values()
    assert max(operand.segments for operand in pipeline.spec.operands) > 1
    np.testing.assert_array_equal(y, run_on_cpu(case.model(), case.feeds(0))[0])


@pytest.mark.parametrize("disabled", ["", "packedDecode"])
def test_the_catalogue_reaches_each_variant(disabled):
    context = Context(disable_features=disabled)
    for changes in ("", "block=16", "bits=8", "m=8", "m=8,block=16", "m=8,bits=8", "m=33"):
        case = catalogue.find(f"MatMulNBits/product:{changes}")
        backend.run_model(case.model(), case.feeds(0), context=context)
    for changes in ("bits=8", "k=128", "size=33x7,k=128,bias=true"):
        case = catalogue.find(f"MatMulNBits/prompt:{changes}")
        backend.run_model(case.model(), case.feeds(0), context=context)
    kernels = [pipeline.spec.kernel for pipeline in context.pipelines.compiled.values()]
    assert {SumOfParts(1), SumOfParts(4)} <= set(kernels)
    products = [k for k in kernels if isinstance(k, PackedMatMul)]
    assert {k.packed_decode for k in products} == {not disabled}
    assert {(type(k), k.width) for k in products} == {
        (variant, width) for variant in (PackedMatVec, PackedMatMulTiled) for width in (1, 4)
    } | {(PackedMatMulStaged, 1)}


def _key_without_widths(spec):
    fields = {name: value for name, value in vars(spec.kernel).items() if name != "width"}
    operands = tuple(operand._replace(width=0) for operand in spec.operands)
    return spec._replace(kernel=(type(spec.kernel), *fields.items()), operands=operands)


def test_a_propagated_node_exposes_a_key_that_forgets_the_width(tmp_path):
    case = catalogue.find("DequantizeLinear/propagation:mover=Slice")
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.optimized_model_filepath = str(tmp_path / "optimised.onnx")
    onnxruntime.InferenceSession(case.model().SerializeToString(), options)
    written, optimised = case.model(), onnx.load(options.optimized_model_filepath)
    expected = run_on_cpu(written, case.feeds(0))

    def is_right(model, parts):
        actual = backend.run_model(model, case.feeds(0), context=Context(parts=parts))
        return all(map(np.array_equal, actual, expected))

    assert is_right(optimised, Parts())
    assert is_right(written, Parts(cache_key=_key_without_widths))
    assert not is_right(optimised, Parts(cache_key=_key_without_widths))


@pytest.mark.parametrize(
    ("node", "error", "message"),
    [
        ("DequantizeLinear(q, x)", InvalidModel, "does not fit axis 1"),
        ("DequantizeLinear<block_size=4>(q, x)", InvalidModel, "the scales have shape"),
        ("QuantizeLinear<output_dtype=17>(x, x)", Unsupported, "not implemented"),
        ("com.microsoft.MatMulNBits<K=8, N=2, block_size=24>(x, q, x)", InvalidModel, "power of two"),
        ("com.microsoft.MatMulNBits<K=8, N=2, block_size=16, bits=3>(x, q, x)", Unsupported, "3-bit"),
        ("com.microsoft.MatMulBnb4<K=8, N=4, block_size=16, quant_type=2>(x, q, x)", InvalidModel, "NF4"),
        ("com.microsoft.MoE<use_sparse_mixer=1>(x, x, x, x, x)", Unsupported, "use_sparse_mixer"),
        ('com.microsoft.QMoE<quant_type="fp4">(x, x, q, x, x, q)', Unsupported, "quant_type"),
    ],
)
def test_refusals(node, error, message):
    model = parse_model(f"g(float[2,8] x, uint8[2,8] q) => (y) {{ y = {node} }}")
    with pytest.raises(error, match=message):
        backend.run_model(model, [np.ones((2, 8), np.float32), np.ones((2, 8), np.uint8)])


@pytest.mark.parametrize(("dtype", "m", "k", "n"), [(U4, 37, 80, 42), (U2, 16, 48, 18)])
def test_subgroup_matrices_take_packed_weights_with_ragged_edges(dtype, m, k, n):
    rng = np.random.default_rng(0)
    a, bias, scales = (rng.integers(-2, 3, shape) for shape in ((m, k), n, (n, k // 16)))
    weights, zeros = (rng.integers(0, 1 << dtype.bits, s) for s in ((n, k // 16, 16), scales.shape))
    with Context(api="dawn").activate() as context:
        inputs = Tensor.of(a, F16), Tensor.of(weights, dtype), Tensor.of(scales, F16), Tensor.of(zeros, dtype)
        y = packed_matmul(*inputs, Tensor.of(bias, F16), F32).download()
    [spec] = context.pipelines.compiled
    assert isinstance(spec.kernel, SubgroupMatrices) == ("subgroupMatrix" in context.features)
    np.testing.assert_array_equal(
        y, a @ ((weights - zeros[..., None]) * scales[..., None]).reshape(n, k).T + bias
    )
