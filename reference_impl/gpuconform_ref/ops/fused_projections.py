"""Several products with block-quantised weights in one node."""

from gpuconform_ref.errors import Unsupported, require
from gpuconform_ref.kernels.elementwise import elementwise
from gpuconform_ref.kernels.normalize import normalize
from gpuconform_ref.ops.block_quantized import MatMulNBits
from gpuconform_ref.registry import MICROSOFT, Node, Results, Unused, op_in
from gpuconform_ref.tensor import Tensor


@op_in(MICROSOFT)
def MatMulNBitsMlp(
    a: Tensor,
    skip: Tensor | None,
    norm_scale: Tensor | None,
    gate_weights: Tensor,
    gate_scales: Tensor,
    gate_bias: Tensor | None,
    up_weights: Tensor,
    up_scales: Tensor,
    up_bias: Tensor | None = None,
    *,
    node: Node,
    K: int,
    N: int,
    activation: str,
    block_size: int,
    accuracy_level: Unused[int] = 0,
    bits: int = 4,
    epsilon: float = 1e-5,
) -> Results:
    if activation != "silu":
        raise Unsupported(f"activation {activation!r} is not implemented")
    require(norm_scale or not skip, "skip needs norm_scale")
    a, total = _normed(a, skip, norm_scale, epsilon, node.wants(1)) if norm_scale else (a, None)
    gate, up = (
        MatMulNBits(a, weights, scales, bias=bias, K=K, N=N, block_size=block_size, bits=bits)
        for weights, scales, bias in (
            (gate_weights, gate_scales, gate_bias),
            (up_weights, up_scales, up_bias),
        )
    )
    return elementwise("gate * sigmoid(gate) * up", gate=gate, up=up), total


@op_in(MICROSOFT)
def MatMulNBitsQkv(
    a: Tensor,
    skip: Tensor | None,
    norm_scale: Tensor,
    q_weights: Tensor,
    q_scales: Tensor,
    q_bias: Tensor | None,
    k_weights: Tensor,
    k_scales: Tensor,
    k_bias: Tensor | None,
    v_weights: Tensor,
    v_scales: Tensor,
    v_bias: Tensor | None = None,
    *,
    node: Node,
    K: int,
    Nq: int,
    Nkv: int,
    block_size: int,
    accuracy_level: Unused[int] = 0,
    bits: int = 4,
    epsilon: float = 1e-6,
) -> Results:
    a, total = _normed(a, skip, norm_scale, epsilon, node.wants(3))
    projections = [
        MatMulNBits(a, weights, scales, bias=bias, K=K, N=columns, block_size=block_size, bits=bits)
        for weights, scales, bias, columns in (
            (q_weights, q_scales, q_bias, Nq),
            (k_weights, k_scales, k_bias, Nkv),
            (v_weights, v_scales, v_bias, Nkv),
        )
    ]
    return *projections, total


@op_in(MICROSOFT)
def MatMulNBitsQLoRA(
    x: Tensor,
    weights: Tensor,
    scales: Tensor,
    down_weights: Tensor,
    down_scales: Tensor,
    up_weights: Tensor,
    up_scales: Tensor,
    *,
    K: int,
    N: int,
    accuracy_level: Unused[int] = 0,
    bits: int = 4,
    block_size: int = 32,
    lora_bits: int = 8,
    lora_block_size: int = 32,
) -> Tensor:
    base = MatMulNBits(x, weights, scales, K=K, N=N, block_size=block_size, bits=bits)
    if not up_weights.size:
        return base
    require(down_scales.rank == 2, f"the scales of lora_A have rank {down_scales.rank}, not 2")
    rank = down_scales.shape[0]
    down = MatMulNBits(x, down_weights, down_scales, K=K, N=rank, block_size=lora_block_size, bits=lora_bits)
    up = MatMulNBits(down, up_weights, up_scales, K=rank, N=N, block_size=lora_block_size, bits=lora_bits)
    return elementwise("base + up", base=base, up=up)


def _normed(
    a: Tensor, skip: Tensor | None, scale: Tensor, epsilon: float, keep_total: bool
) -> tuple[Tensor, Tensor | None]:
    done = normalize(a, -1, scale, epsilon=epsilon, centred=False, skip=skip, keep_total=keep_total)
    return done.y, done.total
