"""The fused kernel behind the norms: a residual sum, each row's statistics, then scale and bias."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from gpuconform_ref.dtypes import F32, DType
from gpuconform_ref.kernels.rows import RowKernel, launch_rows, team_for
from gpuconform_ref.runtime.launch import vector_width
from gpuconform_ref.tensor import Tensor


@dataclass(frozen=True)
class Normalize(RowKernel):
    template = "normalize.wgsl"
    centred: bool


class Normalized(NamedTuple):
    y: Tensor
    mean: Tensor | None
    inverse_deviation: Tensor | None
    total: Tensor | None
    """x + skip + skip_bias."""


def normalize(
    x: Tensor,
    axis: int,
    scale: Tensor | None = None,
    bias: Tensor | None = None,
    *,
    epsilon: float,
    centred: bool = True,
    skip: Tensor | None = None,
    skip_bias: Tensor | None = None,
    dtype: DType | None = None,
    keep_statistics: bool = False,
    keep_total: bool = False,
) -> Normalized:
    """Normalise over the axes from `axis` on: to unit variance if `centred`, else to unit mean square.

    The other tensors broadcast to `x`. Arithmetic is in f32, and `y` is stored as `dtype`, by default x's.
    """
    axis = x.axis(axis)
    rows, length = math.prod(x.shape[:axis]), math.prod(x.shape[axis:])
    y = Tensor.empty(x.shape, dtype or x.dtype)
    total = Tensor.empty(x.shape, x.dtype) if keep_total else None
    # One tensor for both, which keeps the kernel within eight bindings.
    statistics = Tensor.empty((2, *x.shape[:axis], *[1] * (x.rank - axis)), F32) if keep_statistics else None
    given = {"skip": skip, "skip_bias": skip_bias, "scale": scale, "bias": bias}
    repeated = {name: _period(tensor, x, axis) for name, tensor in given.items() if tensor}
    periods = {f"{name}_rows": math.prod(tensor.shape[:axis]) for name, tensor in repeated.items()}
    launch_rows(
        Normalize(team_for(rows, length, vector_width(length, y)), centred),
        rows,
        length,
        {"x": x, **repeated},
        {"y": y, "total": total, "statistics": statistics},
        {"epsilon": float(epsilon), "rows": rows, **periods},
        per_row=["statistics"],
    )
    return Normalized(y, statistics and statistics[0], statistics and statistics[1], total)


def _period(operand: Tensor, x: Tensor, axis: int) -> Tensor:
    """The broadcast operand's rows until they repeat. Those are usually dense, and so fast to read."""
    whole = operand.expand(*x.shape)
    for leading in range(axis):
        if whole.strides[leading] and whole.shape[leading] > 1:
            break
        whole = whole.slice(leading, 0, 1)
    return whole
