"""Ops that rearrange, repeat or pad a tensor."""

from gpuconform_cases import sweeps
from gpuconform_cases.families.shapes import MOVED, integers, moved
from gpuconform_cases.family import family
from gpuconform_cases.graph import Graph, Value
from gpuconform_cases.values import Shape

_PERMUTATIONS = [
    ((2, 3, 4), (0, 2, 1)), ((2, 3, 4), (0, 1, 2)), ((2, 3, 4), (1, 0, 2)), ((2, 3, 4), (1, 2, 0)),
    ((2, 3, 4), (2, 0, 1)), ((2, 3, 4), None), ((3, 3, 3), (1, 2, 0)), ((3, 3, 3), (2, 0, 1)),
    ((), None), ((5,), None), ((1, 5), None), ((3, 1, 5), (2, 1, 0)), ((1, 3, 5), (2, 0, 1)),
    ((3, 5, 1), (2, 0, 1)), ((2, 0, 4), (0, 2, 1)),
    ((2, 3, 4, 5), (0, 2, 3, 1)), ((2, 3, 4, 5), (0, 3, 1, 2)), ((2, 3, 4, 5), (2, 3, 1, 0)),
    ((2, 3, 4, 5), (0, 2, 1, 3)), ((2, 3, 4, 5), (3, 2, 0, 1)), ((1, 3, 4, 5), (0, 2, 3, 1)),
    ((1, 3, 4, 5), (0, 3, 1, 2)), ((1, 1, 4, 5), (0, 3, 1, 2)), ((3, 1, 1, 5), (2, 3, 1, 0)),
    ((1, 17, 9, 8), (0, 2, 3, 1)), ((4, 9, 5, 8), (0, 2, 1, 3)), ((2, 3, 2, 3, 2), (4, 0, 3, 1, 2)),
    ((1, 2, 3, 4, 5), (0, 2, 3, 4, 1)), ((2, 3, 2, 1, 3, 2), (0, 3, 4, 1, 5, 2)), ((2,) * 9, None),
]  # fmt: skip


@family("Transpose", dtype=sweeps.types(), layout=_PERMUTATIONS, opset=[21, 7, 25], values=MOVED)
def permute(g: Graph, dtype: str, layout: tuple[Shape, Shape | None]) -> Value:
    return g.node("Transpose", moved(g, dtype, layout[0]), perm=layout[1])


@family(
    "Transpose",
    bases=[{"dtype": "f16", "rows": 33, "columns": 65}],
    dtype=["f32", "f16", "i32", "i64"],
    rows=[5, 1, 4, 15, 16, 17, 33, 2049],
    columns=[6, 1, 4, 15, 16, 17, 32, 65],
)
def matrix(g: Graph, dtype: str, rows: int, columns: int) -> Value:
    return g.node("Transpose", moved(g, dtype, (rows, columns)), perm=[1, 0])


_EXPANSIONS = [
    ((3, 1), (3, 4)), ((3, 1), (3, 5)), ((3, 1), (3, 6)), ((1, 4), (3, 4)), ((1, 5), (3, 5)),
    ((4, 1), (4, 3)), ((3, 4), (3, 4)), ((3, 4), (1, 1)), ((3, 5), (5,)), ((3, 1), (2, 1, 8)),
    ((2, 1, 4), (3, 1)), ((), ()), ((), (4,)), ((1,), (7,)), ((4,), ()), ((1, 4), (0, 4)), ((0, 1), (1, 4)),
    ((2, 1, 3, 1, 2), (2, 1, 2, 3, 2, 1)), ((33, 1), (33, 68)), ((1, 1), (2, 2049)),
]  # fmt: skip


@family(
    "Expand",
    bases=[{"dtype": "bool"}, {"dtype": "u8"}],
    dtype=sweeps.types(),
    shapes=_EXPANSIONS,
    fed=sweeps.FLAGS,
    opset=[21, 8],
    values=MOVED,
)
def expand(g: Graph, dtype: str, shapes: tuple[Shape, Shape], fed: bool) -> Value:
    return g.node("Expand", moved(g, dtype, shapes[0]), integers(g, shapes[1], fed=fed))


_TILINGS = [
    ((2, 4), (2, 3)), ((2, 4), (1, 1)), ((2, 4), (3, 1)), ((2, 4), (1, 2)), ((3, 5), (2, 2)),
    ((3, 1), (1, 4)), ((2, 3), (2, 4)), ((7,), (3,)), ((), ()), ((2, 4), (0, 2)), ((2, 0), (2, 2)),
    ((2, 3, 2), (2, 1, 3)), ((2, 1, 3, 1, 2), (1, 2, 2, 3, 1)), ((3,), (700,)), ((33, 34), (2, 2)),
]  # fmt: skip


@family("Tile", dtype=sweeps.types(), tiling=_TILINGS, fed=sweeps.FLAGS, opset=[21, 7], values=MOVED)
def tile(g: Graph, dtype: str, tiling: tuple[Shape, Shape], fed: bool) -> Value:
    return g.node("Tile", moved(g, dtype, tiling[0]), integers(g, tiling[1], fed=fed))


@family(["Expand", "Tile"], counts=[(-2, 4), (3, 3, 3)], values=["normal"], const=[False])
def invalid(g: Graph, counts: Shape) -> Value:
    g.rejected = True
    return g.node(g.op, g.input("f32", (2, 4)), integers(g, counts, fed=True))


