"""Products with quantised weights in newer forms: with a low-rank adapter, and in 8-bit floats."""

import ml_dtypes
import numpy as np

from gpuconform_cases import sweeps
from gpuconform_cases.case import Array
from gpuconform_cases.definitions import defines
from gpuconform_cases.families.block_quantized import matmul_nbits
from gpuconform_cases.families.quantization import CODES, float_codes
from gpuconform_cases.family import family
from gpuconform_cases.graph import MS, Graph, Value
from gpuconform_cases.values import Shape, choice, uniform

_ROWS = [(1, 1), (), (3,), (2, 9), (70,), (0,)]
_PACKINGS = {"4in32": (4, 32), "8in32": (8, 32), "2in16": (2, 16), "4in128": (4, 128)}
_LARGEST_E4M3 = 448


def _quantized(
    g: Graph, dtype: str, n: int, k: int, packing: Shape, empty_axis: int | None = None
) -> list[Value]:
    """Weights and scales that keep a product near the size of its input."""
    bits, block = packing
    blocks, step = -(-k // block), 2 ** (2 - bits) * k**-0.5
    shape = [0 if axis == empty_axis else size for axis, size in enumerate((n, blocks, block * bits // 8))]
    return [g.input("u8", shape, CODES), g.input(dtype, (n, blocks), uniform(step / 2, step))]


@family(
    "MatMulNBitsQLoRA",
    bases=[{"dtype": "f16", "rows": (2, 9), "rank": 32}],
    dtype=sweeps.FLOATS,
    rows=_ROWS,
    k=[64, 32, 40, 1056],
    n=[8, 1, 6, 68],
    rank=[8, 1, 32, 33],
    packing={"default": (None, None)} | _PACKINGS,
    adapter_packing={"default": (None, None)} | _PACKINGS,
    empty=[None, "down", "up", "both"],
    level=[None, 1],
)
def low_rank(
    g: Graph,
    dtype: str,
    rows: Shape,
    k: int,
    n: int,
    rank: int,
    packing: tuple[int | None, int | None],
    adapter_packing: tuple[int | None, int | None],
    empty: str | None,
    level: int | None,
) -> Value:
    """`empty` names the halves of the adapter that are switched off by having no weights."""
    base, adapter = (packing[0] or 4, packing[1] or 32), (adapter_packing[0] or 8, adapter_packing[1] or 32)
    return g.node(
        MS + g.op,
        g.input(dtype, (*rows, k)),
        *_quantized(g, dtype, n, k, base),
        *_quantized(g, dtype, rank, k, adapter, 0 if empty in ("down", "both") else None),
        *_quantized(g, dtype, n, rank, adapter, 1 if empty in ("up", "both") else None),
        K=k,
        N=n,
        bits=packing[0],
        block_size=packing[1],
        lora_bits=adapter_packing[0],
        lora_block_size=adapter_packing[1],
        accuracy_level=level,
    )


@defines(MS + "MatMulNBitsQLoRA")
def _low_rank(
    x: Array,
    *operands: Array,
    K: int,  # noqa: N803
    N: int,  # noqa: N803
    bits: int = 4,
    block_size: int = 32,
    lora_bits: int = 8,
    lora_block_size: int = 32,
    accuracy_level: int = 0,
) -> Array:
    weights, scales, down, down_scales, up, up_scales = operands
    low = matmul_nbits(
        x, down, down_scales, K=K, N=len(down_scales), bits=lora_bits, block_size=lora_block_size
    )
    change = matmul_nbits(
        low, up, up_scales, K=len(down_scales), N=N, bits=lora_bits, block_size=lora_block_size
    )
    return np.asarray(matmul_nbits(x, weights, scales, K=K, N=N, bits=bits, block_size=block_size) + change)


@family(
    "MatMulBlockQuantizedFp8Weight",
    bases=[{"rows": (2, 9), "rounded": True, "biased": True}],
    rows=_ROWS,
    k=[160, 16, 17, 128, 1056],
    n=[8, 1, 6, 68],
    block=[None, 16, 32],
    rounded=sweeps.FLAGS,
    biased=sweeps.FLAGS,
)
def byte_floats(
    g: Graph, rows: Shape, k: int, n: int, block: int | None, rounded: bool, biased: bool
) -> Value:
    """If `rounded`, the activations become 8-bit floats too."""
    step = 4 / _LARGEST_E4M3 * k**-0.5
    return g.node(
        MS + g.op,
        g.input("f16", (*rows, k)),
        float_codes(g, "e4m3", (n, k)),
        g.input("f32", (n, -(-k // (block or 128))), uniform(step / 2, step)),
        # A power of two divides exactly, so that every runtime rounds the same quotient. None saturates.
        g.input("f32", (), choice([0.125, 2.0])) if rounded else None,
        g.input("f16", [n], uniform(-1, 1)) if biased else None,
        block_size=block,
    )


@defines(MS + "MatMulBlockQuantizedFp8Weight")
def _byte_floats(
    a: Array,
    b: Array,
    scales: Array,
    step: Array | None = None,
    bias: Array | None = None,
    *,
    block_size: int = 128,
) -> Array:
    if step is not None:
        codes = np.clip(a / step, -_LARGEST_E4M3, _LARGEST_E4M3).astype(ml_dtypes.float8_e4m3fn)
        a = codes.astype(np.float64) * step
    weights = b.astype(np.float64) * scales.repeat(block_size, 1)[:, : b.shape[1]]
    return np.asarray(a @ weights.T + (0 if bias is None else bias))
