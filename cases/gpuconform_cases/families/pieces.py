"""Slice, Concat and Split."""

from gpuconform_cases import sweeps
from gpuconform_cases.families.shapes import MOVED, integers, moved, with_list
from gpuconform_cases.family import family
from gpuconform_cases.graph import Graph, Value
from gpuconform_cases.values import Shape

_FAR = 2**63 - 1
_WORD = 2**32

# A start, an end and a step.
_RANGES = {
    "inner": (1, 5, None), "all": (0, _FAR, 1), "one": (3, 4, 1), "three": (2, 5, 1),
    "from-end": (-5, -1, 1), "clamped": (-100, 100, 1), "empty": (3, 3, 1), "crossed": (5, 2, 1),
    "past-end": (100, 200, 1), "step2": (0, 8, 2), "step3": (1, _FAR, 3), "step-over": (1, 8, 100),
    "reversed": (-1, -_FAR - 1, -1), "backwards": (6, 1, -1), "backwards-to-first": (5, 0, -1),
    "backwards2": (100, -100, -2), "backwards3": (-2, 0, -3), "backwards-crossed": (1, 5, -1),
    "backwards-from-first": (0, -100, -1), "backwards-from-before": (-100, -200, -1),
    "backwards-over": (6, -100, -100), "wide-end": (1, _WORD + 2, 1), "wide-start": (2 - _WORD, 5, 1),
    "wide-step": (1, 8, _WORD + 2), "wide-step-backwards": (6, 0, -_WORD - 2),
}  # fmt: skip


def along(shape: Shape, axis: int, extent: int) -> Shape:
    """`shape` with another extent at `axis`."""
    axis %= len(shape)
    return (*shape[:axis], extent, *shape[axis + 1 :])


def assume_axis(g: Graph, axis: int, rank: int) -> None:
    """Counting from the end came with opset 11."""
    g.assume((-rank if g.opset >= 11 else 0) <= axis < rank)


@family(
    "Slice",
    bases=[{"span": "backwards2", "axis": 0, "shape": (7, 4)}],
    dtype=sweeps.types(),
    shape=[
        (3, 8),
        (7, 4),
        (5, 7),
        (1, 1),
        (0, 8),
        (3, 0),
        (2, 6, 3),
        (2, 7, 1, 2, 2, 3),
        (2, 2049),
        (68, 33),
    ],
    span=_RANGES,
    axis=[1, 0, -1, -2],
    index=["i64", "i32"],
    fed=sweeps.FLAGS,
    opset=[21, 7, 10, 11],
    values=MOVED,
)
def one_axis(
    g: Graph, dtype: str, shape: Shape, span: tuple[int, int, int | None], axis: int, index: str, fed: bool
) -> Value:
    start, end, step = span
    assume_axis(g, axis, len(shape))
    x = moved(g, dtype, shape)
    if g.opset < 10:
        g.assume(step in (None, 1) and index == "i64" and not fed)
        return g.node("Slice", x, starts=[start], ends=[end], axes=[axis])
    numbers = [start, end, axis] if step is None else [start, end, axis, step]
    g.assume(index == "i64" or max(map(abs, numbers)) < 2**31)
    return g.node("Slice", x, *(integers(g, [number], fed=fed, dtype=index) for number in numbers))


@family(
    "Slice",
    bases=[{"axes": (2, 0), "steps": (-2, 1)}],
    dtype=sweeps.FLOATS,
    shape=[(5, 6, 7), (4, 4, 4), (5, 1, 4, 2, 3), (9, 12, 16)],
    axes=[None, (0, 1), (1, 0), (0, 2), (2, 0), (-1, -2), (1, -3)],
    steps=[None, (1, 1), (2, 3), (1, -1), (-2, 1), (-1, -1)],
)
def several_axes(g: Graph, dtype: str, shape: Shape, axes: Shape | None, steps: Shape | None) -> Value:
    spans = [(place, 4 + place) if step > 0 else (-1, place) for place, step in enumerate(steps or (1, 1))]
    lists = [*zip(*spans, strict=True), axes, steps]
    return g.node("Slice", moved(g, dtype, shape), *(g.constant(part) if part else None for part in lists))


