"""The scatter kernel. Updates of one position apply in their row-major order, so results repeat exactly."""

from dataclasses import dataclass

from gpuconform_ref.dtypes import BOOL, F32
from gpuconform_ref.errors import Unsupported, require
from gpuconform_ref.kernels.elementwise import cast, copy
from gpuconform_ref.kernels.sort import argsort
from gpuconform_ref.runtime.launch import launch
from gpuconform_ref.runtime.spec import Kernel
from gpuconform_ref.tensor import Tensor

_FEWEST_THREADS_IN_TURN = 4
_MOST_TURNS = 256


@dataclass(frozen=True)
class Update(Kernel):
    reduction: str


class Scatter(Update):
    """Sorts the updates by position, so that any number of them run at once."""

    template = "scatter.wgsl"


class ScatterInTurn(Update):
    """For many short lines of updates, or few wide ones. It needs no sort."""

    template = "scatter_in_turn.wgsl"


def scatter(
    x: Tensor, positions: Tensor, updates: Tensor, reduction: str = "none", axis: int | None = None
) -> Tensor:
    """A copy of `x`, seen as rows, with a row of `updates` applied at each of the u32 `positions`.

    `axis` promises that positions repeat only along it.
    """
    if reduction not in ("none", "add", "mul", "min", "max", "mean"):
        raise Unsupported(f"reduction {reduction!r} is not implemented")
    require(updates.dtype is x.dtype, f"the updates are {updates.dtype}, not {x.dtype}")
    require(reduction != "mean" or x.dtype is not BOOL, "booleans have no mean")
    if reduction in ("add", "mul") and x.dtype.is_float and x.dtype is not F32:
        # Else each turn would round to the narrow type.
        return cast(scatter(cast(x, F32), positions, cast(updates, F32), reduction, axis), x.dtype)
    out = copy(x)
    if not updates.size:
        return out
    inner, turns = updates.size // positions.size, positions.size if axis is None else positions.shape[axis]
    if reduction != "mean" and turns <= _MOST_TURNS and updates.size // turns >= _FEWEST_THREADS_IN_TURN:
        if axis is not None:
            positions, updates = (part.move_axis(axis, positions.rank - 1) for part in (positions, updates))
        inputs = {"positions": positions, "updates": updates}
        uniforms = {"count": turns, "inner": inner}
        launch(ScatterInTurn(reduction), inputs, {"out": out}, uniforms, threads=updates.size // turns)
    else:
        positions = positions.reshape(-1)
        inputs = {"positions": positions, "order": argsort(positions), "updates": updates}
        uniforms = {"count": positions.size, "inner": inner}
        launch(Scatter(reduction), inputs, {"out": out}, uniforms, threads=updates.size)
    return out
