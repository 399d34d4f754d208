"""Look-ups in block-quantised tables."""

import numpy as np

from gpuconform_cases import sweeps
from gpuconform_cases.case import Array
from gpuconform_cases.definitions import defines
from gpuconform_cases.families.quantization import (
    SCALES,
    blocked_shape,
    codes,
    float_codes,
    packed_length,
    unpack,
)
from gpuconform_cases.family import family
from gpuconform_cases.graph import MS, Graph, Value
from gpuconform_cases.values import Shape, choice, fixed, uniform


@defines(MS + "GatherBlockQuantized")
def _gather_block_quantized(
    data: Array,
    indices: Array,
    scales: Array,
    zeros: Array | None = None,
    *,
    bits: int = 4,
    block_size: int = 128,
    gather_axis: int = 0,
    quantize_axis: int = 1,
) -> Array:
    in_bytes = data.dtype == np.uint8
    if zeros is None:
        zeros = np.full(scales.shape, 2 ** (bits - 1) if in_bytes else 0)
    else:
        zeros = unpack(zeros, bits)[..., : scales.shape[-1]] if in_bytes else zeros.astype(np.int64)
    data = unpack(data, bits) if in_bytes else data.astype(np.float64)
    block = np.arange(data.shape[quantize_axis]) // (block_size or data.shape[quantize_axis])
    table = (data - zeros.take(block, quantize_axis)) * scales.take(block, quantize_axis)
    # An index that is out of range reads one more slice, of zeros.
    extent = table.shape[gather_axis]
    table = np.insert(table, extent, 0, gather_axis)
    inside = (-extent <= indices) & (indices < extent)
    return np.asarray(table.take(np.where(inside, indices % extent, extent), gather_axis))


@family(
    "GatherBlockQuantized",
    bases=[
        {"data": "i4", "dtype": "f16", "shape": (3, 20, 5), "gather": 2},
        {"data": "u4", "gather": 1, "indices": (2, 3), "zero": False},
        {"data": "bytes2", "shape": (5, 48), "index": "i32"},
        {"data": "bytes8", "shape": (3, 2, 36), "quantize": -1},
    ],
    data={"bytes4": ("u8", 4), "bytes8": ("u8", 8), "bytes2": ("u8", 2), "u4": ("u4", 4), "i4": ("i4", 4)},
    dtype=sweeps.FLOATS,
    shape=[
        (4, 32), (1, 16), (5, 48), (3, 17), (3, 18), (3, 20), (20, 3), (3, 20, 5), (3, 2, 36),
        (2, 18, 1, 2, 4), (70, 132),
    ],
    gather=[0, None, 1, 2, -1, -2],
    quantize=[1, None, 0, 2, -1],
    block=[16, 32, None],
    indices=[(3,), (), (1,), (4,), (2, 3), (2, 1, 2), (0,), (67,)],
    index=["i64", "i32"],
    reach=["inside", "negative", "outside", "past_32_bits"],
    zero=[True, False],
)  # fmt: skip
def lookup(
    g: Graph,
    data: tuple[str, int],
    dtype: str,
    shape: Shape,
    gather: int | None,
    quantize: int | None,
    block: int | None,
    indices: Shape,
    index: str,
    reach: str,
    zero: bool,
) -> Value:
    (stored, bits), rank = data, len(shape)
    gathered, quantized = gather or 0, 1 if quantize is None else quantize
    g.assume(all(-rank <= axis < rank for axis in (gathered, quantized)))
    g.assume(reach != "past_32_bits" or index == "i64")
    per = blocked_shape(shape, quantized, block or 128)
    held, held_zeros = shape, per
    if stored == "u8":
        g.assume(gathered == 0 and rank > 1 and quantized % rank == rank - 1 and shape[-1] * bits % 8 == 0)
        held, held_zeros = ((*s[:-1], packed_length(s[-1], bits)) for s in (shape, per))
    extent = shape[gathered]
    domain = {
        "inside": uniform(0, extent - 1),
        "negative": uniform(-extent, -1),
        "outside": choice([-extent - 1, extent, 2 * extent, 0]),
        "past_32_bits": fixed(1 << 32),
    }[reach]
    # The indices come first, so that `const` freezes the table.
    chosen = g.input(index, indices, domain)
    return g.node(
        MS + g.op,
        codes(g, stored, held),
        chosen,
        g.input(dtype, per, SCALES["signed"]),
        codes(g, stored, held_zeros) if zero else None,
        bits=bits,
        block_size=block,
        gather_axis=gather,
        quantize_axis=quantize,
    )


@family(
    "GatherBlockQuantized",
    data=["e4m3", "e2m1"],
    dtype=sweeps.FLOATS,
    shape=[(5, 40), (3, 17)],
    block=[16, 0],
    gather=[0, 1],
    shared_scales=sweeps.FLAGS,
)
def float_lookup(
    g: Graph, data: str, dtype: str, shape: Shape, block: int, gather: int, shared_scales: bool
) -> Value:
    """A table of 8-bit or 4-bit floats. A `block` of 0 is a whole row."""
    per = blocked_shape((1 if shared_scales else shape[0], shape[1]), 1, block or shape[1])
    chosen = g.input("i64", (2, 3), uniform(-shape[gather], shape[gather] - 1))
    inputs = float_codes(g, data, shape), chosen, g.input(dtype, per, SCALES["signed"])
    return g.node(MS + g.op, *inputs, block_size=block, gather_axis=gather, quantize_axis=1)
