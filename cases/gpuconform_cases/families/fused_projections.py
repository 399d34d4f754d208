"""A decoder's norm and 4-bit projections in one node, as the provider's optimiser fuses them."""

from typing import Any

from gpuconform_cases import sweeps
from gpuconform_cases.case import Array
from gpuconform_cases.definitions import defines
from gpuconform_cases.families.arguments import filled
from gpuconform_cases.families.block_quantized import matmul_nbits
from gpuconform_cases.families.gate_math import rms_norm, sigmoid
from gpuconform_cases.families.quantization import CODES
from gpuconform_cases.family import family
from gpuconform_cases.graph import MS, Graph, Value
from gpuconform_cases.values import Shape, uniform

_SWEPT: dict[str, Any] = {
    "dtype": sweeps.FLOATS,
    "rows": [(1, 1), (1,), (1, 2), (2, 1), (2, 9), (1, 0)],
    "k": [64, 32, 40, 96, 128, 1056, 33, 34, 4128],
    "packing": {"4in32": (4, 32), "8in32": (8, 32), "4in16": (4, 16)},
    "biased": sweeps.FLAGS,
    "epsilon": [None, 0.5],
    "level": [None, 1],
}
_NORMS = ["plain", "skip", "skip_and_sum"]


def _normed(g: Graph, dtype: str, shape: Shape, norm: str | None) -> list[Value | None]:
    return [
        g.input(dtype, shape, None if norm else uniform(-2, 2)),
        g.input(dtype, shape) if norm in ("skip", "skip_and_sum") else None,
        norm and g.input(dtype, shape[-1:], uniform(-2, 2)),
    ]


def _projection(g: Graph, dtype: str, k: int, n: int, packing: Shape, biased: bool) -> list[Value | None]:
    bits, block = packing
    blocks, step = -(-k // block), 2 ** (2 - bits) * k**-0.5
    return [
        g.input("u8", (n, blocks, block * bits // 8), CODES),
        g.input(dtype, (n, blocks), uniform(step / 2, step)),
        g.input(dtype, [n], uniform(-1, 1)) if biased else None,
    ]


@family(
    "MatMulNBitsMlp",
    bases=[{"dtype": "f16", "norm": "skip_and_sum", "biased": True}],
    **_SWEPT,
    n=[8, 1, 6, 17, 68],
    norm=[*_NORMS, None],
)
def gated_pair(
    g: Graph,
    dtype: str,
    rows: Shape,
    k: int,
    packing: Shape,
    biased: bool,
    epsilon: float | None,
    level: int | None,
    n: int,
    norm: str | None,
) -> list[Value]:
    return g.nodes(
        MS + g.op,
        1 + (norm == "skip_and_sum"),
        *_normed(g, dtype, (*rows, k), norm),
        *_projection(g, dtype, k, n, packing, biased),
        *_projection(g, dtype, k, n, packing, biased),
        K=k,
        N=n,
        bits=packing[0],
        block_size=packing[1],
        activation="silu",
        epsilon=epsilon,
        accuracy_level=level,
    )


@family(
    "MatMulNBitsQkv",
    bases=[{"dtype": "f16", "norm": "skip_and_sum"}],
    **_SWEPT,
    n=[(16, 8), (1, 1), (6, 3), (8, 17), (68, 4)],
    norm=_NORMS,
)
def three_projections(
    g: Graph,
    dtype: str,
    rows: Shape,
    k: int,
    packing: Shape,
    biased: bool,
    epsilon: float | None,
    level: int | None,
    n: Shape,
    norm: str,
) -> list[Value]:
    return g.nodes(
        MS + g.op,
        3 + (norm == "skip_and_sum"),
        *_normed(g, dtype, (*rows, k), norm),
        *(part for width in (*n, n[1]) for part in _projection(g, dtype, k, width, packing, biased)),
        K=k,
        Nq=n[0],
        Nkv=n[1],
        bits=packing[0],
        block_size=packing[1],
        epsilon=epsilon,
        accuracy_level=level,
    )


@defines(MS + "MatMulNBitsQkv")
def _projections(
    a: Array,
    skip: Array | None,
    scale: Array | None,
    *given: Any,
    block_size: int,
    bits: int = 4,
    epsilon: float = 1e-6,
    **_: object,
) -> list[Array]:
    """Each projection, then the residual sum. `given` holds each one's weights, scales and bias."""
    total = a if skip is None else a + skip
    normed = total if scale is None else rms_norm(total, scale, epsilon)
    results = []
    for first in range(0, len(given), 3):
        weights, scales, bias = filled(given[first:], 3)
        layout = {"K": a.shape[-1], "N": len(weights), "block_size": block_size, "bits": bits}
        results.append(matmul_nbits(normed, weights, scales, None, None, bias, **layout))
    return [*results, total]


@defines(MS + "MatMulNBitsMlp")
def _gated_pair(*inputs: Any, epsilon: float = 1e-5, **attributes: Any) -> list[Array]:
    gate, up, total = _projections(*inputs, epsilon=epsilon, **attributes)
    return [gate * sigmoid(gate) * up, total]
