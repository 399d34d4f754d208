"""Linear attention's recurrence. A state's columns never mix, so a thread takes some through all steps."""

from dataclasses import dataclass

from gpuconform_ref.runtime.launch import launch, vector_width
from gpuconform_ref.runtime.spec import Kernel
from gpuconform_ref.tensor import Tensor


@dataclass(frozen=True)
class Recurrence(Kernel):
    template = "recurrence.wgsl"
    width: int


def recur(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    kept: Tensor | None,
    rate: Tensor | None,
    state: Tensor,
    history: Tensor,
    gain: float,
) -> Tensor:
    """Step `state` [batch, heads, rows, columns] in place, and return what the queries read from it.

    The inputs are [batch, heads, steps, ...], and `q` may have several heads for each. At each step a
    row keeps the share `kept` of itself, and a `rate` brings in the delta rule. The last states
    fill `history`.
    """
    batch, heads, rows, columns = state.shape
    steps = k.shape[2]
    out = Tensor.empty((*q.shape[:3], columns), q.dtype)
    width = vector_width(columns, state, out)
    launch(
        Recurrence(width),
        {
            "queries": q.dense(),
            "keys": k.expand(batch, heads, steps, rows).dense(),
            "values": v.expand(batch, heads, steps, columns),
            "kept": kept and kept.expand(batch, heads, steps, rows).dense(),
            "rate": rate and rate.expand(batch, heads, steps, 1),
        },
        {"state": state, "out": out, "history": history if history.size else None},
        {
            "steps": steps,
            "rows": rows,
            "columns": columns // width,
            "readers": q.shape[1] // heads,
            "slots": history.shape[0],
            "slot_size": state.size // width,
            "gain": float(gain),
        },
        threads=batch * heads * columns // width,
        vectors=("values", "state", "out", "history") if width == 4 else (),
    )
    return out
