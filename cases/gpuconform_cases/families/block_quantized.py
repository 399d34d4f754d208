"""Products with block-quantised weights."""

import numpy as np

from gpuconform_cases import sweeps
from gpuconform_cases.case import Array
from gpuconform_cases.definitions import defines
from gpuconform_cases.families.quantization import CODES, packed_length, unpack
from gpuconform_cases.family import family
from gpuconform_cases.graph import MS, Graph, Value
from gpuconform_cases.values import Sampler, Shape, choice, uniform

# Whole scales keep sums of small integers exact. Small ones keep sums of large values within f16.
_WHOLE_SCALES, _SMALL_SCALES = choice([1, -1, 2]), uniform(-0.1, 0.1)
_VALUES = ["normal", "integers", "large", "zeros"]
_BATCHES = {"none": (), "vector": None, "2": (2,), "2x3": (2, 3), "1x2x1x2": (1, 2, 1, 2), "0": (0,)}

_FP4 = np.array([0, 0.0625, 8, 12, 4, 6, 2, 3]) / 12
_NF4 = [
    -1, -0.6961928, -0.52507305, -0.3949175, -0.28444138, -0.18477343, -0.091050036, 0,
    0.0795803, 0.1609302, 0.2461123, 0.33791524, 0.44070983, 0.562617, 0.72295684, 1,
]  # fmt: skip


def _rows(g: Graph, dtype: str, batch: Shape | None, m: int, k: int) -> Value:
    g.assume(batch is not None or m == 1)
    return g.input(dtype, (k,) if batch is None else (*batch, m, k))


@defines(MS + "MatMulNBits")
def matmul_nbits(
    a: Array,
    b: Array,
    scales: Array,
    zeros: Array | None = None,
    groups: Array | None = None,
    bias: Array | None = None,
    *,
    K: int,  # noqa: N803
    N: int,  # noqa: N803
    block_size: int,
    bits: int = 4,
    accuracy_level: int = 0,
    weight_prepacked: int = 0,
) -> Array:
    weights = np.zeros((N, K))
    if b.size:
        block = np.arange(K) // block_size if groups is None else groups[:K]
        if zeros is None:
            zeros = np.full(scales.shape, 2.0 ** (bits - 1))
        zeros = unpack(zeros.reshape(N, -1), bits) if zeros.dtype == np.uint8 else zeros.reshape(N, -1)
        weights = (unpack(b.reshape(N, -1), bits)[:, :K] - zeros[:, block]) * scales.reshape(N, -1)[:, block]
    return a @ weights.T + (0 if bias is None else bias)


