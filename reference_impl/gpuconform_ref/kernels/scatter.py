"""The scatter kernel. Updates of one position apply in their row-major order, so results repeat exactly."""

from dataclasses import dataclass

from gpuconform_ref.dtypes import BOOL
from gpuconform_ref.errors import Unsupported, require
from gpuconform_ref.kernels.elementwise import copy
from gpuconform_ref.kernels.sort import argsort
from gpuconform_ref.runtime.launch import launch
from gpuconform_ref.runtime.spec import Kernel
from gpuconform_ref.tensor import Tensor


@dataclass(frozen=True)
class Scatter(Kernel):
    template = "scatter.wgsl"
    reduction: str


def scatter(x: Tensor, positions: Tensor, updates: Tensor, reduction: str = "none") -> Tensor:
    """A copy of `x`, seen as rows, with a row of `updates` applied at each of the u32 `positions`."""
    if reduction not in ("none", "add", "mul", "min", "max", "mean"):
        raise Unsupported(f"reduction {reduction!r} is not implemented")
    require(updates.dtype is x.dtype, f"the updates are {updates.dtype}, not {x.dtype}")
    require(reduction != "mean" or x.dtype is not BOOL, "booleans have no mean")
    out = copy(x)
    if updates.size:
        positions = positions.reshape(-1)
        launch(
            Scatter(reduction),
            {"positions": positions, "order": argsort(positions), "updates": updates},
            {"out": out},
            {"count": positions.size, "inner": updates.size // positions.size},
            threads=updates.size,
        )
    return out
