"""A tensor on the device. Reshaping, transposing, slicing and broadcasting are views, and run nothing."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from types import EllipsisType

import numpy as np
from numpy.typing import ArrayLike

from gpuconform_ref import dtypes
from gpuconform_ref.dtypes import Array, DType
from gpuconform_ref.errors import InvalidModel, MissingCapability, Unsupported, require
from gpuconform_ref.runtime.commands import round_up
from gpuconform_ref.runtime.context import active, recording
from gpuconform_ref.runtime.map import launch_map
from gpuconform_ref.runtime.readback import Span
from gpuconform_ref.runtime.storage import Storage
from gpuconform_ref.runtime.view import View
from gpuconform_ref.runtime.walk import dense_strides, strides_for

Shape = tuple[int, ...]
Index = int | slice | EllipsisType | None

_MAX_ELEMENTS = 1 << 31
_MOST_BYTES_READ_TOGETHER = 1 << 26


@dataclass(frozen=True, eq=False, slots=True)
class Tensor(View):
    @staticmethod
    def empty(shape: Iterable[int], dtype: DType) -> "Tensor":
        """A tensor whose elements are whatever its pooled buffer held before, unless they share bytes."""
        shape = tuple(shape)
        require(min(shape, default=0) >= 0, f"shape {list(shape)} has a negative extent")
        if dtype in dtypes.READ_ONLY:
            raise Unsupported(f"results of type {dtype} are not implemented")
        if math.prod(shape) > _MAX_ELEMENTS:
            raise MissingCapability(f"shape {list(shape)} is beyond 32-bit indexing")
        storage = Storage(dtype, math.prod(shape))
        if dtype.bits < 8:
            # A store keeps the rest of its byte, which is padding or may be another launch's to write.
            launch_map("0u", {}, View(storage, dtypes.U32, (storage.size // 4,), (1,)), {})
        return Tensor(storage, dtype, shape, dense_strides(shape))

    @staticmethod
    def of(values: ArrayLike, dtype: DType | None = None) -> "Tensor":
        """Host values, which are uploaded when a kernel first reads them."""
        array = np.asarray(values, dtype.numpy if dtype else None)
        dtype = dtypes.from_numpy(array.dtype)
        return Tensor(Storage(dtype, array.size, array), dtype, array.shape, dense_strides(array.shape))

    def axis(self, axis: int) -> int:
        return normalize_axis(axis, self.rank)

    def view(self, shape: Iterable[int], strides: Iterable[int], offset: int = 0) -> "Tensor":
        """Any strided view. Strides count elements of the storage; `offset` is from this view's start."""
        return Tensor(self.storage, self.dtype, tuple(shape), tuple(strides), self.offset + offset)

    def reshape(self, *shape: int) -> "Tensor":
        """One extent may be -1. A view that no strides can express is copied first."""
        known = math.prod(extent for extent in shape if extent != -1)
        if shape.count(-1) == 1 and known:
            shape = tuple(self.size // known if extent == -1 else extent for extent in shape)
        if math.prod(shape) != self.size or min(shape, default=0) < 0:
            raise InvalidModel(f"cannot reshape {list(self.shape)} to {list(shape)}")
        strides = strides_for(self.walk, shape) if self.size else dense_strides(shape)
        if strides is None:
            return self.dense().view(shape, dense_strides(shape))
        return self.view(shape, strides)

    def permute(self, *order: int) -> "Tensor":
        order = tuple(map(self.axis, order))
        require(sorted(order) == list(range(self.rank)), f"{list(order)} does not permute {self.rank} axes")
        return self.view((self.shape[axis] for axis in order), (self.strides[axis] for axis in order))

    def move_axis(self, source: int, destination: int) -> "Tensor":
        order = list(range(self.rank))
        order.insert(self.axis(destination), order.pop(self.axis(source)))
        return self.permute(*order)

    def expand(self, *shape: int) -> "Tensor":
        if shape == self.shape:
            return self
        if broadcast_shape(self.shape, shape) != shape:
            raise InvalidModel(f"cannot broadcast {list(self.shape)} to {list(shape)}")
        kept = (0 if extent == 1 else step for extent, step in zip(self.shape, self.strides, strict=True))
        return self.view(shape, (*[0] * (len(shape) - self.rank), *kept))

    def __getitem__(self, index: Index | tuple[Index, ...]) -> "Tensor":
        """Basic indexing, as in numpy."""
        parts = list(index) if isinstance(index, tuple) else [index]
        gap = parts.index(...) if ... in parts else len(parts)
        named = sum(isinstance(part, int | slice) for part in parts)
        parts[gap : gap + 1] = [slice(None)] * (self.rank - named)
        axes = zip(self.shape, self.strides, strict=True)
        shape, strides, offset = [], [], 0
        for part in parts:
            extent, stride = (1, 0) if part is None else next(axes)
            if isinstance(part, int):
                require(-extent <= part < extent, f"index {part} is out of range for extent {extent}")
                offset += part % extent * stride
            else:
                taken = range(extent)[part] if isinstance(part, slice) else range(1)
                shape.append(len(taken))
                strides.append(stride * taken.step)
                offset += taken.start * stride if taken else 0
        return self.view(shape, strides, offset)

    def slice(self, axis: int, start: int | None, stop: int | None, step: int = 1) -> "Tensor":
        return self[(*[slice(None)] * self.axis(axis), slice(start, stop, step))]

    def reinterpret(self, dtype: DType) -> "Tensor":
        """The same bits as another type. The last axis scales with the element size."""
        source, shape = self.dense(), self.shape
        if dtype.bits != self.dtype.bits:
            shape = (*shape[:-1], shape[-1] * self.dtype.bits // dtype.bits)
        return Tensor(source.storage, dtype, shape, dense_strides(shape))

    def dense(self) -> "Tensor":
        """This tensor laid out row-major from the start of its storage, copied only if it is not."""
        if self.walk.is_dense:
            return self
        copy = Tensor.empty(self.shape, self.dtype)
        launch_map("x", {"x": self}, copy, {})
        return copy

    @property
    def span(self) -> Span:
        """Where the bytes of a dense tensor are. `decode` turns them into its values."""
        return self.storage.buffer(), round_up(max(self.dtype.bytes_for(self.size), 1), 16)

    def decode(self, data: Array) -> Array:
        return self.dtype.decode(data.data, self.size).reshape(self.shape)

    def download(self) -> Array:
        """The values as the device holds them."""
        return download([self])[0]

    def host(self) -> Array:
        """The values, for host code that needs a shape, an attribute or a branch. Never for arithmetic."""
        known = self.storage.host
        if known is not None and self.dtype is self.storage.dtype and self.walk.is_dense:
            return known.reshape(-1)[: self.size].reshape(self.shape)
        return self.download()

    def peek(self) -> Array:
        """Like `host`, for a choice that a kernel checks again, so that a plan holds for other values too."""
        context = active()
        source, recorder, context.recording = self.dense(), context.recording, None
        try:
            return source.host()
        finally:
            context.recording = recorder


def download(tensors: Sequence[Tensor]) -> list[Array]:
    """Their values, after one wait for the device. Large ones come alone, so that any buffer limit holds."""
    sources = [x.dense() if x.size else Tensor.empty(x.shape, x.dtype) for x in tensors]
    spans = [x.span for x in sources]
    if recorder := recording():
        for source in sources:
            recorder.note_host_read(source.storage)
    is_small = sum(size for _, size in spans) <= _MOST_BYTES_READ_TOGETHER
    groups = [spans] if spans and is_small else [[span] for span in spans]
    parts = [part for group in groups for part in active().commands.read(group)]
    return [x.decode(part) for x, part in zip(sources, parts, strict=True)]


def ints(values: Tensor | Sequence[int] | None) -> list[int]:
    """Integers that one opset passes as an attribute and another as an input."""
    if isinstance(values, Tensor):
        return [int(value) for value in values.host().reshape(-1)]
    return list(values or ())


def normalize_axis(axis: int, rank: int) -> int:
    if not -rank <= axis < rank:
        raise InvalidModel(f"axis {axis} is out of range for rank {rank}")
    return axis % rank


def broadcast_shape(*shapes: Shape) -> Shape:
    if len(set(shapes)) == 1:
        return shapes[0]
    try:
        return np.broadcast_shapes(*shapes)
    except ValueError:
        raise InvalidModel(f"shapes {[list(shape) for shape in shapes]} do not broadcast") from None
