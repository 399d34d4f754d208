"""Multiplies by block-quantised weights, which are decoded on the fly and never stored."""

from dataclasses import dataclass, replace
from typing import ClassVar

from gpuconform_ref.dtypes import F32, U32, DType
from gpuconform_ref.kernels.elementwise import concatenate, full
from gpuconform_ref.kernels.matmul import Matrix, Source, multiply
from gpuconform_ref.kernels.matmul_variants import Extents, Reader, is_tiled, on_subgroup_matrices
from gpuconform_ref.runtime.context import active, enabled
from gpuconform_ref.runtime.launch import launch, vector_width
from gpuconform_ref.runtime.spec import Kernel
from gpuconform_ref.tensor import Tensor

# With fewer rows, most of a tile would be wasted.
_FEWEST_TILED_ROWS = 4
_FEWEST_STAGED_ROWS = 32
_DEEPEST_SHALLOW = 128
# With this many, little of a large GPU stands idle while the last ones finish.
_AMPLE_WORKGROUPS = 1536
_THREADS_THAT_FILL_A_GPU = 1 << 16
_FEWEST_SHARERS, _MOST_SHARERS = 16, 64
_MOST_PARTS = 8
_FEWEST_STEPS_IN_A_PART = 4


@dataclass(frozen=True)
class PackedMatMul(Kernel):
    """Each thread sums four columns, unless a subclass has a template of its own."""

    template = "packed_matmul.wgsl"
    rows: ClassVar[int]
    """The rows that share decoded weights."""
    bits: int
    width: int
    """The words of weights in one load."""
    packed_decode: bool

    @property
    def splits(self) -> int:
        """The threads that share a column's terms."""
        return 1

    @property
    def run(self) -> int:
        """How many of them are neighbours."""
        return 1

    @property
    def fetches_ahead(self) -> bool:
        """Where columns are scarce, there are too few threads to hide each other's waits for memory."""
        return self.splits > _FEWEST_SHARERS

    @property
    def columns(self) -> int:
        """Of one workgroup."""
        return 4 * self.workgroup_size // self.splits

    @property
    def terms_per_step(self) -> int:
        return 32 * self.width // self.bits

    def parts_for(self, tiles: int, steps: int) -> int:
        """The workgroups that share a tile, each summing one part of the depth."""
        return 1


@dataclass(frozen=True)
class PackedMatVec(PackedMatMul):
    """Bound by memory, so neighbouring threads read neighbouring words."""

    rows = 1
    sharers: int = _FEWEST_SHARERS

    @property
    def workgroup_size(self) -> int:
        return min(4 * self.sharers, 128)

    @property
    def splits(self) -> int:
        return self.sharers

    @property
    def run(self) -> int:
        """A subgroup of 32 covers all the workgroup's columns, which then share its loads of activations."""
        return 32 * self.sharers // self.workgroup_size


class PackedMatMulTiled(PackedMatMul):
    """Bound by arithmetic. A whole workgroup reads the same activations, so those loads are broadcasts."""

    rows = 8


