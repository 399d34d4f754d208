"""Binary and variadic arithmetic."""

from gpuconform_cases import sweeps
from gpuconform_cases.family import family
from gpuconform_cases.graph import Graph, Value
from gpuconform_cases.values import Shape


@family(
    ["Add", "Sub", "Mul"],
    bases=[{"dtype": "i64", "values": "large"}],
    dtype=sweeps.types(),
    shapes=sweeps.BROADCASTS,
    values=sweeps.EXTREMES,
)
def broadcast(g: Graph, dtype: str, shapes: tuple[Shape, Shape]) -> Value:
    return g.node(g.op, *(g.input(dtype, shape) for shape in shapes))
