import numpy as np
import pytest

from gpuconform_ref.dtypes import E4M3, F32, READ_ONLY
from gpuconform_ref.errors import Unsupported
from gpuconform_ref.kernels.elementwise import cast, elementwise
from gpuconform_ref.tensor import Tensor


def every(dtype):
    return np.arange(1 << dtype.bits, dtype=np.uint8).view(dtype.numpy)


@pytest.mark.parametrize("dtype", READ_ONLY, ids=str)
def test_every_small_float_is_decoded_and_none_is_stored(context, dtype):
    decoded = cast(Tensor.of(every(dtype)), F32)
    np.testing.assert_array_equal(decoded.download(), every(dtype).astype(np.float32))
    with pytest.raises(Unsupported, match=dtype.name):
        cast(decoded, dtype)


def test_rounding_to_a_byte_takes_ties_to_even_and_saturates(context):
    levels = every(E4M3)[:127].astype(np.float32)
    ties = (levels[1:] + levels[:-1]) / 2
    x = np.float32([*levels, *ties, *np.nextafter(ties, 0), *-np.nextafter(ties, 1000), 1e6, np.nan])
    got = elementwise("rounded_to_e4m3(x)", x=Tensor.of(x)).download()
    np.testing.assert_array_equal(got, x.clip(-448, 448).astype(E4M3.numpy).astype(np.float32))
