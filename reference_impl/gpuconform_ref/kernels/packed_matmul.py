"""Multiplies by block-quantised weights, which are decoded in registers and never stored."""

from dataclasses import dataclass
from typing import ClassVar

from gpuconform_ref.dtypes import U32, DType
from gpuconform_ref.kernels.elementwise import concatenate, full
from gpuconform_ref.runtime.context import enabled
from gpuconform_ref.runtime.launch import launch, vector_width
from gpuconform_ref.runtime.spec import Kernel
from gpuconform_ref.tensor import Tensor

# With fewer rows, most of a tile would be wasted.
_FEWEST_TILED_ROWS = 4


@dataclass(frozen=True)
class PackedMatMul(Kernel):
    """Each thread sums four columns."""

    template = "packed_matmul.wgsl"
    rows: ClassVar[int]
    """The rows that share a thread's decoded weights."""
    splits: ClassVar[int]
    """The threads that share a column's terms."""
    bits: int
    width: int
    """The words of weights in one load."""
    packed_decode: bool


class PackedMatVec(PackedMatMul):
    """Bound by memory, so neighbouring threads read neighbouring words."""

    rows, splits = 1, 16


class PackedMatMulTiled(PackedMatMul):
    """Bound by arithmetic. A whole workgroup reads the same activations, so those loads are broadcasts."""

    rows, splits = 8, 1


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
    width = vector_width(words.shape[-1])
    whole_zeros = zeros is None or not zeros.dtype.is_float
    variant = PackedMatMulTiled if m >= _FEWEST_TILED_ROWS else PackedMatVec
    kernel = variant(bits, width, packed_decode=bits == 8 and whole_zeros and enabled("packedDecode"))
    column_tiles = -(-n // (4 * kernel.workgroup_size // kernel.splits))
    out = Tensor.empty((m, n), dtype)
    loads_per_block = words.shape[-1] // width
    launch(
        kernel,
        {"a": a.dense(), "words": words, "scales": scales, "zeros": zeros, "bias": bias},
        {"out": out},
        {
            "m": m,
            "n": n,
            "blocks": blocks,
            "zeros_per_column": zeros.shape[-1] if zeros else 0,
            "block_shift": loads_per_block.bit_length() - 1,
            "column_tiles": column_tiles,
        },
        workgroups=column_tiles * -(-m // kernel.rows),
        vectors=[name for name, wide in (("a", enabled("vec4")), ("words", width == 4)) if wide],
    )
    return out
