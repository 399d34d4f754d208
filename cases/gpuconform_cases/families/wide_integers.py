"""Sums, products and orders of int64 that need the high word, and cannot overflow."""

from gpuconform_cases.family import family
from gpuconform_cases.graph import Graph, Value
from gpuconform_cases.values import uniform

_WIDE = uniform(-(2**40), 2**40)


@family("CumSum", length=[5, 257], const=[False])
def wide_sums(g: Graph, length: int) -> Value:
    return g.node(g.op, g.input("i64", (2, length), _WIDE), g.constant(1))


@family("TopK", length=[6, 300], largest=[1, 0], const=[False])
def wide_keys(g: Graph, length: int, largest: int) -> list[Value]:
    return g.nodes(g.op, 2, g.input("i64", (2, length), _WIDE), g.constant([3]), largest=largest)


@family("MatMul", wide=["left", "right"], k=[4, 33])
def wide_terms(g: Graph, wide: str, k: int) -> Value:
    left, right = (_WIDE if side == wide else uniform(-100, 100) for side in ("left", "right"))
    return g.node(g.op, g.input("i64", (3, k), left), g.input("i64", (k, 5), right))
