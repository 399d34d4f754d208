import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gpuconform_ref import backend
from gpuconform_ref.errors import InvalidModel, Unsupported
from gpuconform_ref.kernels import matmul_variants as variants
from gpuconform_ref.kernels.matmul import matmul
from gpuconform_ref.runtime.context import Context
from gpuconform_ref.tensor import Tensor
from reference_helpers import assert_matches_cpu, parse_model


def whole_numbers(shape, dtype=np.float32, low=-3, high=3):
    return np.random.default_rng([1, *shape]).integers(low, high, shape, endpoint=True).astype(dtype)


def kernel_that_multiplies(context, a, b, view=lambda x: x):
    """Checks the product of whole numbers, which is exact in any order."""
    context.trace = []
    with context.activate():
        product = matmul(view(Tensor.of(a)), view(Tensor.of(b))).download()
    wanted = view(a).astype(np.int64) @ view(b).astype(np.int64)
    np.testing.assert_array_equal(product, wanted.astype(a.dtype), strict=True)
    return context.trace[0].pipeline.spec.kernel


def product_model(node, **shapes):
    inputs = ", ".join(f"float{list(shape)} {name}" for name, shape in shapes.items())
    model = parse_model(f"g ({inputs}) => (y) {{ y = {node} ({', '.join(shapes)}) }}")
    return model, {name: whole_numbers(shape) for name, shape in shapes.items()}


@settings(max_examples=12)
@given(m=st.integers(1, 40), k=st.sampled_from([0, 3, 20, 132]), n=st.sampled_from([1, 8, 36]))
def test_products_are_exact(context, m, k, n):
    kernel_that_multiplies(context, whole_numbers((2, 1, m, k)), whole_numbers((3, k, n)))


@pytest.mark.parametrize(
    ("size", "variant"),
    [((3, 5, 7), variants.Naive), ((3, 201, 35), variants.SplitDepth), ((37, 21, 31), variants.Staged)],
)
def test_shape_chooses_the_variant_and_integers_wrap(size, variant):
    m, k, n = size
    a, b = (whole_numbers(shape, np.int32, -(2**20), 2**20) for shape in [(m, k), (k, n)])
    assert type(kernel_that_multiplies(Context(), a, b)) is variant


@pytest.mark.parametrize("side", [64, 128])
def test_large_tiles_over_several_steps_and_ragged_edges(monkeypatch, side):
    def choose(left, right, width, *_):
        return variants.Staged(left, right, width, side)

    monkeypatch.setattr("gpuconform_ref.kernels.matmul.choose_tiled", choose)
    assert kernel_that_multiplies(Context(), whole_numbers((131, 20)), whole_numbers((20, 136))).side == side


def test_transposed_views_are_read_as_vectors_too():
    def transposed(x):
        return x.permute(1, 0) if isinstance(x, Tensor) else x.T

    kernel = kernel_that_multiplies(Context(), whole_numbers((20, 24)), whole_numbers((36, 20)), transposed)
    assert (kernel.left.vectors_along, kernel.right.vectors_along) == ("outer", "depth")


def test_subgroup_matrices_sum_in_f32_and_fall_back():
    # These sums pass 2048, so an f16 accumulator would lose their odd terms.
    a, b = (whole_numbers(shape, np.float16, 5, 11) for shape in [(35, 100), (100, 20)])
    context = Context(api="dawn")
    assert type(kernel_that_multiplies(context, a, b)) is variants.SubgroupMatrices
    disabled = Context(api="dawn", disable_features="subgroupMatrix")
    assert type(kernel_that_multiplies(disabled, a, b)) is variants.Staged
    if context.is_software:
        assert type(kernel_that_multiplies(context, np.tile(a, (64, 1)), b)) is variants.Staged
    # Half precision would round 2049.
    kernel_that_multiplies(context, np.full(a.shape, 2049, np.float32), b.astype(np.float32))


@pytest.mark.parametrize(
    "sizes",
    [[(2, 4, 4), (3, 7, 8), (1, 1, 12)], [(2, 4, 3), (3, 5, 7)], [(16, 16, 16), (33, 24, 28)]],
    ids=["vec4", "scalar", "tiled"],
)
def test_new_extents_and_broadcast_patterns_compile_nothing(sizes):
    context = Context()
    for m, k, n in sizes:
        for left, right in [((1,), (2,)), ((2,), (2,)), ((2,), (1,)), ((2, 1), (3,)), ((), (2, 3)), ((), ())]:
            kernel_that_multiplies(context, whole_numbers((*left, m, k)), whole_numbers((*right, k, n)))
    assert len(context.pipelines.compiled) == 1


@settings(max_examples=8)
@given(
    transposed=st.booleans(),
    group=st.integers(1, 2),
    channels=st.sampled_from([1, 8]),
    strides=st.lists(st.integers(1, 2), min_size=2, max_size=2),
    dilations=st.lists(st.integers(1, 2), min_size=2, max_size=2),
    pads=st.lists(st.integers(0, 2), min_size=4, max_size=4),
)
def test_convolutions_match_the_cpu(context, transposed, channels, **attributes):
    planes = attributes["group"] * channels
    listed = ", ".join(f"{name}={value}" for name, value in attributes.items())
    node = f"{'ConvTranspose' if transposed else 'Conv'} <{listed}>"
    model, feeds = product_model(node, x=(2, planes, 5, 6), w=(planes, channels, 2, 3), b=(planes,))
    assert_matches_cpu(context, model, feeds, rtol=0, atol=0)


@pytest.mark.parametrize(
    ("node", "shapes", "message"),
    [
        ("MatMul", [(2, 3), (4, 2)], "cannot multiply"),
        ("Gemm", [(2, 3), (3, 2), (3,)], "do not broadcast"),
        ("Conv <group=2>", [(1, 2, 4), (3, 1, 2)], "do not suit"),
        ("Conv <strides=[0]>", [(1, 2, 4), (3, 2, 2)], "strides"),
        ("Conv", [(1, 2, 2), (3, 2, 5)], "larger than the padded image"),
        ('Einsum <equation="ij->ii">', [(2, 2)], "repeats a letter"),
        ('Einsum <equation="i.j">', [(2, 2)], "not a term"),
        ("Det", [(2, 3)], "square"),
    ],
)
def test_invalid_models_are_refused(node, shapes, message):
    model, feeds = product_model(node, **dict(zip("abc", shapes, strict=False)))
    with pytest.raises(InvalidModel, match=message):
        backend.run_model(model, feeds)


def test_an_unknown_fused_activation_is_unsupported():
    model, feeds = product_model('com.microsoft.FusedConv <activation="Wobble">', x=(1, 1, 3), w=(1, 1, 2))
    with pytest.raises(Unsupported, match="Wobble"):
        backend.run_model(model, feeds)


@pytest.mark.parametrize("shape", [(3,), (2, 3, 5)])
def test_gemm_takes_any_rank_from_opset_29(shape):
    a, b, c = (whole_numbers(extents) for extents in [shape, (3, 4), (4,)])
    graph = f"g (float{list(shape)} a, float[3, 4] b, float[4] c) => (y) {{ y = Gemm <transA=1> (a, b, c) }}"
    (y,) = backend.run_model(parse_model(graph, opset=29), [a, b, c])
    np.testing.assert_array_equal(y, (a.swapaxes(1, 2) if a.ndim > 1 else a) @ b + c, strict=True)
    with pytest.raises(InvalidModel, match="must be matrices"):
        backend.run_model(parse_model(graph, opset=21), [a, b, c])
