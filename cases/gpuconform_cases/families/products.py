"""MatMul, Gemm and Det."""

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from gpuconform_cases import sweeps
from gpuconform_cases.case import Array
from gpuconform_cases.family import Options, family
from gpuconform_cases.graph import Graph, Value
from gpuconform_cases.values import Shape, uniform

Size = tuple[int, int, int]
"""M, K and N."""

_BATCHES: list[tuple[Shape, Shape]] = [
    *[(shape, shape) for shape in [(2,), (1,), (2, 3), (20,), (300,), (0,), (2, 1, 2, 2)]],
    *[
        pair
        for a, b in [
            ((1,), (2,)), ((2,), ()), ((2, 3), ()), ((2, 3), (3,)), ((2, 3), (1, 1)), ((2, 1), (1, 3)),
            ((2, 3), (2, 1)), ((2, 1, 2), (3, 1)), ((0,), (1,)),
        ]
        for pair in [(a, b), (b, a)]
    ],
]  # fmt: skip

_DEEP, _WIDE, _WHOLE_TILES = (5, 772, 12), (70, 36, 516), (33, 48, 70)
_LAYERS: dict[str, Options] = {
    "dtype": sweeps.FLOATS,
    "size": [
        _DEEP,
        _WIDE,
        _WHOLE_TILES,
        (1, 512, 8),
        (17, 512, 34),
        (65, 33, 513),
        (70, 64, 516),
        (33, 48, 71),
    ],
    "values": ["signs", "normal"],
}
"""The least sizes at which runtimes split a sum, share tiles in a subgroup, or use its matrix units."""
_LAYER_BASES: list[dict[str, object]] = [{"size": _WIDE}, {"size": _WHOLE_TILES, "dtype": "f16"}]


def _operands(g: Graph, dtype: str, size: Size, trans_a: int = 0, trans_b: int = 0) -> tuple[Value, Value]:
    m, k, n = size
    return g.input(dtype, (k, m) if trans_a else (m, k)), g.input(dtype, (n, k) if trans_b else (k, n))


@family(
    "MatMul",
    bases=[{"m": 33, "k": 36, "n": 32}, {"dtype": "f16", "values": "integers", "m": 9, "k": 17, "n": 9}],
    dtype=[*sweeps.FLOATS, "i32", "u32", "i64"],
    m=[2, 1, 3, 4, 7, 8, 9, 16, 31, 32, 33, 65, 0],
    k=[*sweeps.residues(4), 16, 17, 31, 32, 33, 36, 64, 65, 0],
    n=[*sweeps.residues(4), 9, 31, 32, 33, 64, 65, 0],
    values=sweeps.SUMS,
    opset=[21, 12, 8],
)
def plain(g: Graph, dtype: str, m: int, k: int, n: int) -> Value:
    g.assume(g.opset > 8 or dtype in sweeps.FLOATS)
    return g.node("MatMul", *_operands(g, dtype, (m, k, n)))


@family(
    "MatMul",
    bases=[{"size": (16, 16, 16)}, {"size": (1, 9, 10), "dtype": "f16", "values": "integers"}],
    dtype=sweeps.FLOATS,
    batches=_BATCHES,
    size=[
        (2, 4, 4),
        (3, 5, 7),
        (2, 2, 6),
        (1, 4, 4),
        (1, 9, 10),
        (1, 16, 16),
        (16, 16, 16),
        (9, 9, 1),
        (2, 0, 4),
    ],
    values=["normal", "integers"],
)
def batched(g: Graph, dtype: str, batches: tuple[Shape, Shape], size: Size) -> Value:
    m, k, n = size
    return g.node("MatMul", g.input(dtype, (*batches[0], m, k)), g.input(dtype, (*batches[1], k, n)))


@family(
    "MatMul",
    bases=[{"k": 12}],
    dtype=sweeps.FLOATS,
    outer=[
        ((), ()),
        ((), (4,)),
        ((), (9,)),
        ((), (2, 4)),
        ((), (2, 3, 8)),
        ((4,), ()),
        ((2, 3), ()),
        ((2, 3, 9), ()),
    ],
    k=[4, 1, 5, 6, 12, 0],
)
def vector(g: Graph, dtype: str, outer: tuple[Shape, Shape], k: int) -> Value:
    """`outer` is each operand's shape without K, so an empty one makes a vector."""
    a, b = outer
    return g.node("MatMul", g.input(dtype, (*a, k)), g.input(dtype, (*b[:-1], k, *b[-1:])))


