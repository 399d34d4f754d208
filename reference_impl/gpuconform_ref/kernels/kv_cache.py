"""Caches of keys and values: contiguous or in pages, full-length or windowed, float or quantised."""

from dataclasses import dataclass
from typing import NamedTuple

from gpuconform_ref.dtypes import F32, I8, U4, U8, DType
from gpuconform_ref.errors import Unsupported, require
from gpuconform_ref.kernels.elementwise import copy, elementwise, full
from gpuconform_ref.runtime.launch import launch, vector_width
from gpuconform_ref.runtime.spec import Kernel
from gpuconform_ref.tensor import Tensor


@dataclass(frozen=True)
class Splice(Kernel):
    """Lays out a cache from two runs of positions, with zeros around them."""

    template = "kv_cache.wgsl"
    width: int


@dataclass(frozen=True)
class WriteRows(Kernel):
    template = "kv_write.wgsl"
    width: int


class Cache(NamedTuple):
    """Keys and values, as views [entries, positions, heads, width] of dense tensors with one layout."""

    keys: Tensor
    values: Tensor
    pages: Tensor | None = None
    """[requests, pages]: the entries that hold a request's positions in turn. Else each request has one."""

    @staticmethod
    def of(keys: Tensor, values: Tensor, pages: Tensor | None = None, *, head_axis: int = 2) -> "Cache":
        fits = keys.rank == 4 and keys.shape == values.shape and keys.dtype.is_float and values.dtype.is_float
        require(fits, f"caches of {list(keys.shape)} and {list(values.shape)} are not floats of one shape")
        return Cache(keys.dense().move_axis(head_axis, 2), values.dense().move_axis(head_axis, 2), pages)

    @property
    def positions(self) -> int:
        """The most that a request can have."""
        return self.keys.shape[1] * (self.pages.shape[1] if self.pages else 1)

    @property
    def bound(self) -> dict[str, Tensor]:
        """Both in the order of their storage, for a kernel that applies `strides` itself."""
        return {name: x.view([x.size], [1]) for name, x in (("keys", self.keys), ("values", self.values))}

    def strides(self, width: int) -> tuple[int, ...]:
        return tuple(stride // width for stride in self.keys.strides[:3])

    def write(self, keys: Tensor, values: Tensor, slots: Tensor) -> None:
        """Put rows [tokens, heads, width] at `slots`, which count the positions of all entries, or are -1."""
        entries, page, heads, channels = self.keys.shape
        fits = keys.shape == values.shape == (slots.size, heads, channels)
        require(fits, f"a cache with rows of {[heads, channels]} does not fit {list(keys.shape)}")
        width = vector_width(channels, *self.bound.values())
        extents = {"steps": channels // width, "heads": heads, "page": page, "slots": entries * page}
        launch(
            WriteRows(width),
            {"new_keys": keys, "new_values": values, "slots": slots},
            self.bound,
            {**extents, "strides": self.strides(width)},
            threads=keys.size // width,
            vectors=("new_keys", "new_values", "keys", "values") if width == 4 else (),
        )


def writable(cache: Tensor) -> Tensor:
    """The cache itself if the model carries it from run to run through this node alone, else a copy."""
    return cache if cache.storage.is_donated else copy(cache)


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
    past: Tensor | None, new: Tensor, marks: Tensor, length: int, is_windowed: bool, encoding: Encoding
) -> tuple[Tensor, Tensor]:
    """The first `length` positions, to attend to, and the cache to hand on. Unused rows are zero.

    The tensors are [batch, heads, positions, width], and `marks` are from `dense_progress`.
    """
    batch, heads, _, width = new.shape
    stored = past.reinterpret(U4) if past and encoding.dtype is U4 else past
    stored = stored or full((batch, heads, 0, width), 0, encoding.dtype)
    fits = stored.rank == 4 and stored.shape[:2] + stored.shape[3:] == (batch, heads, width)
    require(fits, f"a cache of shape {list(stored.shape)} does not fit {list(new.shape)}")
    capacity, new = stored.shape[2], encoding.encode(new)
    whole = _spliced(stored, new, marks[0], max(length, capacity), encoding.dtype)
    present = _spliced(whole, new, marks[1], capacity, encoding.dtype) if is_windowed else whole
    return encoding.decode(whole[:, :, :length]), present.reinterpret(U8) if encoding.dtype is U4 else present


def _spliced(older: Tensor, newer: Tensor, marks: Tensor, length: int, dtype: DType) -> Tensor:
    batch, heads, _, columns = newer.shape
    require(older.dtype.kind == newer.dtype.kind == dtype.kind, "a cache and its new rows differ in type")
    out = Tensor.empty((batch, heads, length, columns), dtype)
    width = vector_width(columns, out)
    lengths = {"length": length, "older_length": older.shape[2], "newer_length": newer.shape[2]}
    launch(
        Splice(width),
        {"older": older, "newer": newer, "marks": marks},
        {"out": out},
        {"heads": heads, "inner": columns // width, **lengths},
        threads=out.size // width,
        vectors=("older", "newer", "marks", "out") if width == 4 else (),
    )
    return out
