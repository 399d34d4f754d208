"""Softmax and its logarithm, fused into one row kernel."""

from dataclasses import dataclass

from gpuconform_ref.dtypes import DType
from gpuconform_ref.kernels.rows import RowKernel, launch_rows, team_for
from gpuconform_ref.runtime.launch import vector_width
from gpuconform_ref.tensor import Tensor


@dataclass(frozen=True)
class Softmax(RowKernel):
    template = "softmax.wgsl"
    log: bool


def softmax(
    x: Tensor,
    axis: int,
    dtype: DType | None = None,
    *,
    log: bool = False,
    spans: Tensor | None = None,
    sink: Tensor | None = None,
) -> Tensor:
    """Computed in f32 and stored as `dtype`, by default x's. A row of nothing but -inf gives NaN.

    For attention, `spans` [..., 2] has the start and the end of what counts in each row, and a row in
    which nothing does gives zeros. `sink` has one more logit for each row.
    """
    length = x.shape[x.axis(axis)]
    out = Tensor.empty(x.shape, dtype or x.dtype)
    if out.size:
        rows, out_rows = out.size // length, out.move_axis(axis, -1)
        kernel = Softmax(team_for(rows, length, vector_width(length, out_rows)), log)
        each = out_rows.shape[:-1]
        inputs = {
            "x": x.move_axis(axis, -1),
            "spans": spans and spans.expand(*each, 2),
            "sink": sink and sink.expand(*each),
        }
        launch_rows(kernel, rows, length, inputs, {"out": out_rows}, per_row=("spans", "sink"))
    return out
