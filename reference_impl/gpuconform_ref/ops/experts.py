"""Mixtures of experts. The routing stays on the device, so that a run can be replayed."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from gpuconform_ref.dtypes import E4M3, F32, U8, U32
from gpuconform_ref.errors import InvalidModel, Unsupported, require
from gpuconform_ref.kernels.elementwise import cast, concatenate, elementwise, full
from gpuconform_ref.kernels.gather import gather_elements, take
from gpuconform_ref.kernels.matmul import matmul
from gpuconform_ref.kernels.packed_matmul import packed_matmul
from gpuconform_ref.kernels.quantize import Blocks, dequantize, unpacked
from gpuconform_ref.kernels.reduce import reduce
from gpuconform_ref.kernels.softmax import softmax
from gpuconform_ref.kernels.sort import top_k
from gpuconform_ref.registry import MICROSOFT, Unused, op_in
from gpuconform_ref.tensor import Tensor

_NO_LIMIT = 3e38
_UNGATED = {"relu": "max_f32(h, 0.0)", "gelu": "gelu_tanh(h)", "silu": "h * sigmoid(h)", "identity": "h"}
_LIMITED_GATE = "min(gate, limit) * sigmoid(alpha * min(gate, limit))"
_LIMITED_ACTIVATION = "min(gate * sigmoid(alpha * gate), limit)"


Expert = int | Tensor
"""Its number, which the device may hold."""


@dataclass(frozen=True)
class _Projection:
    """A linear layer of every expert. It is quantised if it has scales."""

    weights: Tensor
    bias: Tensor | None
    scales: Tensor | None = None
    zeros: Tensor | None = None
    bits: int = 0
    block_size: int = 0
    """0 is a whole row. A block of 8-bit floats is a square."""

    def __call__(self, rows: Tensor, expert: Expert) -> Tensor:
        weights = _of(self.weights, expert)
        bias, scales, zeros = (x and _of(x, expert) for x in (self.bias, self.scales, self.zeros))
        if scales and weights.dtype.is_float:
            bands = Tensor.of([row // self.block_size for row in range(weights.shape[0])], U32)
            weights = dequantize(weights, take(scales, bands), None, F32, Blocks(1, self.block_size))
        elif scales:
            codes = unpacked(weights, self.bits)
            (columns, depth), size = codes.shape, self.block_size or codes.shape[1]
            require(depth == rows.shape[1] and not depth % size, f"the weights have rows of {depth}")
            scales = scales.reshape(columns, depth // size)
            # The zero points of whole rows are packed down the column.
            zeros = zeros and unpacked(zeros, self.bits)
            zeros = zeros[:columns, None] if zeros and zeros.rank == 1 else zeros
            if size >= 16 and size.bit_count() == 1:
                return packed_matmul(rows, codes.reshape(columns, -1, size), scales, zeros, bias, F32)
            zeros = zeros[:, : depth // size] if zeros else full([], 1 << (self.bits - 1), U8)
            weights = dequantize(codes, scales, zeros, F32, Blocks(1, size))
        return matmul(rows, weights.permute(1, 0), F32, bias=bias)


def _of(stack: Tensor, expert: Expert) -> Tensor:
    if isinstance(expert, int):
        return stack[expert]
    return take(stack, expert, 0, F32 if stack.dtype is E4M3 else None)


@dataclass(frozen=True)
class _Experts:
    layers: Sequence[_Projection]
    activation: str
    fusion: int
    alpha: float
    beta: float
    limit: float
    limits_late: int

    def __post_init__(self) -> None:
        if self.activation not in (*_UNGATED, "swiglu"):
            raise Unsupported(f"activation {self.activation!r} is not implemented")
        require(self.fusion in (0, 1, 2), f"swiglu_fusion {self.fusion} is not 0, 1 or 2")
        if (len(self.layers) == 3) != (self.activation == "swiglu" and not self.fusion):
            raise Unsupported("FC3 is implemented as the second half of an unfused SwiGLU, and only so")

    def mix(self, x: Tensor, logits: Tensor, k: int, normalize: int, weights: Tensor | None = None) -> Tensor:
        require(x.rank in (2, 3), f"the input has rank {x.rank}, not 2 or 3")
        rows = x.reshape(math.prod(x.shape[:-1]), x.shape[-1])
        wanted = (rows.shape[0], self.layers[0].weights.shape[0])
        require(logits.shape == wanted, f"router_probs has shape {list(logits.shape)}, not {list(wanted)}")
        require(k > 0, f"k is {k}, so no expert is chosen")
        _, chosen = top_k(logits, k)
        shares = gather_elements(cast(weights, F32) if weights else softmax(logits, 1, F32), chosen, 1)
        if normalize:
            shares = elementwise("div_f32(share, total)", share=shares, total=reduce("sum", shares, [1]))
        (tokens, experts), chosen = wanted, cast(chosen, U32)
        if not 0 < tokens * k < experts:
            # Most experts are chosen by some token, so each runs on all tokens.
            own = "select(0.0, share, n == i / k % experts)"
            spread = Tensor.empty((tokens, experts, k), F32)
            elementwise(own, spread, share=shares[:, None], n=chosen[:, None], k=k, experts=experts)
            mixed = self._weighted(rows, range(experts), reduce("sum", spread, [2], keepdims=False))
        else:
            each = [
                self._weighted(rows[t : t + 1], [chosen[t, n] for n in range(k)], shares[t : t + 1])
                for t in range(tokens)
            ]
            mixed = concatenate(each, 0) if tokens > 1 else each[0]
        return cast(mixed, x.dtype).reshape(*x.shape)

    def _weighted(self, rows: Tensor, experts: Sequence[Expert], shares: Tensor) -> Tensor:
        total = full(rows.shape, 0, F32)
        for place, expert in enumerate(experts):
            # A token that did not choose this expert stays clear of its overflows.
            total = elementwise(
                "total + select(0.0, share * y, share != 0.0)",
                total=total,
                share=shares[:, place : place + 1],
                y=self.layers[1](self._hidden(rows, expert), expert),
            )
        return total

    def _hidden(self, rows: Tensor, expert: Expert) -> Tensor:
        h = self.layers[0](rows, expert)
        if self.activation != "swiglu":
            return elementwise(_UNGATED[self.activation], h=h)
        if self.fusion == 1:
            gate, up = h[:, ::2], h[:, 1::2]
        elif self.fusion == 2:
            gate, up = h[:, : h.shape[1] // 2], h[:, h.shape[1] // 2 :]
        else:
            gate, up = h, self.layers[2](rows, expert)
        swish = _LIMITED_ACTIVATION if self.limits_late else _LIMITED_GATE
        swiglu = f"{swish} * (clamp(up, -limit, limit) + beta)"
        return elementwise(swiglu, gate=gate, up=up, alpha=self.alpha, beta=self.beta, limit=self.limit)


@op_in(MICROSOFT)
def MoE(
    x: Tensor,
    logits: Tensor,
    w1: Tensor,
    b1: Tensor | None,
    w2: Tensor,
    b2: Tensor | None = None,
    w3: Tensor | None = None,
    b3: Tensor | None = None,
    *,
    k: int = 1,
    normalize_routing_weights: int = 0,
    activation_type: str = "relu",
    swiglu_fusion: int = 0,
    activation_alpha: float = 1.0,
    activation_beta: float = 0.0,
    swiglu_limit: float = _NO_LIMIT,
    swiglu_limit_after_activation: int = 0,
    use_sparse_mixer: int = 0,
) -> Tensor:
    _refuse(use_sparse_mixer=use_sparse_mixer)
    layers = [_Projection(w, bias) for w, bias in ((w1, b1), (w2, b2), (w3, b3)) if w is not None]
    swiglu = activation_alpha, activation_beta, swiglu_limit, swiglu_limit_after_activation
    experts = _Experts(layers, activation_type, swiglu_fusion, *swiglu)
    return experts.mix(x, logits, k, normalize_routing_weights)


@op_in(MICROSOFT)
def QMoE(
    x: Tensor,
    logits: Tensor,
    w1: Tensor,
    scales1: Tensor | None,
    b1: Tensor | None,
    w2: Tensor,
    scales2: Tensor | None = None,
    b2: Tensor | None = None,
    w3: Tensor | None = None,
    scales3: Tensor | None = None,
    b3: Tensor | None = None,
    zeros1: Tensor | None = None,
    zeros2: Tensor | None = None,
    zeros3: Tensor | None = None,
    router_weights: Tensor | None = None,
    *,
    k: int = 1,
    normalize_routing_weights: int = 0,
    activation_type: str = "relu",
    swiglu_fusion: int = 0,
    activation_alpha: float = 1.0,
    activation_beta: float = 0.0,
    swiglu_limit: float = _NO_LIMIT,
    swiglu_limit_after_activation: int = 0,
    use_sparse_mixer: int = 0,
    expert_weight_bits: int = 4,
    fc1_expert_weight_bits: int = 0,
    fc2_expert_weight_bits: int = 0,
    fc3_expert_weight_bits: int = 0,
    block_size: int = 0,
    quant_type: str = "int",
    weights_prepacked: int = -1,
    accuracy_level: Unused[int] = 0,  # A lower bound, which f32 always meets.
) -> Tensor:
    _refuse(
        use_sparse_mixer=use_sparse_mixer,
        quant_type=quant_type != ("fp8" if w1.dtype is E4M3 and block_size > 0 else "int"),
        weights_prepacked=weights_prepacked == 1,
    )
    layers = [
        _quantized(w, bias, scales, zeros, bits or expert_weight_bits, block_size)
        for w, bias, scales, zeros, bits in (
            (w1, b1, scales1, zeros1, fc1_expert_weight_bits),
            (w2, b2, scales2, zeros2, fc2_expert_weight_bits),
            (w3, b3, scales3, zeros3, fc3_expert_weight_bits),
        )
        if w is not None
    ]
    swiglu = activation_alpha, activation_beta, swiglu_limit, swiglu_limit_after_activation
    experts = _Experts(layers, activation_type, swiglu_fusion, *swiglu)
    return experts.mix(x, logits, k, normalize_routing_weights, router_weights)


def _quantized(
    packed: Tensor,
    bias: Tensor | None,
    scales: Tensor | None,
    zeros: Tensor | None,
    bits: int,
    block_size: int,
) -> _Projection:
    if scales is None or packed.rank != 3:
        raise InvalidModel("an expert's weights need three axes, and scales")
    if packed.dtype is E4M3:
        wanted = (packed.shape[0], *(-(-extent // block_size) for extent in packed.shape[1:]))
        require(scales.shape == wanted, f"the scales have shape {list(scales.shape)}, not {list(wanted)}")
    return _Projection(packed, bias, scales, zeros, bits, block_size)


def _refuse(**attributes: int) -> None:
    for name, unusual in attributes.items():
        if unusual:
            raise Unsupported(f"this value of {name} is not implemented")
