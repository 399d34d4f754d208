"""Transposes that get pushed through other ops, and reshapes, slices and gathers that get merged."""

import math

from gpuconform_cases.generator.draft import Draft
from gpuconform_cases.generator.motif import motif
from gpuconform_cases.generator.motifs.elementwise import activation, arithmetic
from gpuconform_cases.graph import Value

_END = 2**63 - 1


@motif(2, 3, 3, 4, weight=3)
def along_an_axis(d: Draft, x: Value) -> Value:
    """An op whose attributes or constants have to be permuted when a Transpose moves across it."""
    shape = d.shape(x)
    rank, axis = len(shape), d.axis(len(shape))
    some = sorted(d.rng.sample(range(rank), d.rng.randint(1, rank)), reverse=d.chance(0.2))
    match d.pick(
        "Reduce", "Arg", "Softmax", "Concat", "Split", "Pad", "Tile", "Gather", "Unsqueeze", "Squeeze"
    ):
        case "Reduce":
            op = d.pick("ReduceSum", "ReduceMean", "ReduceMax", "ReduceMin", "ReduceL2")
            return d.reduce(op, x, d.pick(some, [axis], None), keepdims=d.pick(0, 1))
        case "Arg":
            places = d.node(d.pick("ArgMax", "ArgMin"), x, axis=d.mostly(axis, None), keepdims=d.pick(0, 1))
            return d.cast(places, d.float_type)
        case "Softmax":
            return d.node(d.pick("Softmax", "LogSoftmax"), x, axis=d.mostly(axis, None))
        case "Concat":
            return d.node("Concat", *d.rng.sample([x, d.operand(shape)], 2), axis=axis)
        case "Split":
            d.assume(shape[axis] > 1)
            return d.multiple("Split", [True] * 2, x, d.constant([1, shape[axis] - 1]), axis=axis)[1]
        case "Pad":
            axes = some if d.opset >= 18 and d.chance(0.5) else None
            pads = d.constant([d.pick(0, 0, 1, 2) for _ in range(2 * len(axes or shape))])
            return d.node("Pad", x, pads, None, d.constant(axes) if axes else None)
        case "Tile":
            return d.node("Tile", x, d.constant([d.pick(1, 1, 2) for _ in shape]))
        case "Gather":
            return d.node(
                "Gather", x, d.constant(d.pick(0, -1) if d.chance(0.5) else d.pick([0], [-1, 0])), axis=axis
            )
        case "Unsqueeze":
            return d.node("Unsqueeze", x, d.constant(d.pick([axis], [0, -1], [rank, 1])))
    ones = [place for place, extent in enumerate(shape) if extent == 1]
    return d.node("Squeeze", x, d.constant(ones[:1]) if ones and d.chance(0.7) else None)


@motif(weight=1.5)
def sliced(d: Draft, x: Value) -> Value:
    """Often the whole, which makes it a node to remove."""
    rank = len(d.shape(x))
    axes = d.rng.sample(range(rank), d.pick(1, 1, rank))
    steps = [d.mostly(1, 2, 2, -1) for _ in axes]
    starts = [d.mostly(0, 1, -2) if step > 0 else -1 for step in steps]
    ends = [d.mostly(_END, -1, 3) if step > 0 else -_END for step in steps]
    return d.node("Slice", x, *map(d.constant, [starts, ends, axes, steps]))


@motif(4)
def resized(d: Draft, x: Value) -> Value:
    scales = d.pick([1, 1, 2, 2], [1, 1, 2, 1], [1, 2, 2, 1], [1, 1, 1, 1])
    return d.node("Resize", x, None, d.constant(scales, "f32"))


@motif(2, 3, 3, 4, 4, weight=5)
def between_transposes(d: Draft, x: Value) -> Value:
    perm = d.permutation(len(d.shape(x)))
    y = d.node("Transpose", x, perm=perm)
    for _ in range(d.pick(0, 1, 1, 1, 2)):
        y = d.pick(along_an_axis, along_an_axis, along_an_axis, sliced, reshaped, arithmetic, activation)(
            d, y
        )
        d.assume(d.shape(y))
    rank = len(d.shape(y))
    back = [perm.index(n) for n in range(rank)] if rank == len(perm) else d.permutation(rank)
    return d.node("Transpose", y, perm=d.mostly(back, d.permutation(rank), None))


