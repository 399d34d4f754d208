"""A key or value cache, [batch, heads, positions, width]: full-length or windowed, float or quantised."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from gpuconform_ref.dtypes import F32, I8, I32, U4, U8, DType
from gpuconform_ref.errors import Unsupported, require
from gpuconform_ref.kernels.elementwise import elementwise, full
from gpuconform_ref.runtime.launch import launch, vector_width
from gpuconform_ref.runtime.spec import Kernel
from gpuconform_ref.tensor import Tensor


@dataclass(frozen=True)
class Splice(Kernel):
    """Lays out a cache from two runs of positions, with zeros around them."""

    template = "kv_cache.wgsl"
    width: int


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
        expression = f"{self.dtype.kind}(clamp(round_even(div_f32(x, scale)), -limit, limit - 1.0) + zero)"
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
    marks, handed_on = [], []
    for _, cached, total in entries:
        oldest, next_oldest = (_evicted(count, capacity, window) for count in (cached, total))
        require(cached - oldest <= capacity, f"a cache of {capacity} positions cannot hold {cached}")
        marks.append((oldest, -oldest, cached, total))
        handed_on.append((0, next_oldest, total - next_oldest, 0))
    whole = _spliced(stored, new, marks, max(length, capacity), encoding.dtype)
    present = whole if window is None else _spliced(whole, new, handed_on, capacity, encoding.dtype)
    return encoding.decode(whole[:, :, :length]), present.reinterpret(U8) if encoding.dtype is U4 else present


def _spliced(
    older: Tensor, newer: Tensor, marks: Sequence[tuple[int, ...]], length: int, dtype: DType
) -> Tensor:
    batch, heads, _, columns = newer.shape
    require(older.dtype.kind == newer.dtype.kind == dtype.kind, "a cache and its new rows differ in type")
    out = Tensor.empty((batch, heads, length, columns), dtype)
    width = vector_width(columns, out)
    lengths = {"length": length, "older_length": older.shape[2], "newer_length": newer.shape[2]}
    launch(
        Splice(width),
        {"older": older, "newer": newer, "marks": Tensor.of(marks, I32)},
        {"out": out},
        {"heads": heads, "inner": columns // width, **lengths},
        threads=out.size // width,
        vectors=("older", "newer", "marks", "out") if width == 4 else (),
    )
    return out


def _evicted(total: int, capacity: int, window: int | None) -> int:
    """A full windowed cache drops all its slack at once."""
    if window is None or total <= capacity:
        return 0
    slack = capacity - window + 1
    return slack * -(-(total - capacity) // slack)
