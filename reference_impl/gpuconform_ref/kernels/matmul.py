"""Matrix products. MatMul, Gemm and Conv share this kernel, and differ in how it reads its operands."""

import math
from dataclasses import dataclass
from typing import Literal, NamedTuple

from gpuconform_ref.dtypes import DType
from gpuconform_ref.errors import require
from gpuconform_ref.kernels.matmul_variants import Extents, Naive, Reader, choose_tiled, is_tiled
from gpuconform_ref.runtime.launch import launch, vector_width
from gpuconform_ref.runtime.uniforms import Uniform
from gpuconform_ref.runtime.walk import strides_for, walk_of
from gpuconform_ref.tensor import Tensor, broadcast_shape

Axis = Literal["outer", "depth"]
"""The depth is summed over. The outer axis is the left operand's rows, or the right one's columns."""


@dataclass(frozen=True)
class Matrix(Reader):
    template = "matmul_matrix.wgsl"
    vectors_along: Axis | None

    @property
    def defines_blocks(self) -> bool:
        return self.vectors_along == "depth"


class Source(NamedTuple):
    """An operand that is not a plain matrix: its reader, and what that reader's template needs bound."""

    reader: Reader
    dtype: DType
    """A type that holds its values exactly."""
    tensors: dict[str, Tensor]
    uniforms: dict[str, Uniform]
    vectors: tuple[str, ...] = ()


class Band(NamedTuple):
    """The part of a product that matters, as under attention's mask. A kernel may skip the rest."""

    axis: Literal["column", "depth"]
    """Outside of its span, a row's results are never read, or its left operand is zero."""
    spans: Tensor
    """[*batch, rows, 2], broadcast: a start and an end, which never fall from row to row."""


def matmul(
    a: Tensor,
    b: Tensor,
    dtype: DType | None = None,
    *,
    bias: Tensor | None = None,
    alpha: float = 1.0,
    beta: float = 1.0,
    band: Band | None = None,
) -> Tensor:
    """`alpha * a @ b + beta * bias` with broadcast batches, summed in f32 or in wrapping integers.

    The result has `dtype`, by default `a`'s. `alpha` and `beta` apply to floats only.
    """
    fits = min(a.rank, b.rank) >= 2 and a.shape[-1] == b.shape[-2]
    require(fits, f"cannot multiply {list(a.shape)} by {list(b.shape)}")
    batch = broadcast_shape(a.shape[:-2], b.shape[:-2])
    out = into = Tensor.empty((*batch, a.shape[-2], b.shape[-1]), dtype or a.dtype)
    stacked = (math.prod(a.shape[:-1]), a.shape[-1])
    if a.rank > b.rank == 2 and not (bias or band) and a.size and strides_for(a.walk, stacked):
        # One tall matrix fills tiles better than many short ones.
        a, into, batch = a.reshape(*stacked), out.reshape(stacked[0], b.shape[1]), ()
    multiply(a, b.expand(*batch, *b.shape[-2:]), into, bias=bias, alpha=alpha, beta=beta, band=band)
    return out


def multiply(
    a: Tensor,
    b: Tensor | Source,
    out: Tensor,
    *,
    bias: Tensor | None = None,
    alpha: float = 1.0,
    beta: float = 1.0,
    band: Band | None = None,
) -> None:
    """Fill `out`, which is `[*batch, rows, columns]`. `a` and `bias` are broadcast to its batches."""
    if not out.size:
        return
    *batch, rows, columns = out.shape
    extents = Extents(math.prod(batch), rows, columns, a.shape[-1])
    tiled = is_tiled(extents, a.dtype)
    width = vector_width(columns, out)
    vector_axes: tuple[Axis, ...] = ("outer", "depth") if tiled else ()
    left = _matrix("left", a.expand(*batch, rows, extents.depth), vector_axes)
    if isinstance(b, Tensor):
        b = _matrix("right", b.move_axis(-1, -2), ("outer",) if width == 4 and not tiled else vector_axes)
    sources = [left, b] if bias is None else [left, b, _matrix("bias", bias.expand(*out.shape), ())]
    if tiled:
        # Tiles of unequal depth end at different times, so it takes twice as many to fill a device.
        uneven = band and band.axis == "depth"
        counted = extents._replace(batches=-(-extents.batches // 2)) if uneven else extents
        kernel = choose_tiled(left.reader, b.reader, width, counted, {left.dtype, b.dtype})
    else:
        kernel = Naive(left.reader, b.reader, width)
    tiles, gains = extents.tiles(*kernel.tile), (float(alpha), float(beta))
    uniforms = {name: value for source in sources for name, value in source.uniforms.items()}
    inputs = {name: tensor for source in sources for name, tensor in source.tensors.items()}
    if band and tiled and rows > kernel.tile[0]:
        inputs[f"{band.axis}_spans"] = band.spans.expand(*batch, rows, 2)
    launch(
        kernel,
        inputs,
        {"out": out},
        {"rows": rows, "columns": columns, "depth": extents.depth, "gains": gains, **uniforms},
        threads=None if tiled else tiles,
        workgroups=tiles if tiled else None,
        vectors=(*left.vectors, *b.vectors, *["out"] * (width == 4)),
    )


def _matrix(name: str, x: Tensor, vector_axes: tuple[Axis, ...]) -> Source:
    """`x` is `[*batch, outer, depth]`. Its strides travel as uniforms, so its whole storage is bound."""
    views = {"outer": x.move_axis(-2, -1), "depth": x}
    along = next((axis for axis in vector_axes if _holds_rows_of_vectors(views[axis])), None)
    storage = Tensor(x.storage, x.dtype, (x.storage.size * 8 // x.dtype.bits,), (1,))
    uniforms: dict[str, Uniform] = {
        f"{name}_batch": walk_of(x.shape[:-2], x.strides[:-2], x.offset),
        f"{name}_strides": x.strides[-2:],
    }
    return Source(Matrix(along), x.dtype, {name: storage}, uniforms, (name,) if along else ())


def _holds_rows_of_vectors(x: Tensor) -> bool:
    return x.shape[-1] % 4 == 0 and x.walk.is_aligned(4)