_LENGTHS = {
    "mixed": (4, 3, 1, 2), "fours": (4, 8), "equal": (2,), "ones": (1,), "first-empty": (0, 3, 4),
    "later-empty": (3, 0, 0, 4), "all-empty": (0,), "long": (2049, 3),
}  # fmt: skip
_FRAMES = [(2, 1), (1,), (4, 4), (3, 5), (0, 4), (2, 3, 4), (2, 1, 3, 2, 2), (68, 33, 4)]


def _sizes(lengths: Shape, parts: int) -> list[int]:
    return [lengths[part % len(lengths)] for part in range(parts)]


@family(
    "Concat",
    bases=[{"dtype": "i64"}, {"dtype": "f16", "parts": 9, "axis": 0, "frame": (4, 4)}],
    dtype=sweeps.types(),
    parts=sweeps.ARITIES,
    lengths=_LENGTHS,
    frame=_FRAMES,
    axis=[-1, 0, 1, -2],
    repeated=sweeps.FLAGS,
    opset=[21, 7],
    values=MOVED,
)
def join(g: Graph, dtype: str, parts: int, lengths: Shape, frame: Shape, axis: int, repeated: bool) -> Value:
    g.assume(-len(frame) <= axis < len(frame))
    inputs = [moved(g, dtype, along(frame, axis, size)) for size in _sizes(lengths, parts)]
    if repeated:
        inputs += inputs[:1]
    return g.node("Concat", *inputs, axis=axis if g.opset >= 11 else axis % len(frame))


@family(
    "Split",
    bases=[{"dtype": "f16", "parts": 9, "axis": 0, "frame": (4, 4)}],
    dtype=sweeps.types(),
    parts=sweeps.ARITIES,
    lengths=_LENGTHS,
    frame=_FRAMES,
    axis=[-1, None, 0, 1, -2],
    opset=[21, 11, 13],
    values=MOVED,
)
def sized(g: Graph, dtype: str, parts: int, lengths: Shape, frame: Shape, axis: int | None) -> list[Value]:
    assume_axis(g, axis or 0, len(frame))
    sizes = _sizes(lengths, parts)
    inputs, attributes = with_list(g, "split", sizes, 13)
    x = moved(g, dtype, along(frame, axis or 0, sum(sizes)))
    return g.nodes("Split", parts, x, *inputs, axis=axis, **attributes)


@family(
    "Split",
    bases=[{"opset": 13, "extent": 12}],
    dtype=["f32", "f16", "i32"],
    extent=[8, 5, 7, 10, 11, 12, 24],
    parts=[2, 1, 3, 4, 6],
    axis=[1, 0],
    opset=[21, 7, 13],
)
def even(g: Graph, dtype: str, extent: int, parts: int, axis: int) -> list[Value]:
    is_counted = g.opset >= 18
    g.assume(-(-extent // parts) * (parts - 1) < extent if is_counted else extent % parts == 0)
    x = moved(g, dtype, along((3, 3), axis, extent))
    return g.nodes("Split", parts, x, axis=axis, num_outputs=parts if is_counted else None)


_BAD_SPLITS = {
    "negative": ((8, -2), 1), "negative-first": ((-2, 8), 1), "short": ((2, 3), 1), "long": ((4, 3), 1),
    "too-many": ((2, 2, 2), 1), "wide": ((_WORD + 2, 4), 1), "wide-negative": ((_WORD + 2, 4 - _WORD), 1),
    "axis-high": ((2, 4), 2), "axis-low": ((2, 4), -3),
}  # fmt: skip


@family(
    "Split",
    bases=[{"fed": True}],
    fault=_BAD_SPLITS,
    fed=sweeps.FLAGS,
    opset=[21, 11],
    values=["normal"],
    const=[False],
)
def invalid(g: Graph, fault: tuple[Shape, int], fed: bool) -> list[Value]:
    g.rejected = True
    (sizes, axis), x = fault, g.input("f32", (2, 6))
    if g.opset < 13:
        g.assume(not fed)
        return g.nodes("Split", 2, x, split=sizes, axis=axis)
    return g.nodes("Split", 2, x, integers(g, sizes, fed=fed), axis=axis)


@family("Concat", second=[(3, 4), (2, 4, 1)], values=["normal"], const=[False])
def mismatched(g: Graph, second: Shape) -> Value:
    g.rejected = True
    return g.node("Concat", g.input("f32", (2, 4)), g.input("f32", second), axis=1)
