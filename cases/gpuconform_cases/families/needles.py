"""One element decides the result, at an end of a long row. Random values rarely put it there."""

import numpy as np

from gpuconform_cases.family import family
from gpuconform_cases.graph import Graph, Value
from gpuconform_cases.values import fixed


@family(["ArgMax", "ArgMin"], length=[64, 65, 256, 2048], place=[-1, 0, -2])
def needle(g: Graph, length: int, place: int) -> Value:
    row = np.linspace(1, 2, length)[np.arange(length) * 7 % length]
    row[place] = 3 if g.op == "ArgMax" else -3
    return g.node(g.op, g.input("f32", (2, length), fixed(row)), axis=1)
