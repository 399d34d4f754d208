"""Ops that rearrange, cut, join, repeat or pad a tensor."""

import itertools
from collections.abc import Sequence

from gpuconform_ref.dtypes import U32
from gpuconform_ref.errors import Unsupported, require
from gpuconform_ref.kernels.elementwise import concatenate, copy, elementwise
from gpuconform_ref.kernels.gather import take
from gpuconform_ref.ops.shapes import Ints, distinct_axes
from gpuconform_ref.registry import Node, op
from gpuconform_ref.tensor import Tensor, broadcast_shape, ints

# Where output position `i` reads, along an axis of extent `n`. `shift` moves the data's start to a
# multiple of `period`.
_PAD_SOURCES = {
    "edge": "min(max(i, before) - before, n - 1u)",
    "wrap": "(i + shift) % period",
    "reflect": "min((i + shift) % period, period - (i + shift) % period)",
}


@op
def Transpose(x: Tensor, *, perm: Sequence[int] | None = None) -> Tensor:
    return x.permute(*(reversed(range(x.rank)) if perm is None else perm))


@op
def Expand(x: Tensor, shape: Tensor) -> Tensor:
    return x.expand(*broadcast_shape(x.shape, _counts(shape, "shape")))


@op
def Tile(x: Tensor, repeats: Tensor) -> Tensor:
    counts = _counts(repeats, "repeats")
    require(len(counts) == x.rank, f"{len(counts)} repeats are given for rank {x.rank}")
    pairs = list(zip(counts, x.shape, strict=True))
    repeated = x.view(itertools.chain(*pairs), (step for stride in x.strides for step in (0, stride)))
    return repeated.reshape(*(count * extent for count, extent in pairs))


@op
def Slice(x: Tensor, starts: Ints, ends: Ints, axes: Ints = None, steps: Ints = None) -> Tensor:
    starts, ends = ints(starts), ints(ends)
    axes = distinct_axes(ints(axes) or range(len(starts)), x.rank)
    steps = ints(steps) or [1] * len(starts)
    require(len(starts) == len(ends) == len(axes) == len(steps), "its index inputs differ in length")
    require(0 not in steps, "a step is zero")
    for axis, start, end, step in zip(axes, starts, ends, steps, strict=True):
        # Going backwards from before the first element, Python takes nothing and ONNX takes that element.
        x = x.slice(axis, max(start, -x.shape[axis]), end, step)
    return x


@op
def Concat(first: Tensor, *others: Tensor, axis: int) -> Tensor:
    return concatenate([first, *others], axis)


