"""Products with, and look-ups in, block-quantised weights."""

import math

from gpuconform_ref.dtypes import BOOL, E4M3, F32, I64, U8, U32
from gpuconform_ref.errors import Unsupported, require
from gpuconform_ref.kernels.elementwise import cast, elementwise, full
from gpuconform_ref.kernels.gather import gather, take
from gpuconform_ref.kernels.matmul import matmul
from gpuconform_ref.kernels.packed_matmul import packed_matmul
from gpuconform_ref.kernels.quantize import Blocks, dequantize, unpacked
from gpuconform_ref.registry import MICROSOFT, Unused, op_in
from gpuconform_ref.tensor import Tensor


@op_in(MICROSOFT)
def MatMulNBits(
    a: Tensor,
    b: Tensor,
    scales: Tensor,
    zeros: Tensor | None = None,
    groups: Tensor | None = None,
    bias: Tensor | None = None,
    *,
    K: int,
    N: int,
    block_size: int,
    bits: int = 4,
    accuracy_level: Unused[int] = 0,  # A lower bound, which f32 always meets.
    weight_prepacked: int = 0,
) -> Tensor:
    if weight_prepacked:
        raise Unsupported("weights prepacked for CUDA are not implemented")
    _check_block_size(block_size)
    require(bias is None or bias.shape == (N,), f"the bias must have shape [{N}]")
    rows, shape, blocks = _as_rows(a, K), (*a.shape[:-1], N), -(-K // block_size)
    if not b.size:
        return full(shape, 0, a.dtype) if bias is None else bias.expand(*shape)
    weights, scales = unpacked(b, bits).reshape(N, blocks, block_size), scales.reshape(N, blocks)
    if zeros is not None and zeros.dtype.is_float:
        zeros = zeros.reshape(N, blocks)
    elif zeros is not None:
        zeros = unpacked(zeros.reshape(N, -(-blocks * bits // 8)), bits)
    if groups is None:
        return packed_matmul(rows, weights, scales, zeros, bias, a.dtype).reshape(*shape)
    # Any term may belong to any block, so there are no runs for the packed kernel to decode.
    require(groups.rank == 1 and groups.size >= K, f"g_idx must name a block for each of {K} terms")
    zeros = gather(zeros, groups[:K], 1) if zeros else Tensor.of(1 << (bits - 1), U8)
    plain = dequantize(weights.reshape(N, -1)[:, :K], gather(scales, groups[:K], 1), zeros, F32)
    return matmul(rows, plain.permute(1, 0), bias=bias).reshape(*shape)


@op_in(MICROSOFT)
def MatMulBnb4(
    a: Tensor,
    b: Tensor,
    absmax: Tensor,
    *,
    K: int,
    N: int,
    block_size: int,
    quant_type: int,
    transB: int = 1,
    training_mode: Unused[int] = 0,  # It changes only what may be cached.
) -> Tensor:
    _check_block_size(block_size)
    require(quant_type in (0, 1), f"quant_type {quant_type} is neither 0 (FP4) nor 1 (NF4)")
    high_first = unpacked(b.reshape((N * K + 1) // 2, 1), 4)[:, ::-1]
    levels = elementwise("nf4_level(code)" if quant_type else "fp4_level(code)", F32, code=high_first)
    plain = dequantize(levels.reshape(levels.size)[: N * K], absmax, None, F32, Blocks(0, block_size))
    weights = plain.reshape(N, K).permute(1, 0) if transB else plain.reshape(N, K)
    return matmul(_as_rows(a, weights.shape[0]), weights).reshape(*a.shape[:-1], weights.shape[1])


@op_in(MICROSOFT)
def MatMulBlockQuantizedFp8Weight(
    a: Tensor,
    b: Tensor,
    b_scale: Tensor,
    a_scale: Tensor | None = None,
    bias: Tensor | None = None,
    *,
    block_size: int = 128,
) -> Tensor:
    require(b.rank == 2 and b.dtype is E4M3 and block_size > 0, "B is not a matrix of 8-bit floats in blocks")
    require(bias is None or bias.shape == b.shape[:1], f"the bias must have shape [{b.shape[0]}]")
    rows, weights = _as_rows(a, b.shape[1]), dequantize(b, b_scale, None, F32, Blocks(1, block_size))
    if a_scale:
        rows = elementwise("rounded_to_e4m3(div_f32(x, step)) * step", F32, x=rows, step=a_scale.reshape())
    return matmul(rows, weights.permute(1, 0), a.dtype, bias=bias).reshape(*a.shape[:-1], b.shape[0])


@op_in(MICROSOFT)
def GatherBlockQuantized(
    data: Tensor,
    indices: Tensor,
    scales: Tensor,
    zeros: Tensor | None = None,
    *,
    bits: int = 4,
    block_size: int = 128,
    gather_axis: int = 0,
    quantize_axis: int = 1,
) -> Tensor:
    """Only what is gathered gets dequantised. An index that is out of range yields zeros."""
    if block_size or not data.dtype.is_float:
        _check_block_size(block_size)
    block_size = block_size or max(data.shape[data.axis(quantize_axis)], 1)
    axis, blocks = data.axis(gather_axis), Blocks(data.axis(quantize_axis), block_size)
    middle, codes_type = 0, F32 if data.dtype.is_float else None
    if data.dtype.is_float:
        require(not zeros, f"{data.dtype} has no zero points")
        scales = scales.expand(*blocks.shape_for(data.shape))
    if data.dtype is U8:
        data, middle = unpacked(data, bits), 1 << (bits - 1)
        zeros = zeros and unpacked(zeros, bits)[..., : blocks.shape_for(data.shape)[-1]]
    blocks.check(data, scales)
    require(zeros is None or zeros.shape == scales.shape, "the zero points and scales differ in shape")
    zeros = zeros or full(scales.shape, middle, codes_type or data.dtype)

    extent = Tensor.of(data.shape[axis], I64)
    wrapped = elementwise("select(n, add_i64(n, extent), i32(n.y) < 0)", n=cast(indices, I64), extent=extent)
    inside = elementwise("less_u64(n, extent)", BOOL, n=wrapped, extent=extent)
    positions = elementwise("select(0u, n.x, inside)", U32, n=wrapped, inside=inside)
    codes = take(data, positions, axis, codes_type)
    if axis == blocks.axis:
        owners = elementwise("position / size", position=positions, size=block_size)
        y = dequantize(codes, take(scales, owners, axis), take(zeros, owners, axis), scales.dtype)
    else:
        moved = Blocks(blocks.axis + (indices.rank - 1) * (blocks.axis > axis), block_size)
        y = dequantize(
            codes, take(scales, positions, axis), take(zeros, positions, axis), scales.dtype, moved
        )
    return elementwise("select(0.0, y, inside)", y=y, inside=inside[(..., *[None] * (data.rank - axis - 1))])


def _as_rows(a: Tensor, depth: int) -> Tensor:
    require(a.rank and a.shape[-1] == depth, f"input {list(a.shape)} does not end in {depth}")
    return a.reshape(math.prod(a.shape[:-1]), depth)


def _check_block_size(size: int) -> None:
    require(size >= 16 and size.bit_count() == 1, f"block_size {size} is not a power of two from 16 up")