@motif(weight=2)
def reshaped(d: Draft, x: Value) -> Value:
    for _ in range(d.pick(1, 1, 2, 3)):
        shape = d.shape(x)
        d.assume(shape)
        match d.pick("Reshape", "Reshape", "Reshape", "Flatten", "Unsqueeze"):
            case "Reshape":
                mixed = d.rng.sample(shape, len(shape))
                x = d.reshape(
                    x, d.pick(shape, mixed, [0, -1], [-1, shape[-1]], [*mixed, 1], [1, *shape], [-1])
                )
            case "Flatten":
                x = d.node("Flatten", x, axis=d.axis(len(shape)))
            case op:
                x = d.node(op, x, d.constant([d.axis(len(shape) + 1)]))
    return x


@motif(0, 1, 2, 3)
def expanded(d: Draft, x: Value) -> Value:
    return d.node("Expand", x, d.constant(d.pick(*d.broadcasts(d.shape(x)))))


@motif(2, 3, 4, weight=2)
def computed_shape(d: Draft, x: Value) -> Value:
    """A Reshape whose target is put together from extents, as exporters write it."""
    shape = d.shape(x)
    source = d.mostly(x, d.input([-extent for extent in shape[::-1]]), d.input([-extent for extent in shape]))
    if d.chance(0.3):
        source = d.cast(source, "i32") if d.chance(0.5) else d.node("Transpose", source)
    start = d.mostly(None, 1, -2) if d.opset >= 15 else None
    extents = d.node("Shape", source, start=start)

    def extent(place: int) -> Value:
        if d.chance(0.3):
            return d.node("Gather", extents, d.constant([place]))
        return d.node("Unsqueeze", d.node("Gather", extents, d.constant(place)), d.constant([0]))

    kept = d.pick(1, 1, 2)
    parts = [extent(d.mostly(place, 0, 1, -1)) for place in range(kept)]
    rest = d.constant(d.pick([-1], [-1, 1], [math.prod(shape[kept:])]))
    return d.node("Reshape", x, d.node("Concat", *d.mostly([*parts, rest], [rest, *parts]), axis=0))


@motif(2, 3, 4, weight=1.5)
def taken_apart(d: Draft, x: Value) -> Value:
    """Gathers and slices that together make a Split, or nearly."""
    shape = d.shape(x)
    axis = d.axis(len(shape))
    d.assume(1 < shape[axis] <= 4)

    def part(place: int) -> Value:
        match d.mostly(usual, "scalar", "list", "slice"):
            case "scalar":
                return d.node("Gather", x, d.constant(d.mostly(place, place - shape[axis])), axis=axis)
            case "list":
                return d.node("Gather", x, d.constant([place]), axis=axis)
        return d.node("Slice", x, *(d.constant([n]) for n in (place, place + d.mostly(1, 2), axis)))

    usual = d.pick("scalar", "list", "slice")
    parts = [part(place) for place in d.rng.sample(range(shape[axis]), shape[axis])]
    return d.node("Sub", parts[0], parts[1])


@motif(1, 2, 3)
def gathered_range(d: Draft, x: Value) -> Value:
    shape = d.shape(x)
    axis = d.axis(len(shape))
    last = shape[axis]
    start, end, step = d.pick(
        (0, last, 1), (0, last, 2), (1, last, 1), (last - 1, -1, -1), (-last, 0, 1), (-1, 1, 1)
    )
    limit = d.constant(end) if d.chance(0.2) else d.input((), end, end, "i64")
    return d.node("Gather", x, d.node("Range", d.constant(start), limit, d.constant(step)), axis=axis)


@motif(4)
def space_to_depth(d: Draft, x: Value) -> Value:
    d.assume(all(extent % 2 == 0 for extent in d.shape(x)[2:]))
    phases = [(0, 0), (0, 1), (1, 0), (1, 1)]
    ends = d.mostly([_END, _END], [2, 2])
    parts = [
        d.node("Slice", x, *map(d.constant, [phase, ends, [2, 3], [2, 2]]))
        for phase in d.pick(phases, d.rng.sample(phases, 4), d.rng.choices(phases, k=4))
    ]
    return d.node("Concat", *parts, axis=d.mostly(1, -3, 0))


@motif(2, 3, weight=0.5)
def unsqueezed_constant(d: Draft, x: Value) -> Value:
    vector, axes = d.weights(d.shape(x)[-2:-1]), d.pick([1], [-1], [0, -1], [2, 0])
    if d.opset < 13:
        column = d.node("Unsqueeze", vector, axes=axes)
    else:
        column = d.node("Unsqueeze", vector, d.constant(axes))
    return d.binary("Add", x, column)
