import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpuconform_ref import backend
from gpuconform_ref.errors import InvalidModel, Unsupported
from reference_helpers import assert_matches_cpu, parse_model


def floats(*shape):
    return np.random.default_rng(0).uniform(-1, 1, shape).astype(np.float32)


def resize(attributes, kind="float"):
    return parse_model(f"""
        g ({kind}[H, W] x, int64[2] sizes) => ({kind}[A, B] y) {{
            y = Resize<{attributes}>(x, "", "", sizes)
        }}""")


@given(st.integers(1, 40), st.integers(1, 300))
def test_nearest_resize_is_exact_at_ties_and_keeps_all_64_bits(context, extent, length):
    model = resize('coordinate_transformation_mode="asymmetric", nearest_mode="floor"', "int64")
    x = np.arange(extent)[None] + 2**40
    (y,) = backend.run_model(model, [x, np.array([1, length])], context=context)
    np.testing.assert_array_equal(y, x[:, np.arange(length) * extent // length], strict=True)


@given(st.sampled_from(["linear", "cubic"]), st.integers(0, 1), st.tuples(*[st.integers(2, 20)] * 4))
def test_interpolating_resize_matches_the_cpu(context, mode, antialias, extents):
    feeds = {"x": floats(*extents[:2]), "sizes": np.array(extents[2:])}
    assert_matches_cpu(context, resize(f'mode="{mode}", antialias={antialias}'), feeds, atol=1e-5)


def test_a_cubic_overshoot_saturates_in_integers(context):
    x = np.array([[0, 0, 255, 255]], np.uint8)
    (y,) = backend.run_model(resize('mode="cubic"', "uint8"), [x, np.array([1, 8])], context=context)
    assert y.tolist() == [[0, 0, 0, 58, 197, 255, 255, 255]]


@given(st.integers(1, 130), st.integers(1, 130))
def test_dft_matches_numpy_at_any_length(context, samples, length):
    model = parse_model("g (float[2, N, 2] x, int64 n) => (float[2, M, 2] y) { y = DFT(x, n) }")
    x = floats(2, samples, 2)
    (y,) = backend.run_model(model, [x, np.array(length)], context=context)
    np.testing.assert_allclose(y @ [1, 1j], np.fft.fft(x @ [1, 1j], length), atol=2e-5)


@pytest.mark.parametrize(
    ("attributes", "sizes", "error", "message"),
    [
        ('mode="area"', [2, 2], Unsupported, "area"),
        ('coordinate_transformation_mode="other"', [4, 4], Unsupported, "other"),
        ('coordinate_transformation_mode="tf_crop_and_resize"', [4, 4], InvalidModel, "roi"),
        ("axes=[0, -2]", [4, 4], InvalidModel, "repeated"),
        ('mode="linear"', [-1, 4], InvalidModel, "cannot resize"),
    ],
)
def test_resize_refuses(attributes, sizes, error, message):
    with pytest.raises(error, match=message):
        backend.run_model(resize(attributes), [floats(2, 2), np.array(sizes)])
