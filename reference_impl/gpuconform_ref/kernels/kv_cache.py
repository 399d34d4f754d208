"""A key or value cache, [batch, heads, positions, width]: full-length or windowed, float or quantised."""

from typing import NamedTuple

from gpuconform_ref.dtypes import F32, I8, U4, U8, DType
from gpuconform_ref.errors import Unsupported, require
from gpuconform_ref.kernels.elementwise import copy, elementwise, full
from gpuconform_ref.tensor import Tensor


class Progress(NamedTuple):
    """One batch entry's step, in absolute positions."""

    first_query: int
    cached: int
    total: int


class Encoding(NamedTuple):
    """How a cache holds its values: as floats, or as multiples of `scale`."""

    dtype: DType
    scale: Tensor | None = None

    @staticmethod
    def of(cache: Tensor, granularity: str, scale: Tensor | None, bits: int) -> "Encoding":
        if granularity == "NONE":
            require(cache.dtype.is_float, "an integer cache needs a quantisation type")
            return Encoding(cache.dtype)
        if granularity not in ("PER_TENSOR", "PER_CHANNEL") or (cache.dtype, bits) not in ((I8, 8), (U8, 4)):
            raise Unsupported(f"a {granularity} cache of {bits} bits in {cache.dtype} is not implemented")
        require(scale, "a quantised cache needs its scale")
        if scale and scale.size > 1:
            scale = scale.reshape(cache.shape[1], 1, -1)
        return Encoding(U4 if bits == 4 else I8, scale)

    @property
    def zero(self) -> float:
        return 8.0 if self.dtype is U4 else 0.0

    def encode(self, x: Tensor) -> Tensor:
        if not self.scale:
            return x
        expression = f"{self.dtype.kind}(clamp(round(div_f32(x, scale)), -limit, limit - 1.0) + zero)"
        limit = 2.0 ** (self.dtype.bits - 1)
        return elementwise(expression, self.dtype, x=x, scale=self.scale, limit=limit, zero=self.zero)

    def decode(self, x: Tensor) -> Tensor:
        if not self.scale:
            return x
        return elementwise("(f32(x) - zero) * scale", F32, x=x, scale=self.scale, zero=self.zero)


def update_cache(
    past: Tensor | None,
    new: Tensor,
    entries: list[Progress],
    length: int,
    window: int | None,
    encoding: Encoding,
) -> tuple[Tensor, Tensor]:
    """The first `length` positions, to attend to, and the cache to hand on. Unused rows are zero."""
    batch, heads, _, width = new.shape
    stored = past.reinterpret(U4) if past and encoding.dtype is U4 else past
    stored = stored or full((batch, heads, 0, width), 0, encoding.dtype)
    fits = stored.rank == 4 and stored.shape[:2] + stored.shape[3:] == (batch, heads, width)
    require(fits, f"a cache of shape {list(stored.shape)} does not fit {list(new.shape)}")
    capacity = stored.shape[2]
    require(window is None or 0 < window <= capacity, "a windowed cache must hold its window")

    new = encoding.encode(new)
    whole = copy(full((batch, heads, max(length, capacity), width), 0, encoding.dtype))
    present = whole if window is None else copy(full(stored.shape, 0, encoding.dtype))
    for row, (_, cached, total) in enumerate(entries):
        oldest = _evicted(cached, capacity, window)
        require(cached - oldest <= capacity, f"a cache of {capacity} positions cannot hold {cached}")
        copy(stored[row, :, : cached - oldest], whole[row, :, oldest:cached])
        copy(new[row, :, : total - cached], whole[row, :, cached:total])
        if window is not None:
            oldest = _evicted(total, capacity, window)
            copy(whole[row, :, oldest:total], present[row, :, : total - oldest])
    return encoding.decode(whole[:, :, :length]), present.reinterpret(U8) if encoding.dtype is U4 else present


def _evicted(total: int, capacity: int, window: int | None) -> int:
    """A full windowed cache drops all its slack at once."""
    if window is None or total <= capacity:
        return 0
    slack = capacity - window + 1
    return slack * -(-(total - capacity) // slack)
