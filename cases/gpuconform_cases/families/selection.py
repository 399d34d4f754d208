"""Ops that scan, sort or select."""

from gpuconform_cases import sweeps
from gpuconform_cases.families.pieces import along, assume_axis
from gpuconform_cases.families.shapes import integers
from gpuconform_cases.family import family
from gpuconform_cases.graph import Graph, Value
from gpuconform_cases.values import Shape, choice, fixed, uniform

_FRAMES = [(3, 1), (1,), (4, 4), (0, 4), (2, 3, 4), (2, 1, 3, 2, 2), (68, 17)]


@family(
    "CumSum",
    bases=[{"exclusive": 1, "reverse": 1, "axis": 0}],
    dtype=sweeps.types(),
    length=[5, 1, 2, 4, 7, 0, 64, 129, 257, 2100],
    frame=_FRAMES,
    axis=[-1, 0, 1, -2],
    exclusive=[None, 0, 1],
    reverse=[None, 0, 1],
    axis_as=["i64", "i32", "vector", "fed"],
    opset=[21, 11],
    values=sweeps.SUMS,
)
def running(
    g: Graph,
    dtype: str,
    length: int,
    frame: Shape,
    axis: int,
    exclusive: int | None,
    reverse: int | None,
    axis_as: str,
) -> Value:
    assume_axis(g, axis, len(frame))
    # A longer sum of the larger profiles would overflow half precision.
    small = dtype == "f16" and length > 1000
    g.assume(dtype != "f16" or g.opset >= 14)
    x = g.input(dtype, along(frame, axis, length), choice([-2, -1, 1, 2]) if small else None)
    if axis_as == "fed":
        given = g.input("i64", (), fixed(axis))
    else:
        given = g.constant([axis]) if axis_as == "vector" else g.constant(axis, axis_as)
    return g.node("CumSum", x, given, exclusive=exclusive, reverse=reverse)


@family("CumSum", length=[257, 1300], reverse=[None, 1], values=["integers", "carry", "normal"])
def half(g: Graph, length: int, reverse: int | None) -> Value:
    return g.node("CumSum", g.input("f16", (3, length)), g.constant(1), reverse=reverse)


@family("CumSum", shape=[(150, 3), (3, 5, 70)], axis=[1, 0], values=["integers"], const=[False])
def lines(g: Graph, shape: Shape, axis: int) -> Value:
    """Many short lines, where the other families have few."""
    return g.node("CumSum", g.input("f32", shape), g.constant(axis))


@family(
    "CumProd",
    dtype=["f32", "i32", "i64"],
    shape=[(3, 5), (1, 1), (2, 3, 4), (2, 200)],
    axis=[1, 0],
    exclusive=[None, 1],
    reverse=[None, 1],
    opset=[26],
)
def product(
    g: Graph, dtype: str, shape: Shape, axis: int, exclusive: int | None, reverse: int | None
) -> Value:
    x = g.input(dtype, shape, choice([-2, -1, 0.5, 1] if dtype == "f32" else [-1, 1, 1, 3]))
    return g.node("CumProd", x, g.constant(axis), exclusive=exclusive, reverse=reverse)