@op
def Split(
    x: Tensor, split: Ints = None, *, axis: int = 0, num_outputs: int | None = None, node: Node
) -> list[Tensor]:
    extent, count, sizes = x.shape[x.axis(axis)], len(node.outputs), ints(split)
    if num_outputs is not None:
        require(not sizes, "both split and num_outputs are given")
        require(num_outputs == count, f"num_outputs is {num_outputs}, but it has {count} outputs")
        chunk = -(-extent // count)
        sizes = [*[chunk] * (count - 1), extent - chunk * (count - 1)]
    elif not sizes:
        require(node.opset < 18, "neither split nor num_outputs is given")
        sizes = [extent // count] * count
    require(len(sizes) == count, f"{len(sizes)} sizes are given for {count} outputs")
    require(min(sizes) >= 0, f"sizes {sizes} include a negative one")
    require(sum(sizes) == extent, f"sizes {sizes} do not add up to the extent {extent}")
    return [x.slice(axis, *ends) for ends in itertools.pairwise([0, *itertools.accumulate(sizes)])]


@op
def Pad(
    x: Tensor, pads: Ints, value: Tensor | float | None = None, axes: Ints = None, *, mode: str = "constant"
) -> Tensor:
    if mode != "constant" and mode not in _PAD_SOURCES:
        raise Unsupported(f"mode {mode!r} is not implemented")
    pads, axes = ints(pads), distinct_axes(range(x.rank) if axes is None else axes, x.rank)
    require(len(pads) == 2 * len(axes), f"{len(pads)} pads are given for {len(axes)} axes")
    margins = dict(zip(axes, zip(pads, pads[len(axes) :], strict=False), strict=True))
    if mode == "constant":
        fill = value if isinstance(value, Tensor) else Tensor.of(value or 0, x.dtype)
        require(
            fill.size == 1 and fill.dtype is x.dtype, "the pad value is not one element of the data's type"
        )
        return _pad_with(x, margins, fill.reshape())
    for axis, (before, after) in margins.items():
        x = _pad_from_data(x, axis, before, after, mode)
    return x


def _pad_with(x: Tensor, margins: dict[int, tuple[int, int]], fill: Tensor) -> Tensor:
    shape = [extent + sum(margins.get(axis, ())) for axis, extent in enumerate(x.shape)]
    out = inside = copy(fill, Tensor.empty(shape, x.dtype))
    for axis, (before, after) in margins.items():
        x, inside = _trimmed(x, axis, -before, -after), _trimmed(inside, axis, before, after)
    copy(x, inside)
    return out


def _pad_from_data(x: Tensor, axis: int, before: int, after: int, mode: str) -> Tensor:
    require(x.shape[axis] + min(before, 0) + min(after, 0) >= 0, f"the pads remove more than axis {axis} has")
    x = _trimmed(x, axis, -before, -after)
    n, before, after = x.shape[axis], max(before, 0), max(after, 0)
    if not before + after:
        return x
    require(n, f"axis {axis} is empty, so {mode} has nothing to pad it with")
    period = max(2 * n - 2, 1) if mode == "reflect" else n
    positions = Tensor.empty([before + n + after], U32)
    elementwise(_PAD_SOURCES[mode], positions, n=n, before=before, period=period, shift=-before % period)
    return take(x, positions, axis)


def _trimmed(x: Tensor, axis: int, before: int, after: int) -> Tensor:
    """A negative amount trims nothing."""
    return x.slice(axis, max(before, 0), max(x.shape[axis] - max(after, 0), 0))


@op
def CenterCropPad(x: Tensor, shape: Tensor, *, axes: Ints = None) -> Tensor:
    extents, axes = _counts(shape, "shape"), distinct_axes(range(x.rank) if axes is None else axes, x.rank)
    require(len(extents) == len(axes), f"{len(extents)} extents are given for {len(axes)} axes")
    growth = {axis: extent - x.shape[axis] for axis, extent in zip(axes, extents, strict=True)}
    margins = {axis: (int(by / 2), by - int(by / 2)) for axis, by in growth.items()}
    return _pad_with(x, margins, Tensor.of(0, x.dtype))


@op
def DepthToSpace(x: Tensor, *, blocksize: int, mode: str = "DCR") -> Tensor:
    n, depth, h, w = _image_shape(x, blocksize, mode)
    c = depth // blocksize**2
    if mode == "DCR":
        blocks = x.reshape(n, blocksize, blocksize, c, h, w).permute(0, 3, 4, 1, 5, 2)
    else:
        blocks = x.reshape(n, c, blocksize, blocksize, h, w).permute(0, 1, 4, 2, 5, 3)
    return blocks.reshape(n, c, h * blocksize, w * blocksize)


@op
def SpaceToDepth(x: Tensor, *, blocksize: int, mode: str = "DCR") -> Tensor:
    n, c, height, width = _image_shape(x, blocksize, mode)
    h, w = height // blocksize, width // blocksize
    order = (0, 3, 5, 1, 2, 4) if mode == "DCR" else (0, 1, 3, 5, 2, 4)
    return x.reshape(n, c, h, blocksize, w, blocksize).permute(*order).reshape(n, c * blocksize**2, h, w)


def _image_shape(x: Tensor, blocksize: int, mode: str) -> tuple[int, ...]:
    if mode not in ("DCR", "CRD"):
        raise Unsupported(f"mode {mode!r} is not implemented")
    require(x.rank == 4, f"the input has rank {x.rank}, not 4")
    require(blocksize > 0, f"blocksize {blocksize} is not positive")
    return x.shape


def _counts(values: Tensor, name: str) -> tuple[int, ...]:
    counts = ints(values)
    require(min(counts, default=0) >= 0, f"{name} {counts} has a negative entry")
    return tuple(counts)
