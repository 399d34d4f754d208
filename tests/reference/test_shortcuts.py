"""The quick ways that kernels take at some sizes, each against numpy."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gpuconform_ref.dtypes import F16, F32, I32, U4, U8
from gpuconform_ref.kernels.attention import Visibility, attend
from gpuconform_ref.kernels.elementwise import copy, elementwise
from gpuconform_ref.kernels.fourier import fourier
from gpuconform_ref.kernels.gather import gather
from gpuconform_ref.kernels.indices import locate_elements
from gpuconform_ref.kernels.kv_cache import Cache
from gpuconform_ref.kernels.packed_matmul import PackedMatVec, packed_matmul
from gpuconform_ref.kernels.reduce import Reduce, reduce
from gpuconform_ref.kernels.scatter import ScatterInTurn, scatter
from gpuconform_ref.kernels.sort import top_k
from gpuconform_ref.kernels.token_attention import Keys, attend_tokens
from gpuconform_ref.runtime.context import Context
from gpuconform_ref.runtime.parts import Parts
from gpuconform_ref.runtime.render import render
from gpuconform_ref.tensor import Tensor

SEEDS = st.integers(0, 1000).map(np.random.default_rng)


@pytest.mark.parametrize("count", [4099, 70_001])
def test_threads_that_take_several_turns_cover_each_index_once(context, count):
    y = elementwise("x + i32(i)", x=Tensor.of(np.ones(count), I32))
    np.testing.assert_array_equal(y.download(), np.arange(count) + 1)


@settings(max_examples=10)
@given(SEEDS, st.lists(st.sampled_from([2, 3, 4]), min_size=1, max_size=6))
def test_any_view_is_read_four_at_a_time(context, rng, shape):
    x = rng.integers(0, 999, [4, *shape])
    order, steps = (
        rng.permutation(x.ndim).tolist(),
        tuple(slice(None, None, s) for s in rng.choice([1, -1], x.ndim).tolist()),
    )
    view, wanted = Tensor.of(x, I32)[steps].permute(*order), x[steps].transpose(order)
    np.testing.assert_array_equal(copy(view).download(), wanted)
    np.testing.assert_array_equal(
        copy(view[..., None].expand(*view.shape, 4)).download(), np.stack([wanted] * 4, -1)
    )


@pytest.mark.parametrize(("length", "terms"), [(32, 32), (105, 50), (96, 96)])
def test_a_factored_transform_and_its_inverse(context, length, terms):
    x = np.random.default_rng(0).standard_normal((3, terms), np.float32)
    spectrum = fourier(Tensor.of(x)[..., None], length, F32, inverse=False, onesided=True)
    np.testing.assert_allclose(spectrum.download() @ [1, 1j], np.fft.rfft(x, length), atol=1e-5)
    back = fourier(spectrum, length, F32, inverse=True, onesided=True).download()[..., 0]
    np.testing.assert_allclose(back, np.pad(x, [(0, 0), (0, length - terms)]), atol=2e-6)


@pytest.mark.parametrize("reduction", ["none", "add"])
def test_lines_of_updates_apply_in_their_order(context, reduction):
    rng = np.random.default_rng(0)
    x, indices, updates = (
        rng.integers(0, 99, (5, 70)),
        rng.integers(0, 5, (9, 70)),
        rng.integers(0, 99, (9, 70)),
    )
    positions = locate_elements(Tensor.of(indices), x.shape, 0)
    y = scatter(Tensor.of(x, I32), positions, Tensor.of(updates, I32), reduction, 0).download()
    assert ScatterInTurn(reduction) in [spec.kernel for spec in context.pipelines.compiled]
    for (row, column), index in np.ndenumerate(indices):
        x[index, column] = updates[row, column] + (reduction == "add") * x[index, column]
    np.testing.assert_array_equal(y, x)


@settings(max_examples=10)
@given(SEEDS, st.integers(1, 700), st.floats(0, 1))
def test_the_best_few_are_those_of_a_whole_stable_sort(context, rng, length, share):
    x, k = rng.integers(0, 30, (2, length)), round(length * share**3)
    np.testing.assert_array_equal(
        top_k(Tensor.of(x, I32), k)[1].download(), np.argsort(-x, stable=True)[:, :k]
    )


def test_sines_keep_their_digits_beside_each_zero(context):
    zeros = (np.arange(1, 200) * np.pi / 2).astype(np.float32)
    x = np.concatenate([zeros, np.nextafter(zeros, 0), np.linspace(-300, 300, 999, dtype=np.float32)])
    for name, exact in (("safe_sin", np.sin), ("safe_cos", np.cos)):
        y = elementwise(f"{name}(x)", x=Tensor.of(x)).download()
        np.testing.assert_allclose(y, exact(x.astype(np.float64)), rtol=3 * 2.0**-23)


def test_contexts_share_a_pipeline_only_if_its_text_is_the_same():
    def run(parts):
        with Context(parts=parts).activate() as context:
            y = elementwise("x + 1.0", x=Tensor.of(1, F32)).download()
        return y, next(iter(context.pipelines.compiled.values())).handle

    altered = Parts(render=lambda spec: render(spec).replace("x + 1.0", "x + 2.0"))
    (first, handle), (other, _), (again, same) = map(run, (Parts(), altered, Parts()))
    assert (first, other, again) == (2, 3, 2)
    assert same is handle


@pytest.mark.parametrize(("dtype", "inner"), [(U4, 8), (U4, 12), (U8, 16), (F16, 6), (F16, 3)])
def test_narrow_slices_are_gathered_by_whole_words_where_they_fill_them(context, dtype, inner):
    x, picks = np.random.default_rng(0).integers(0, 16, (2, 5, inner)), [4, 0, 4]
    y = gather(Tensor.of(x, dtype), Tensor.of(picks), 1)
    np.testing.assert_array_equal(y.download().astype(int), x[:, picks])


@pytest.fixture(scope="module")
def gpu():
    """A context that chooses the kernels of a GPU, on any driver."""
    context = Context()
    context.is_software = False
    return context


def kernels_of(context, kind):
    return [spec.kernel for spec in context.pipelines.compiled if isinstance(spec.kernel, kind)]


@pytest.mark.parametrize(("blocks", "sharers"), [(16, 16), (19, 32), (150, 64)])
def test_longer_packed_columns_are_shared_by_more_threads(gpu, blocks, sharers):
    rng = np.random.default_rng(0)
    a, weights = rng.integers(-2, 3, (2, 32 * blocks)), rng.integers(0, 16, (19, blocks, 32))
    scales = rng.integers(1, 4, (19, blocks))
    with gpu.activate():
        inputs = Tensor.of(a, F32), Tensor.of(weights, U4), Tensor.of(scales, F32)
        y = packed_matmul(*inputs, None, None, F32).download()
    assert sharers in [kernel.sharers for kernel in kernels_of(gpu, PackedMatVec)]
    np.testing.assert_array_equal(y, a @ ((weights - 8) * scales[..., None]).reshape(19, -1).T)


def test_a_few_long_rows_get_the_largest_team(gpu):
    x = np.random.default_rng(0).integers(-9, 9, (3, 4100))
    with gpu.activate():
        y = reduce("sum", Tensor.of(x, I32), [1], keepdims=False, term="square").download()
    assert [kernel.team.size for kernel in kernels_of(gpu, Reduce)] == [1024]
    np.testing.assert_array_equal(y, (x * x).sum(1))


@pytest.mark.parametrize("is_software", [True, False])
@pytest.mark.parametrize(("readers", "width", "positions"), [(5, 132, 70), (2, 7, 2200)])
def test_tokens_attend_to_their_spans_in_several_parts(is_software, readers, width, positions):
    rng, context = np.random.default_rng(0), Context()
    context.is_software = is_software
    q, sink = rng.normal(size=(2, readers, width)), rng.normal(size=readers)
    keys, values = rng.normal(size=(2, 2, positions, 1, width))
    spans = [(3, positions - 1), (30, 35)]
    with context.activate():
        cache = Cache.of(Tensor.of(keys, F32), Tensor.of(values, F32))
        places = Tensor.of([(token, 0, *span) for token, span in enumerate(spans)], I32)
        y = attend_tokens(Tensor.of(q, F32), places, [Keys(cache)], F32, sink=Tensor.of(sink, F32)).download()
    for token, (first, end) in enumerate(spans):
        weights = np.exp(q[token] @ keys[token, first:end, 0].T / width**0.5)
        wanted = weights @ values[token, first:end, 0] / (weights.sum(1) + np.exp(sink))[:, None]
        np.testing.assert_allclose(y[token], wanted, atol=2e-6)


@pytest.mark.parametrize(("api", "width"), [("wgpu", 16), ("wgpu", 36), ("dawn", 16)])
def test_a_prompt_skips_the_tiles_that_its_window_hides(api, width):
    q, k, v = np.random.default_rng(0).normal(size=(3, 1, 1, 85, width))
    # If the last tile of queries took in the first keys, even with no weight, it would show.
    poisoned = np.where(np.arange(85)[:, None] < 4, np.nan, v)
    with Context(api=api).activate():
        y, spoilt = (
            attend(
                Tensor.of(q, F32), Tensor.of(k, F32), Tensor.of(x, F32), Visibility(left=37, right=0)
            ).output.download()
            for x in (v, poisoned)
        )
    behind = np.subtract.outer(np.arange(85), np.arange(85))
    weights = np.exp(q @ k.mT / width**0.5) * (behind >= 0) * (behind <= 37)
    np.testing.assert_allclose(y, weights @ v / weights.sum(-1, keepdims=True), atol=2e-6)
    np.testing.assert_array_equal(spoilt[..., 64:, :], y[..., 64:, :])