@family(
    "TopK",
    bases=[
        {"values": "ties", "largest": 0, "length": 17},
        {"dtype": "f16", "length": 2100, "k": "all"},
    ],
    dtype=["f32", "f16", "i32", "i64"],
    length=[6, 1, 2, 7, 8, 17, 64, 65, 256, 257, 300, 1025, 2048, 2100, 4100],
    k=[3, 1, 0, "half", "all"],
    frame=_FRAMES[:-1],
    axis=[None, 0, 1, -2],
    largest=[None, 1, 0],
    fed=sweeps.FLAGS,
    opset=[21, 7, 10, 24],
    values=["normal", "large", "negative", "ties", "zeros", "lowest", "extreme"],
)
def best(
    g: Graph,
    dtype: str,
    length: int,
    k: int | str,
    frame: Shape,
    axis: int | None,
    largest: int | None,
    fed: bool,
) -> list[Value]:
    count = k if isinstance(k, int) else {"half": length // 2, "all": length}[k]
    g.assume(count <= length and (g.opset >= 11 or (largest is None and dtype == "f32")))
    if axis is not None:
        assume_axis(g, axis, len(frame))
    x = g.input(dtype, along(frame, -1 if axis is None else axis, length))
    if g.opset < 10:
        g.assume(count and not fed)
        return g.nodes("TopK", 2, x, k=count, axis=axis)
    return g.nodes("TopK", 2, x, integers(g, [count], fed=fed), axis=axis, largest=largest)


@family("TopK", dtype=sweeps.FLOATS, length=[6, 300], largest=[1, 0], ordered=[0, 1])
def any_order(g: Graph, dtype: str, length: int, largest: int, ordered: int) -> Value:
    """`sorted=0` leaves the order open, so a second TopK settles it."""
    k = g.constant([4])
    picked, _ = g.nodes("TopK", 2, g.input(dtype, (3, length)), k, largest=largest, sorted=ordered)
    return g.nodes("TopK", 2, picked, k)[0]


@family("TopK", rows=[66000], values=["normal"])
def many_rows(g: Graph, rows: int) -> list[Value]:
    """A workgroup for each row is more than one dimension of a grid holds."""
    return g.nodes("TopK", 2, g.input("f32", (rows, 3)), g.constant([2]))


@family("TopK", k=[7, -1], values=["normal"], const=[False])
def invalid(g: Graph, k: int) -> list[Value]:
    g.rejected = True
    return g.nodes("TopK", 2, g.input("f32", (3, 6)), integers(g, [k], fed=True))


@family(
    "Unique",
    bases=[{"axis": 0}],
    dtype=["f32", "i64", "i8"],
    shape=[(9, 2), (1,), (300,), (6, 2, 2)],
    axis=[None, 0, -1],
    ordered=[None, 0],
    outputs=[4, 1],
)
def unique(
    g: Graph, dtype: str, shape: Shape, axis: int | None, ordered: int | None, outputs: int
) -> list[Value]:
    return g.nodes("Unique", outputs, g.input(dtype, shape, choice([-3, 0, 2])), axis=axis, sorted=ordered)


@family(
    "NonZero", dtype=["f32", "i64", "u8", "bool"], shape=[(3, 5), (7,), (0, 4), (2, 1, 3, 2, 2), (33, 68)]
)
def nonzero(g: Graph, dtype: str, shape: Shape) -> Value:
    return g.node("NonZero", g.input(dtype, shape, choice([0, 0, 1, 7])))


@family(
    "Compress",
    dtype=["f32", "f16", "i64"],
    shape=[(5, 4), (7, 3, 5), (300, 4)],
    axis=[0, None, 1, -1],
    left_out=[0, 2],
)
def compress(g: Graph, dtype: str, shape: Shape, axis: int | None, left_out: int) -> Value:
    x = g.input(dtype, shape)
    return g.node("Compress", x, g.input("bool", [shape[axis or 0] - left_out]), axis=axis)


@family(
    "NonMaxSuppression",
    groups=[(1, 1), (2, 3), (9, 16)],
    boxes=[12, 1, 150],
    limit=[100, 2, 0],
    overlap=[0.3137, None, 1.0],
    least_score=[None, 0.5],
    centered=[None, 1],
)
def suppress(
    g: Graph,
    groups: Shape,
    boxes: int,
    limit: int,
    overlap: float | None,
    least_score: float | None,
    centered: int | None,
) -> Value:
    # Whole coordinates keep every overlap well away from the threshold.
    corners = g.input("f32", (groups[0], boxes, 4), choice(range(1, 7)))
    scores = g.input("f32", (*groups, boxes), uniform(0.1, 1))
    thresholds = [None if value is None else g.constant([value], "f32") for value in (overlap, least_score)]
    return g.node(g.op, corners, scores, g.constant([limit]), *thresholds, center_point_box=centered)