class PackedMatMulStaged(PackedMatMul):
    """For many rows. A workgroup decodes each weight of its tile once, into its memory."""

    template = "packed_staged.wgsl"
    rows = 128

    @property
    def workgroup_size(self) -> int:
        return 128

    @property
    def columns(self) -> int:
        return 64

    @property
    def terms_per_step(self) -> int:
        return 16

    def parts_for(self, tiles: int, steps: int) -> int:
        return max(1, min(-(-_AMPLE_WORKGROUPS // tiles), steps // _FEWEST_STEPS_IN_A_PART, _MOST_PARTS))


@dataclass(frozen=True)
class SumOfParts(Kernel):
    """Adds up what `PackedMatMulStaged` leaves, and the bias."""

    template = "packed_parts.wgsl"
    width: int
    """4 if the result is stored as whole vectors, else 1."""


@dataclass(frozen=True)
class PackedColumns(Reader):
    """Feeds subgroup matrices. Each weight is rounded to the type of its scale, in which ONNX defines it."""

    template = "matmul_packed.wgsl"
    bits: int
    packed_decode: bool

    @property
    def defines_blocks(self) -> bool:
        return True


def _variant_for(m: int, k: int) -> type[PackedMatMul]:
    # A shallow product is quick in any variant, so it goes by its rows alone, and every device runs them all.
    is_deep = k > _DEEPEST_SHALLOW
    if m < _FEWEST_TILED_ROWS:
        return PackedMatVec
    if is_deep and active().is_software:
        return PackedMatMulTiled
    if m >= _FEWEST_STAGED_ROWS:
        return PackedMatMulStaged if enabled("vec4") else PackedMatMulTiled
    return PackedMatVec if is_deep else PackedMatMulTiled


def _sharers_for(results: int, steps: int) -> int:
    """As few as fill the device, since adding up their sums is extra work."""
    sharers, most = _FEWEST_SHARERS, 0 if active().is_software else min(steps, _MOST_SHARERS)
    while sharers < most and results // 4 * sharers < _THREADS_THAT_FILL_A_GPU:
        sharers *= 2
    return sharers


def packed_matmul(
    a: Tensor, weights: Tensor, scales: Tensor, zeros: Tensor | None, bias: Tensor | None, dtype: DType
) -> Tensor:
    """`a` [M, K] times the transpose of `weights` [N, blocks, block size], of 2, 4 or 8 unsigned bits.

    `scales` is [N, blocks]. So is `zeros`, whose rows may be padded, and which defaults to mid-range.
    """
    (m, k), (n, blocks, block_size), bits = a.shape, weights.shape, weights.dtype.bits
    if padding := blocks * block_size - k:
        a = concatenate([a, full((m, padding), 0, a.dtype)], 1)
    words = weights.reinterpret(U32)
    whole_zeros = zeros is None or not zeros.dtype.is_float
    packed_decode = whole_zeros and enabled("packedDecode")
    out = Tensor.empty((m, n), dtype)
    operands = {"words": words, "scales": scales} | ({"zeros": zeros} if zeros else {})
    layout = {"blocks": blocks, "zeros_per_column": zeros.shape[-1] if zeros else 0}
    reader, extents = PackedColumns(bits, packed_decode), Extents(1, m, n, a.shape[1])
    dtypes = {a.dtype, scales.dtype}
    if is_tiled(extents, a.dtype) and on_subgroup_matrices(Matrix("depth"), reader, 1, extents, dtypes):
        source = Source(
            reader, scales.dtype, operands, {**layout, "block_shift": block_size.bit_length() - 1}
        )
        multiply(a.dense(), source, out, bias=bias)
        return out
    variant = _variant_for(m, k)
    width = 1 if variant is PackedMatMulStaged else vector_width(words.shape[-1])
    kernel = variant(bits, width, packed_decode)
    steps_per_block = block_size // kernel.terms_per_step
    steps = blocks * steps_per_block
    if isinstance(kernel, PackedMatVec):
        kernel = replace(kernel, sharers=_sharers_for(m * n, steps))
    column_tiles = -(-n // kernel.columns)
    tiles = column_tiles * -(-m // kernel.rows)
    count = kernel.parts_for(tiles, steps) if tiles else 1
    parts = Tensor.empty((count, m, -(-n // 4) * 4), F32) if count > 1 else None
    launch(
        kernel,
        {"a": a.dense(), **operands, "bias": None if parts else bias},
        {"parts": parts} if parts else {"out": out},
        {
            "m": m,
            "n": n,
            **layout,
            "block_shift": steps_per_block.bit_length() - 1,
            "steps": steps,
            "column_tiles": column_tiles,
            "tiles": tiles,
            "parts": count,
        },
        workgroups=count * tiles,
        vectors=["parts", *["a"] * enabled("vec4"), *["words"] * (width == 4)],
    )
    if parts:
        _add_up(parts, bias, out)
    return out


def _add_up(parts: Tensor, bias: Tensor | None, out: Tensor) -> None:
    (count, m, padded), n = parts.shape, out.shape[1]
    width = vector_width(n, out)
    launch(
        SumOfParts(width),
        {"parts": parts, "bias": bias},
        {"out": out},
        {"m": m, "n": n, "parts": count},
        threads=m * padded // 4,
        vectors=["parts", *["out"] * (width == 4)],
    )
