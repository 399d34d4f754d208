"""One element of a long row decides the result. Random values rarely put it where a kernel overlooks it."""

import numpy as np

from gpuconform_cases.family import family
from gpuconform_cases.graph import Graph, Value
from gpuconform_cases.values import fixed


@family(["ArgMax", "ArgMin"], length=[64, 65, 256, 2048], place=[-1, 0, -2])
def needle(g: Graph, length: int, place: int) -> Value:
    row = np.linspace(1, 2, length)[np.arange(length) * 7 % length]
    row[place] = 3 if g.op == "ArgMax" else -3
    return g.node(g.op, g.input("f32", (2, length), fixed(row)), axis=1)


@family(
    ["ReduceMax", "ReduceMin"],
    dtype=["f32", "f16", "i32", "bool"],
    length=[65, 64, 260],
    rows=[64, 3],
    const=[False],
)
def diagonal(g: Graph, dtype: str, length: int, rows: int) -> Value:
    """Each row has it in another of the last places."""
    x = np.eye(length, dtype=bool)[-rows:] ^ (g.op == "ReduceMin")
    return g.node(g.op, g.input(dtype, x.shape, fixed(x)), g.constant([1]))
