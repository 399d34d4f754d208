import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from gpuconform_ref import dtypes
from gpuconform_ref.kernels.elementwise import cast, concatenate, copy, elementwise
from gpuconform_ref.runtime.context import Context
from gpuconform_ref.runtime.grid import fold
from gpuconform_ref.tensor import Tensor


def sample(shape, dtype):
    low = -2 if dtype.kind in ("f32", "i32", "i64") else 0
    return np.random.default_rng(0).integers(low, 2, shape).astype(dtype.numpy)


@pytest.mark.parametrize("dtype", dtypes.ALL, ids=str)
@pytest.mark.parametrize("shape", [(3, 5), (4, 8)], ids=["scalar", "vec4"])
def test_every_dtype_survives_strided_loads_and_stores(context, dtype, shape):
    values = sample(shape, dtype)
    x = Tensor.of(values)
    joined = concatenate([x, x[::-1, ::-1]], axis=1).download()
    assert joined.tolist() == np.concatenate([values, values[::-1, ::-1]], axis=1).tolist()


@pytest.mark.parametrize("dtype", [dtypes.F32, dtypes.F16, dtypes.U8, dtypes.I64], ids=str)
@pytest.mark.parametrize("count", [1001, 1024])
def test_a_tensor_may_span_several_bindings(dtype, count):
    values = np.arange(count).astype(dtype.numpy)
    with Context(limits={"max-storage-buffer-binding-size": 512}).activate():
        np.testing.assert_array_equal(copy(Tensor.of(values)).download(), values)


@given(data=st.data())
def test_views_agree_with_numpy(context, data):
    shape = data.draw(arrays.array_shapes(min_dims=1, max_dims=4, max_side=4))
    index = data.draw(arrays.basic_indices(shape, allow_newaxis=True))
    values = np.arange(math.prod(shape), dtype=np.int32).reshape(shape)
    wanted = values[index]
    order = data.draw(st.permutations(range(wanted.ndim)))
    view = Tensor.of(values)[index].permute(*order).reshape(*wanted.shape)
    np.testing.assert_array_equal(view.download(), wanted.transpose(order).reshape(wanted.shape), strict=True)


@pytest.mark.parametrize("dtype", [dtypes.F16, dtypes.BF16], ids=str)
def test_narrow_floats_round_to_nearest_even(context, dtype):
    bits = np.random.default_rng(1).integers(0x30000000, 0x48000000, 4096, dtype=np.uint32)
    values = np.concatenate([bits, bits & 0xFFFFF000, bits | 0x80000000]).view(np.float32)
    with np.errstate(over="ignore"):
        wanted = values.astype(dtype.numpy)
    np.testing.assert_array_equal(cast(Tensor.of(values), dtype).download().view("u2"), wanted.view("u2"))


@given(pairs=arrays.arrays(np.int64, (2, 16), elements=st.integers(-(2**63) + 1, 2**63 - 1).filter(bool)))
def test_int64_arithmetic_keeps_all_bits(context, pairs):
    a, b = pairs
    wanted = {
        "add": a + b,
        "sub": a - b,
        "mul": a * b,
        "div": np.sign(a) * np.sign(b) * (np.abs(a) // np.abs(b)),
        "max": np.maximum(a, b),
    }
    for name, values in wanted.items():
        result = elementwise(f"{name}_T(a, b)", a=Tensor.of(a), b=Tensor.of(b))
        np.testing.assert_array_equal(result.download(), values)
    np.testing.assert_array_equal(cast(Tensor.of(a), dtypes.F32).download(), a.astype(np.float32))


def test_a_representable_quotient_is_exact(context):
    quotient, divisor = np.random.default_rng(2).integers(1, 4096, (2, 4096)).astype(np.float32)
    result = elementwise("div_T(a, b)", a=Tensor.of(quotient * divisor), b=Tensor.of(divisor))
    np.testing.assert_array_equal(result.download(), quotient)


@given(workgroups=st.integers(1, 5000), limit=st.integers(1, 20))
def test_folded_grids_cover_each_workgroup_once(workgroups, limit):
    dispatches = list(fold(workgroups, limit))
    covered = [first + n for first, grid in dispatches for n in range(math.prod(grid))]
    assert [group for group in covered if group < workgroups] == list(range(workgroups))
    assert max(max(grid) for _, grid in dispatches) <= limit


def test_a_last_byte_is_padded_with_zeros_whatever_its_buffer_held():
    with Context().activate():
        copy(Tensor.of(np.full(8, 255), dtypes.U8)).download()
        nibbles = copy(Tensor.of(np.arange(9), dtypes.U4))
        stored = Tensor(nibbles.storage, dtypes.U8, (5,), (1,))
        assert stored.download().tolist() == [0x10, 0x32, 0x54, 0x76, 0x08]