# The data's shape, the pads, and the axes that they apply to.
_PADDINGS = {
    "plain": ((3, 4), (1, 2, 2, 1), None),
    "none": ((3, 4), (0, 0, 0, 0), None),
    "before": ((3, 5), (2, 3, 0, 0), None),
    "after": ((3, 5), (0, 0, 2, 4), None),
    "whole": ((3, 4), (3, 4, 3, 4), None),
    "beyond": ((3, 4), (7, 9, 8, 10), None),
    "crop": ((4, 6), (-1, -2, -1, -1), None),
    "crop-before": ((4, 6), (-1, -2, 1, 2), None),
    "crop-after": ((4, 6), (1, 2, -1, -2), None),
    "crop-all": ((3, 4), (-1, 0, -2, 0), None),
    "unit": ((1, 4), (2, 1, 1, 1), None),
    "rank1": ((5,), (3, 2), None),
    "image": ((2, 3, 4, 5), (0, 0, 1, 2, 0, 0, 2, 1), None),
    "rank5": ((2, 2, 3, 2, 3), (1, 0, 2, 0, 1, 0, 1, 0, 1, 2), None),
    "empty-padded": ((0, 4), (1, 0, 2, 0), None),
    "empty-unpadded": ((0, 4), (0, 1, 0, 2), None),
    "axes": ((3, 4, 5), (1, 2), (1,)),
    "axes-reordered": ((3, 4, 5), (3, 1, 0, 2), (-1, 0)),
    "long": ((2049,), (5, 6), None),
    "big": ((33, 68), (3, 5, 4, 7), None),
}


@family(
    "Pad",
    bases=[{"mode": mode} for mode in ("reflect", "edge", "wrap")],
    dtype=sweeps.types(),
    padding=_PADDINGS,
    mode=[None, "constant", "reflect", "edge", "wrap"],
    fill=[3.0, None, -1.5, 60000.0, float("-inf")],
    opset=[21, 7, 11, 18, 25],
)
def pad(
    g: Graph, dtype: str, padding: tuple[Shape, Shape, Shape | None], mode: str | None, fill: float | None
) -> Value:
    shape, pads, axes = padding
    g.assume((axes is None or g.opset >= 18) and (mode != "wrap" or g.opset >= 19))
    g.assume(dtype[0] == "f" or (g.opset >= 13 and fill in (None, 3)))
    if mode not in (None, "constant"):
        g.assume(fill in (None, 3) and padding != _PADDINGS["crop-all"])
        for place, axis in enumerate(axes or range(len(shape))):
            margins = pads[place :: len(pads) // 2]
            kept = shape[axis] + sum(min(margin, 0) for margin in margins)
            # ONNX does not say what lies beyond one reflection.
            g.assume(max(margins) <= 0 or kept > (max(margins) if mode == "reflect" else 0))
    x = moved(g, dtype, shape)
    if g.opset < 11:
        return g.node("Pad", x, mode=mode, value=fill, pads=pads)
    value = None if fill is None else g.constant(fill, dtype)
    return g.node("Pad", x, g.constant(pads), value, g.constant(axes) if axes else None, mode=mode)


@family(
    "Pad",
    dtype=sweeps.types(),
    fill_shape=[(), (1,)],
    axes_type=["i64", "i32"],
    values=MOVED,
)
def fed(g: Graph, dtype: str, fill_shape: Shape, axes_type: str) -> Value:
    x, pads, fill = moved(g, dtype, (3, 5)), integers(g, (2, 1), fed=True), moved(g, dtype, fill_shape)
    return g.node("Pad", x, pads, fill, integers(g, [-1], fed=True, dtype=axes_type))


@family(
    "CenterCropPad",
    dtype=["f32", "i64"],
    target=[(3, 8), (2, 3), (8, 9), (5, 6), (1, 1)],
    axes=[None, (1, 0), (-2, -1)],
)
def center(g: Graph, dtype: str, target: Shape, axes: Shape | None) -> Value:
    return g.node("CenterCropPad", moved(g, dtype, (5, 6)), g.constant(target), axes=axes)


@family(
    "DepthToSpace",
    bases=[{"mode": "CRD"}],
    dtype=["f32", "f16", "u8"],
    mode=[None, "DCR", "CRD"],
    block=[2, 1, 3, 4],
    batch=[1, 2, 0],
    channels=[2, 1, 3, 4],
    image=[(2, 3), (1, 1), (4, 4), (5, 1), (0, 2), (17, 18)],
    opset=[21, 7, 11, 28],
)
def blocks(
    g: Graph, dtype: str, mode: str | None, block: int, batch: int, channels: int, image: Shape
) -> Value:
    g.assume(g.opset >= 11 or (mode is None and dtype != "u8"))
    return g.node(g.op, moved(g, dtype, (batch, channels * block**2, *image)), blocksize=block, mode=mode)


@family("SpaceToDepth", dtype=sweeps.FLOATS, block=[2, 1, 3], batch=[1, 2], channels=[2, 1, 3], opset=[21, 7])
def patches(g: Graph, dtype: str, block: int, batch: int, channels: int) -> Value:
    return g.node(g.op, moved(g, dtype, (batch, channels, 2 * block, 3 * block)), blocksize=block)


@family("SpaceToDepth", mode=["CRD", "DCR"], opset=[28], values=["normal"])
def channel_order(g: Graph, mode: str) -> Value:
    return g.node(g.op, moved(g, "f32", (1, 3, 4, 6)), blocksize=2, mode=mode)
