"""Linear attention's recurrence. A state's columns never mix, so a thread takes some through all steps."""

from dataclasses import dataclass

from gpuconform_ref.dtypes import DType
from gpuconform_ref.errors import require
from gpuconform_ref.kernels.ragged import Requests
from gpuconform_ref.runtime.launch import launch, vector_width
from gpuconform_ref.runtime.spec import Kernel
from gpuconform_ref.tensor import Tensor


@dataclass(frozen=True)
class Recurrence(Kernel):
    template = "recurrence.wgsl"
    width: int
    keeps_updates: bool


def recur(
    qkv: tuple[Tensor, Tensor, Tensor],
    requests: Requests,
    kept: Tensor | None,
    rate: Tensor | None,
    state: Tensor,
    gain: float,
    dtype: DType,
    *,
    history: Tensor | None = None,
    keeps_updates: bool = False,
) -> Tensor:
    """Step `state` [requests, heads, rows, columns] in place, and return what the queries read from it.

    The inputs are [tokens, heads, ...], but neighbouring heads may share queries and keys, or each have
    several queries. At each step a row keeps the share `kept` of itself, and a `rate` brings in the delta
    rule. The last states fill `history`. With `keeps_updates`, each value becomes what its step added.
    """
    (q, k, v), (_, heads, rows, columns), tokens = qkv, state.shape, requests.tokens
    fits = q.shape[::2] == k.shape[::2] == (tokens, rows) and v.shape == (tokens, heads, columns)
    query_heads, key_heads = q.shape[1], k.shape[1]
    fits = fits and min(heads, query_heads, key_heads) > 0 and not heads % key_heads
    require(fits and not (heads % query_heads and query_heads % heads), "the inputs differ in shape")
    shares = kept.shape[2] if kept else 1
    require(shares in (1, rows), f"a head has {shares} decays for {rows} rows")
    out = Tensor.empty((tokens, max(heads, query_heads), columns), dtype)
    width = vector_width(columns, state, out)
    inputs = {
        "bounds": requests.bounds,
        "queries": q.dense(),
        "keys": k.dense(),
        "kept": kept and kept.expand(tokens, heads, shares),
        "rate": rate and rate.expand(tokens, heads),
    }
    outputs = {"state": state, "out": out, "history": history if history and history.size else None}
    (outputs if keeps_updates else inputs)["values"] = v
    launch(
        Recurrence(width, keeps_updates),
        inputs,
        outputs,
        {
            **requests.uniforms,
            "heads": heads,
            "query_heads": query_heads,
            "key_heads": key_heads,
            "rows": rows,
            "columns": columns // width,
            "shares": shares,
            "slots": history.shape[0] if history else 0,
            "slot_size": state.size // width,
            "gain": float(gain),
        },
        threads=requests.count * heads * columns // width,
        vectors=("values", "state", "out", "history") if width == 4 else (),
    )
    return out
