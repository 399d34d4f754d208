"""Multiplies by block-quantised weights, which are decoded on the fly and never stored."""

from dataclasses import dataclass
from typing import ClassVar

from gpuconform_ref.dtypes import U32, DType
from gpuconform_ref.kernels.elementwise import concatenate, full
from gpuconform_ref.runtime.context import active, enabled
from gpuconform_ref.runtime.launch import launch, vector_width
from gpuconform_ref.runtime.spec import Kernel
from gpuconform_ref.tensor import Tensor

# With fewer rows, most of a tile would be wasted.
_FEWEST_TILED_ROWS = 4
_FEWEST_STAGED_ROWS = 32
_STAGED_BYTES = 1 << 15
_DEEPEST_SHALLOW = 128
_RESULTS_THAT_FILL_A_GPU = 1 << 19


@dataclass(frozen=True)
class PackedMatMul(Kernel):
    """Each thread sums four columns, unless a subclass has a template of its own."""

    template = "packed_matmul.wgsl"
    rows: ClassVar[int]
    """The rows that share decoded weights."""
    splits: ClassVar[int]
    """The threads that share a column's terms."""
    bits: int
    width: int
    """The words of weights in one load."""
    packed_decode: bool

    @property
    def columns(self) -> int:
        """Of one workgroup."""
        return 4 * self.workgroup_size // self.splits

    @property
    def terms_per_step(self) -> int:
        return 32 * self.width // self.bits


class PackedMatVec(PackedMatMul):
    """Bound by memory, so neighbouring threads read neighbouring words."""

    rows, splits = 1, 16


class PackedMatMulTiled(PackedMatMul):
    """Bound by arithmetic. A whole workgroup reads the same activations, so those loads are broadcasts."""

    rows, splits = 8, 1


class PackedMatMulStaged(PackedMatMul):
    """For many rows. A workgroup decodes each weight of its square tile once, into its memory."""

    template = "packed_staged.wgsl"
    rows = 128

    @property
    def workgroup_size(self) -> int:
        return 256

    @property
    def columns(self) -> int:
        return self.rows

    @property
    def terms_per_step(self) -> int:
        return 16


def _variant_for(m: int, k: int, n: int) -> type[PackedMatMul]:
    context = active()
    if m < _FEWEST_TILED_ROWS:
        return PackedMatVec
    # A shallow product is quick in any variant, so it goes by its rows alone, and every device runs them all.
    if k > _DEEPEST_SHALLOW and context.is_software:
        return PackedMatMulTiled
    if k > _DEEPEST_SHALLOW and m * n < _RESULTS_THAT_FILL_A_GPU:
        return PackedMatVec
    can_stage = enabled("vec4") and context.limits["max-compute-workgroup-storage-size"] >= _STAGED_BYTES
    return PackedMatMulStaged if can_stage and m >= _FEWEST_STAGED_ROWS else PackedMatMulTiled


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
    variant = _variant_for(m, k, n)
    width = 1 if variant is PackedMatMulStaged else vector_width(words.shape[-1])
    kernel = variant(bits, width, packed_decode=bits == 8 and whole_zeros and enabled("packedDecode"))
    column_tiles = -(-n // kernel.columns)
    out = Tensor.empty((m, n), dtype)
    launch(
        kernel,
        {"a": a.dense(), "words": words, "scales": scales, "zeros": zeros, "bias": bias},
        {"out": out},
        {
            "m": m,
            "n": n,
            "blocks": blocks,
            "zeros_per_column": zeros.shape[-1] if zeros else 0,
            "block_shift": (block_size // kernel.terms_per_step).bit_length() - 1,
            "column_tiles": column_tiles,
        },
        workgroups=column_tiles * -(-m // kernel.rows),
        vectors=[name for name, wide in (("a", enabled("vec4")), ("words", width == 4)) if wide],
    )
    return out
