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


def softmax(x: Tensor, axis: int, dtype: DType | None = None, *, log: bool = False) -> Tensor:
    """Computed in f32 and stored as `dtype`, by default x's. A row of nothing but -inf gives NaN."""
    length = x.shape[x.axis(axis)]
    out = Tensor.empty(x.shape, dtype or x.dtype)
    if out.size:
        rows, out_rows = out.size // length, out.move_axis(axis, -1)
        kernel = Softmax(team_for(rows, length, vector_width(length, out_rows)), log)
        launch_rows(kernel, rows, length, {"x": x.move_axis(axis, -1)}, {"out": out_rows})
    return out