def _nbits(
    g: Graph,
    a: Value,
    dtype: str,
    size: tuple[int, int],
    bits: int,
    block: int,
    *,
    scales: Sampler = _WHOLE_SCALES,
    zeros: str | None = None,
    groups: bool = False,
    bias: bool = False,
    level: int | None = None,
    flat: bool = False,
) -> Value:
    k, n = size
    blocks = -(-k // block)

    def table(dtype: str, width: int, domain: Sampler) -> Value:
        return g.input(dtype, (n * width,) if flat else (n, width), domain)

    return g.node(
        MS + "MatMulNBits",
        a,
        g.input("u8", (n, blocks, block * bits // 8), CODES),
        table(dtype, blocks, scales),
        table(dtype, blocks, uniform(0, 2**bits - 1))
        if zeros == "float"
        else zeros and table("u8", packed_length(blocks, bits), CODES),
        g.input("i32", (k,), uniform(0, blocks - 1)) if groups else None,
        g.input(dtype, (n,)) if bias else None,
        K=k,
        N=n,
        bits=bits,
        block_size=block,
        accuracy_level=level,
    )


@family(
    "MatMulNBits",
    bases=[
        {"m": 8, "zeros": "packed", "bias": True, "values": "integers"},
        {"bits": 8, "dtype": "f16", "zeros": "packed", "values": "integers"},
        {"bits": 2, "m": 5, "k": 96, "zeros": "packed"},
        {"level": 4, "m": 8, "k": 128, "n": 16, "zeros": "packed"},
        {"level": 4, "bits": 8, "k": 256, "n": 16},
    ],
    corners=[
        *({"bits": bits, "k": k, "m": 2, "n": 5, "zeros": "packed"} for bits in (2, 4, 8) for k in (6, 33)),
        *(
            {"level": 4, "bits": bits, "m": m, "k": 256, "n": 48, "zeros": zeros, "bias": True}
            for bits in (2, 4, 8)
            for m in (2, 65)
            for zeros in (None, "packed")
        ),
        {"batch": "2x3", "m": 5, "n": 17, "k": 160, "zeros": "packed", "bias": True},
    ],
    dtype=sweeps.FLOATS,
    bits=[4, 8, 2],
    m=[1, 2, 3, 4, 5, 8, 17, 33, 65, 0],
    k=[64, 1, 6, 16, 31, 32, 33, 36, 96, 128, 160, 256, 384, 2080],
    n=[8, 1, 2, 3, 5, 16, 17, 48, 65, 129, 260],
    block=[32, 16, 64, 128, 256],
    batch=_BATCHES,
    zeros=[None, "packed"],
    bias=sweeps.FLAGS,
    level=[None, 1, 2, 3, 4],
    flat=sweeps.FLAGS,
    values=_VALUES,
)
def product(
    g: Graph,
    dtype: str,
    bits: int,
    m: int,
    k: int,
    n: int,
    block: int,
    batch: Shape | None,
    zeros: str | None,
    bias: bool,
    level: int | None,
    values: str,
    flat: bool,
) -> Value:
    a = _rows(g, dtype, batch, m, k)
    scales = _WHOLE_SCALES if values == "integers" else _SMALL_SCALES
    return _nbits(
        g, a, dtype, (k, n), bits, block, scales=scales, zeros=zeros, bias=bias, level=level, flat=flat
    )


@family(
    "MatMulNBits",
    bases=[{"zeros": "packed", "groups": True}],
    dtype=sweeps.FLOATS,
    bits=[4, 8, 2],
    m=[1, 5],
    zeros=["float", "packed"],
    groups=sweeps.FLAGS,
    values=["normal"],
)
def regrouped(g: Graph, dtype: str, bits: int, m: int, zeros: str, groups: bool) -> Value:
    """The forms that GPTQ and HQQ export: terms assigned to any block, and fractional zero points."""
    return _nbits(g, g.input(dtype, (m, 48)), dtype, (48, 5), bits, 16, zeros=zeros, groups=groups)


@family(
    "MatMulNBits",
    bits=[8, 4],
    size=[(1024, 1100), (32, 2052)],
    m=[1, 4],
    values=["integers"],
    const=[True],
)
def vocabulary(g: Graph, bits: int, size: tuple[int, int], m: int) -> Value:
    """A projection onto many columns. Under a lowered limit its weights span several bindings."""
    return _nbits(g, g.input("f32", (m, size[0])), "f32", size, bits, 32)


@family(
    "MatMulNBits",
    bases=[{"k": 128, "bias": True}],
    bits=[4, 8, 2],
    dtype=sweeps.FLOATS,
    size=[(70, 20), (131, 260), (33, 7)],
    k=[64, 128],
    block=[32, 256],
    bias=sweeps.FLAGS,
    values=["integers"],
    const=[True],
)
def prompt(g: Graph, bits: int, dtype: str, size: tuple[int, int], k: int, block: int, bias: bool) -> Value:
    """Many tokens at once, which fill several tiles of rows."""
    return _nbits(g, g.input(dtype, (size[0], k)), dtype, (k, size[1]), bits, block, bias=bias)


@family(
    "MatMulNBits",
    bases=[{"level": 4, "zeros": "packed", "bias": True}],
    corners=[
        {"bits": 8, "zeros": "packed", "bias": True, "size": (130, 96, 192)},
        {"bits": 8, "level": 4, "dtype": "f32"},
    ],
    dtype=["f16", "f32"],
    bits=[4, 8],
    size=[(70, 64, 128), (33, 32, 64), (128, 64, 128), (130, 96, 192)],
    zeros=[None, "packed"],
    bias=sweeps.FLAGS,
    level=[None, 4],
    values=["integers"],
)
def whole_tiles(
    g: Graph, dtype: str, bits: int, size: Shape, zeros: str | None, bias: bool, level: int | None
) -> Value:
    """A prompt against columns that fill tiles of 64, as a subgroup's matrix units need."""
    m, k, n = size
    a = g.input(dtype, (m, k))
    return _nbits(g, a, dtype, (k, n), bits, 32, scales=choice([1, -1]), zeros=zeros, bias=bias, level=level)


@family(
    "MatMulNBits",
    weights=[(0, 2, 16), (4, 0, 16), (4, 2, 0)],
    bias=[True, False],
    dtype=sweeps.FLOATS,
    values=["normal"],
)
def omitted(g: Graph, weights: Shape, bias: bool, dtype: str) -> Value:
    """Empty weights stand for a projection that is left out."""
    inputs = g.input(dtype, (3, 64)), g.input("u8", weights), g.input(dtype, (4, 2)), None, None
    return g.node(MS + g.op, *inputs, g.input(dtype, (4,)) if bias else None, K=64, N=4, block_size=32)


@family(
    "MatMulNBits",
    flaw={
        "depth": ((2, 48), (4, 2, 16), (4, 2)),
        "few_weights": ((2, 64), (3, 2, 16), (4, 2)),
        "few_scales": ((2, 64), (4, 2, 16), (4, 1)),
    },
    values=["normal"],
    const=[False],
)
def invalid(g: Graph, flaw: tuple[Shape, Shape, Shape]) -> Value:
    g.rejected = True
    inputs = (g.input(dtype, shape) for dtype, shape in zip(("f32", "u8", "f32"), flaw, strict=True))
    return g.node(MS + g.op, *inputs, K=64, N=4, block_size=32)


@defines(MS + "MatMulBnb4")
def _matmul_bnb4(
    a: Array,
    b: Array,
    absmax: Array,
    *,
    K: int,  # noqa: N803
    N: int,  # noqa: N803
    block_size: int,
    quant_type: int,
    transB: int = 1,  # noqa: N803
    training_mode: int = 0,
) -> Array:
    levels = np.array(_NF4) if quant_type else np.concatenate([_FP4, -_FP4])
    high_first = unpack(b[:, None], 4)[:, ::-1].reshape(-1)[: N * K]
    weights = (levels[high_first] * np.repeat(absmax, block_size)[: N * K]).reshape(N, K)
    return np.asarray(a @ (weights.T if transB else weights))


@family(
    "MatMulBnb4",
    bases=[
        {"dtype": "f16", "levels": "fp4", "m": 17, "k": 33, "n": 5},
        {"m": 8, "k": 64, "n": 16, "block": 64},
    ],
    dtype=sweeps.FLOATS,
    levels={"nf4": 1, "fp4": 0},
    m=[1, 2, 3, 4, 8, 17, 33, 0],
    k=[32, 1, 2, 3, 4, 7, 16, 33, 36, 64, 72, 2052],
    n=[8, 1, 2, 3, 5, 16, 17, 65],
    block=[16, 32, 64, 256],
    batch=_BATCHES,
    transposed=[None, 1, 0],
    training=[None, 1],
    values=_VALUES,
)
def bitsandbytes(
    g: Graph,
    dtype: str,
    levels: int,
    m: int,
    k: int,
    n: int,
    block: int,
    batch: Shape | None,
    transposed: int | None,
    training: int | None,
) -> Value:
    return g.node(
        MS + g.op,
        _rows(g, dtype, batch, m, n if transposed == 0 else k),
        g.input("u8", (packed_length(n * k, 4),), CODES),
        g.input(dtype, (-(-n * k // block),), uniform(0.5, 2)),
        K=k,
        N=n,
        block_size=block,
        quant_type=levels,
        transB=transposed,
        training_mode=training,
    )
