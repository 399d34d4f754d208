"""The quick ways that kernels take at some sizes, each against numpy."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gpuconform_ref.dtypes import F32, I32
from gpuconform_ref.kernels.elementwise import copy, elementwise
from gpuconform_ref.kernels.fourier import fourier
from gpuconform_ref.kernels.indices import locate_elements
from gpuconform_ref.kernels.scatter import ScatterInTurn, scatter
from gpuconform_ref.kernels.sort import top_k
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
