import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from gpuconform_ref.dtypes import I32
from gpuconform_ref.kernels.ragged import Requests
from gpuconform_ref.tensor import Tensor

REQUEST = st.tuples(st.integers(0, 4), st.integers(0, 3), st.integers(-2, 6), st.integers(-1, 6))
"""Its tokens, the rows of its past that it holds, the first row of its run, and that run's limit."""


@settings(max_examples=10)
@given(st.lists(REQUEST, min_size=1, max_size=4), st.sampled_from([1, 4]))
def test_a_run_takes_each_requests_past_and_then_its_tokens(context, requests, width):
    lengths, held, firsts, limits = zip(*requests, strict=True)
    bounds = np.cumsum([0, *lengths])
    tokens = np.arange(1, 1 + bounds[-1] * width, dtype=np.int32).reshape(-1, width)
    past = -np.arange(1, 1 + len(requests) * 3 * width, dtype=np.int32).reshape(-1, 3, width)
    wanted = np.zeros((len(requests), 5, width), np.int32)
    for n, (_, kept, first, limit) in enumerate(requests):
        rows = [*past[n, :kept], *tokens[bounds[n] : bounds[n + 1]]]
        for taken in range(min(5, limit)):
            wanted[n, taken] = rows[first + taken] if 0 <= first + taken < len(rows) else 0

    batch = Requests.between(Tensor.of(bounds, I32), len(tokens))
    held, firsts, limits = (Tensor.of(counts, I32) for counts in (held, firsts, limits))
    got = batch.run(Tensor.of(tokens), firsts, 5, Tensor.of(past), held, limits)
    np.testing.assert_array_equal(got.download(), wanted)