@family(
    ["MatMul", "Gemm"],
    bases=[{"dtype": "f16"}],
    corners=[{"dtype": "f16", "values": "signs", "size": size} for size in [(3, 2049, 5), (16, 1024, 16)]],
    dtype=sweeps.FLOATS,
    size=[
        (2, 256, 8), (1, 1024, 36), (3, 2049, 5), (1, 4100, 1), (16, 1024, 16), (17, 515, 35), (2051, 4, 4),
        (2, 4, 2052), (2, 3, 2051), (130, 68, 132),
    ],
    values=["integers", "carry", "normal", "signs"],
)  # fmt: skip
def long(g: Graph, dtype: str, size: Size) -> Value:
    """Whole numbers, so that one dropped term of a long sum shows."""
    return g.node(g.op, *_operands(g, dtype, size))


@family(
    "MatMul",
    bases=[{"dtype": "f16"}],
    dtype=sweeps.FLOATS,
    shape=[(200, 64, 64), (200, 128, 128)],
    values=["integers"],
    const=[False],
)
def wide_tiles(g: Graph, dtype: str, shape: Size) -> Value:
    """Enough results for a runtime to take its largest tiles, from few inputs."""
    batches, m, n = shape
    return g.node("MatMul", g.input(dtype, (batches // 10, 1, m, 16)), g.input(dtype, (10, 16, n)))


@family(
    "MatMul",
    bases=_LAYER_BASES,
    corners=[
        {"dtype": "f16", "size": (33, 48, 71), "const": True},
        {"dtype": "f16", "size": (33, 48, 71), "batches": ((2,), ()), "const": True},
        {"dtype": "f16", "size": (17, 512, 34), "batches": ((2,), (2,))},
        {"size": (65, 33, 513), "batches": ((2,), (2,))},
    ],
    **_LAYERS | {"size": [*_LAYERS["size"], (1, 2052, 20), (1, 2051, 64)]},
    batches=[((), ()), ((2,), (2,)), ((2,), ()), ((), (2,)), ((2, 1), (2,))],
)
def layer(g: Graph, dtype: str, batches: tuple[Shape, Shape], size: Size) -> Value:
    return batched(g, dtype, batches, size)


@family(
    ["MatMul", "Gemm"],
    corners=[{"size": (66, 16, 8130), "transposed": "a"}],
    size=[(65, 16, 8130), (66, 16, 8130)],
    transposed=lambda op: ["none", *["a", "b"] * (op == "Gemm")],
    values=["integers"],
    const=[False],
)
def many_tiles(g: Graph, size: Size, transposed: str) -> Value:
    """One matrix with enough of the largest tiles to fill a GPU, most of them partial."""
    flips = int(transposed == "a"), int(transposed == "b")
    return g.node(g.op, *_operands(g, "f16", size, *flips), transA=flips[0] or None, transB=flips[1] or None)


@family("MatMul", size=[(1, 8, 4), (1, 9, 1)], values=["integers"], const=[False])
def beyond_one_dispatch(g: Graph, size: Size) -> Value:
    """Each matrix takes a workgroup, and one dimension of a grid holds only 65,535."""
    m, k, n = size
    return g.node("MatMul", g.input("f32", (257, 1, m, k)), g.input("f32", (257, k, n)))


@family(["MatMul", "Gemm"], dtype=sweeps.FLOATS, side=[4, 5, 16, 33])
def squared(g: Graph, dtype: str, side: int) -> Value:
    x = g.input(dtype, (side, side))
    return g.node(g.op, x, x, x if g.op == "Gemm" else None)


@family(
    "Gemm",
    bases=[
        {"size": (20, 36, 40), "trans_b": 1},
        {"size": (20, 36, 40), "trans_a": 1, "alpha": 0.5, "beta": 2.0},
        {"size": (17, 33, 19), "dtype": "f16", "values": "integers"},
    ],
    dtype=sweeps.FLOATS,
    size=[
        (4, 4, 4), (1, 1, 1), (1, 8, 8), (3, 5, 7), (2, 6, 6), (5, 8, 12), (8, 5, 12), (8, 12, 5), (8, 8, 1),
        (17, 33, 19), (20, 36, 40), (32, 32, 32), (65, 64, 68), (2, 0, 4), (0, 4, 4), (4, 4, 0),
    ],
    c=["MxN", "none", "scalar", "1", "N", "1x1", "1xN", "Mx1"],
    trans_a=[0, 1],
    trans_b=[0, 1],
    alpha=[None, 0.5, -2.0, 0.0],
    beta=[None, 2.0, -0.25, 0.0],
    values=["normal", "integers", "large"],
    opset=[21, 11, 7],
)  # fmt: skip
def scaled(
    g: Graph,
    dtype: str,
    size: Size,
    c: str,
    trans_a: int,
    trans_b: int,
    alpha: float | None,
    beta: float | None,
) -> Value:
    g.assume(c != "none" or g.opset >= 11)
    a, b = _operands(g, dtype, size, trans_a, trans_b)
    extents = {"M": size[0], "N": size[2], "1": 1}
    bias = None if c == "none" else g.input(dtype, (extents[name] for name in c if name in extents))
    return g.node("Gemm", a, b, bias, transA=trans_a, transB=trans_b, alpha=alpha, beta=beta)


@family(
    "Gemm",
    bases=_LAYER_BASES,
    corners=[
        {"dtype": "f16", "size": _WHOLE_TILES, "trans_a": 1, "trans_b": 1},
        {"dtype": "f16", "size": (34, 512, 18), "trans_a": 1, "c": "MxN"},
        {"dtype": "f16", "size": (17, 512, 34), "trans_b": 1, "c": "Mx1"},
    ],
    **_LAYERS | {"size": [*_LAYERS["size"], (34, 512, 18)]},
    c=["N", "MxN", "none", "1", "Mx1"],
    trans_a=[0, 1],
    trans_b=[0, 1],
    alpha=[2.0, 1.0, 0.0],
    beta=[-3.0, 1.0, 0.0],
)
def scaled_layer(
    g: Graph, dtype: str, size: Size, c: str, trans_a: int, trans_b: int, alpha: float, beta: float
) -> Value:
    return scaled(g, dtype, size, c, trans_a, trans_b, alpha, beta)


@family(
    "Gemm", dtype=sweeps.FLOATS, n=[4, 3], c=[(), (1,), (2, 1), None], beta=[2.0, 1.0, 0.0], values=["normal"]
)
def no_terms(g: Graph, dtype: str, n: int, c: Shape | None, beta: float) -> Value:
    """With K = 0, only the scaled bias is left."""
    return g.node(
        "Gemm", *_operands(g, dtype, (2, 0, n)), None if c is None else g.input(dtype, c), beta=beta
    )


@family(
    ["MatMul", "Gemm"],
    shapes=lambda op: [
        ((2, 4), (5, 4)),
        *(
            [((2, 2, 4), (3, 4, 4)), ((), (1, 4))]
            if op == "MatMul"
            else [((2, 2, 4), (4, 4)), ((2, 4), (4, 4), (3,)), ((2, 4), (4, 4), (2, 2, 4))]
        ),
    ],
    values=["normal"],
    const=[False],
)
def invalid(g: Graph, shapes: tuple[Shape, ...]) -> Value:
    g.rejected = True
    return g.node(g.op, *(g.input("f32", shape) for shape in shapes))


def _well_conditioned(rng: Generator, shape: Shape, dtype: np.dtype[np.generic]) -> ArrayLike:
    """A dominant diagonal with its rows shuffled, so that elimination has to pivot."""
    side = shape[-1]
    noise: Array = np.asarray(uniform(-0.5, 0.5)(rng, shape, dtype))
    return rng.permutation(noise / side + np.eye(side) * rng.choice([-1.25, 1.25], shape), axis=-2)


@family(
    "Det",
    dtype=sweeps.FLOATS,
    batch=[(), (1,), (2, 3), (300,), (0,)],
    side=[3, 1, 2, 4, 5, 16],
    opset=[21, 22],
)
def square(g: Graph, dtype: str, batch: Shape, side: int) -> Value:
    return g.node("Det", g.input(dtype, (*batch, side, side), _well_conditioned))
