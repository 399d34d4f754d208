"""Strided index arithmetic, in the form in which it travels to a shader."""

import functools
from typing import NamedTuple

MAX_AXES = 16


class Walk(NamedTuple):
    """Maps a row-major logical index to a position in storage."""

    offset: int
    axes: tuple[tuple[int, int], ...]
    """(extent, stride), outermost first, with neighbours merged where they can be. Never empty."""

    @property
    def is_dense(self) -> bool:
        return self.offset == 0 and len(self.axes) == 1 and self.axes[0][1] == 1

    def is_aligned(self, width: int) -> bool:
        """Whether each run of `width` logical elements is one aligned run in storage."""
        *outer, (extent, stride) = self.axes
        return stride == 1 and not any(n % width for n in (extent, self.offset, *(s for _, s in outer)))


@functools.lru_cache(maxsize=4096)
def walk_of(shape: tuple[int, ...], strides: tuple[int, ...], offset: int = 0) -> Walk:
    axes: list[tuple[int, int]] = []
    for extent, stride in zip(shape, strides, strict=True):
        if extent == 1:
            continue
        if axes and axes[-1][1] == extent * stride:
            axes[-1] = (axes[-1][0] * extent, stride)
        else:
            axes.append((extent, stride))
    return Walk(offset, tuple(axes) or ((1, 1),))


def dense_strides(shape: tuple[int, ...]) -> tuple[int, ...]:
    strides = [1] * len(shape)
    for axis in reversed(range(len(shape) - 1)):
        strides[axis] = strides[axis + 1] * shape[axis + 1]
    return tuple(strides)


def strides_for(walk: Walk, shape: tuple[int, ...]) -> tuple[int, ...] | None:
    """Strides that visit the same positions under another shape, if there are any."""
    axes, strides = list(walk.axes), []
    left, stride = axes.pop()
    for extent in reversed(shape):
        if left == 1 and axes:
            left, stride = axes.pop()
        if left % extent:
            return None
        strides.append(stride)
        left, stride = left // extent, stride * extent
    return tuple(reversed(strides))
