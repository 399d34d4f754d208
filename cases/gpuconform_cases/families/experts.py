"""Mixtures of experts."""

from typing import Any

import numpy as np
from numpy.random import Generator

from gpuconform_cases import sweeps
from gpuconform_cases.case import Array
from gpuconform_cases.definitions import defines
from gpuconform_cases.families.gate_math import sigmoid
from gpuconform_cases.families.quantization import CODES, float_codes, packed_length, unpack
from gpuconform_cases.family import family
from gpuconform_cases.graph import MS, Graph, Value
from gpuconform_cases.values import Shape, uniform

_SWIGLU = {"activation_type": "swiglu", "swiglu_fusion": 1}
_ACTIVATIONS: dict[str, dict[str, Any]] = {
    "relu": {"activation_type": "relu"},
    "default": {},
    "gelu": {"activation_type": "gelu"},
    "silu": {"activation_type": "silu"},
    "identity": {"activation_type": "identity"},
    "swiglu": _SWIGLU,
    "swiglu_alpha": _SWIGLU | {"activation_alpha": 1.702},
    "swiglu_beta": _SWIGLU | {"activation_beta": 1.0},
    "swiglu_limit": _SWIGLU | {"swiglu_limit": 0.5},
    "swiglu_halves": _SWIGLU | {"swiglu_fusion": 2},
    "swiglu_apart": _SWIGLU | {"swiglu_fusion": 0},
    "swiglu_late_limit": _SWIGLU | {"swiglu_limit": 0.25, "swiglu_limit_after_activation": 1},
}
_SWEPT: dict[str, Any] = {
    "dtype": sweeps.FLOATS,
    "tokens": [(3,), (1,), (2,), (4,), (2, 3), (1, 1), (17,), (70,), (0,), (2050,)],
    "routing": {
        f"{k}of{experts}": (k, experts)
        for k, experts in [(2, 4), (1, 4), (4, 4), (1, 1), (2, 3), (3, 5), (4, 33)]
    },
    "normalize": [1, 0],
    "activation": _ACTIVATIONS,
    "biases": {"both": (True, True), "none": (False, False), "first": (True, False), "last": (False, True)},
    "values": ["normal", "negative"],
}


def _logits(rng: Generator, shape: Shape, dtype: np.dtype[Any]) -> Array:
    """Well apart within each row, so that no rounding changes the choice of experts."""
    return np.asarray(rng.random(shape).argsort(-1) * 2 / shape[-1] + rng.uniform(-3, 3, (shape[0], 1)))


@defines(MS + "MoE")
def _moe(
    x: Array,
    logits: Array,
    w1: Array,
    b1: Array | None,
    w2: Array,
    b2: Array | None = None,
    w3: Array | None = None,
    b3: Array | None = None,
    *,
    k: int = 1,
    normalize_routing_weights: int = 0,
    activation_type: str = "relu",
    swiglu_fusion: int = 0,
    activation_alpha: float = 1.0,
    activation_beta: float = 0.0,
    swiglu_limit: float = np.inf,
    swiglu_limit_after_activation: int = 0,
    mixing: Array | None = None,
) -> Array:
    def layer(rows: Array, weights: Array, bias: Array | None) -> Array:
        return np.asarray(rows @ weights.swapaxes(1, 2) + (0 if bias is None else bias[:, None]))

    rows = x.reshape(-1, x.shape[-1])
    h = layer(rows, w1, b1)
    if activation_type == "swiglu":
        if w3 is not None:
            gate, up = h, layer(rows, w3, b3)
        else:
            gate, up = (h[..., ::2], h[..., 1::2]) if swiglu_fusion == 1 else np.split(h, 2, -1)
        before, after = (np.inf, swiglu_limit) if swiglu_limit_after_activation else (swiglu_limit, np.inf)
        gate, up = np.minimum(gate, before), np.clip(up, -swiglu_limit, swiglu_limit)
        h = np.minimum(gate * sigmoid(activation_alpha * gate), after) * (up + activation_beta)
    else:
        tanh_gelu = sigmoid(np.sqrt(8 / np.pi) * (h + 0.044715 * h**3))
        h = h * {"relu": h > 0, "gelu": tanh_gelu, "silu": sigmoid(h), "identity": 1}[activation_type]
    if mixing is None:
        mixing = np.exp(logits - logits.max(-1, keepdims=True))
        mixing /= mixing.sum(-1, keepdims=True)
    shares = mixing * (logits >= np.sort(logits)[:, [-k]])
    if normalize_routing_weights:
        shares /= shares.sum(-1, keepdims=True)
    return np.asarray(np.einsum("te,eth->th", shares, layer(h, w2, b2))).reshape(x.shape)


@defines(MS + "QMoE")
def _qmoe(
    x: Array,
    logits: Array,
    *given: Any,
    expert_weight_bits: int = 4,
    block_size: int = 0,
    weights_prepacked: int = 0,
    accuracy_level: int = 0,
    quant_type: str = "int",
    **attributes: Any,
) -> Array:
    inputs: list[Any] = [*given, *[None] * (13 - len(given))]
    layers: list[Any] = []
    for place in range(3):
        (weights, scales, bias), zeros = inputs[3 * place : 3 * place + 3], inputs[9 + place]
        bits = attributes.pop(f"fc{place + 1}_expert_weight_bits", expert_weight_bits)
        if weights is not None and quant_type == "fp8":
            _, rows, depth = weights.shape
            tiles = scales.repeat(block_size, 1).repeat(block_size, 2)
            weights = weights.astype(np.float64) * tiles[:, :rows, :depth]
        elif weights is not None:
            weights = unpack(weights, bits)
            zeros = 2 ** (bits - 1) if zeros is None else unpack(zeros, bits)[..., : scales.shape[-1]]
            blocks = weights.reshape(*scales.shape, -1) - np.expand_dims(zeros, -1)
            weights = (blocks * scales[..., None]).reshape(weights.shape)
        layers += [weights, bias]
    return _moe(x, logits, *layers, mixing=inputs[12], **attributes)


def _layers(
    hidden: int, inter: int, activation: dict[str, Any], biases: tuple[bool, bool]
) -> list[tuple[int, int, bool]]:
    """For each projection: its outputs, its inputs, and whether it has a bias."""
    fusion = activation.get("swiglu_fusion")
    first = (2 * inter if fusion else inter, hidden, biases[0])
    return [first, (hidden, inter, biases[1]), *[first] * (fusion == 0)]


def _routed(g: Graph, dtype: str, tokens: Shape, hidden: int, experts: int) -> list[Value | None]:
    return [g.input(dtype, (*tokens, hidden)), g.input(dtype, (int(np.prod(tokens)), experts), _logits)]


@family(
    "MoE",
    bases=[{"dtype": "f16", "activation": "swiglu", "tokens": (1,)}],
    **_SWEPT,
    hidden=[8, 1, 3, 5, 6, 36],
    inter=[12, 1, 2, 7, 8, 68],
)
def mixture(
    g: Graph,
    dtype: str,
    tokens: Shape,
    routing: tuple[int, int],
    normalize: int,
    activation: dict[str, Any],
    biases: tuple[bool, bool],
    hidden: int,
    inter: int,
) -> Value:
    k, experts = routing
    inputs = _routed(g, dtype, tokens, hidden, experts)
    for n, depth, bias in _layers(hidden, inter, activation, biases):
        inputs.append(g.input(dtype, (experts, n, depth), uniform(-(depth**-0.5), depth**-0.5)))
        inputs.append(g.input(dtype, (experts, n), uniform(-1, 1)) if bias else None)
    return g.node(MS + g.op, *inputs, k=k, normalize_routing_weights=normalize, **activation)


@family(
    "MoE",
    flaw={"k_over_experts": (5, 3, 8), "few_router_rows": (2, 2, 8), "narrow_weights": (2, 3, 6)},
    values=["normal"],
    const=[False],
)
def invalid(g: Graph, flaw: tuple[int, int, int]) -> Value:
    g.rejected = True
    k, routed, depth = flaw
    x, logits, w1, w2 = (g.input("f32", shape) for shape in ((3, 8), (routed, 4), (4, 12, depth), (4, 8, 12)))
    return g.node(MS + g.op, x, logits, w1, None, w2, k=k)


@family(
    "QMoE",
    bases=[
        {"dtype": "f16", "activation": "swiglu", "tokens": (1,), "block": 32},
        {"activation": "swiglu", "block": 16, "zero": True},
        {"hidden": 128, "inter": 128, "block": 32, "tokens": (17,)},
    ],
    corners=[
        *(
            {"activation": "swiglu", "block": 32, "normalize": normalize, "tokens": tokens, "hidden": hidden}
            for normalize in (0, 1)
            for tokens in [(1,), (2, 3)]
            for hidden in (32, 64)
        ),
        *({"tokens": (2050,), "mixing": True, "normalize": normalize} for normalize in (0, 1)),
        *({"hidden": 20, "inter": 12, "bits": "8", "tokens": tokens} for tokens in [(1,), (3,)]),
        *(
            {"hidden": 128, "inter": 128, "tokens": tokens, "block": block, "bits": bits}
            for tokens in [(1,), (2,), (70,)]
            for block, bits in [(32, "8"), (None, "4"), (128, "2")]
        ),
        *(
            {"dtype": "f16", "hidden": 64, "tokens": (70,), "block": 32, "bits": bits, "zero": zero}
            for bits, zero in [("4", False), ("8", True)]
        ),
    ],
    **_SWEPT,
    hidden=[32, 8, 20, 48, 64, 128, 256],
    inter=[64, 4, 12, 16, 32, 96, 128],
    bits={"4": (4, 4), "8": (8, 8), "2": (2, 2), "4then8": (4, 8), "8then4": (8, 4)},
    block=[None, 16, 32, 64, 128],
    zero=sweeps.FLAGS,
    mixing=sweeps.FLAGS,
    scale_type=[None, *sweeps.FLOATS],
    spelling=["shared", "by_layer"],
    level=[None, 4],
)
def quantized_mixture(
    g: Graph,
    dtype: str,
    tokens: Shape,
    routing: tuple[int, int],
    normalize: int,
    activation: dict[str, Any],
    biases: tuple[bool, bool],
    hidden: int,
    inter: int,
    bits: tuple[int, int],
    block: int | None,
    zero: bool,
    mixing: bool,
    scale_type: str | None,
    spelling: str,
    level: int | None,
) -> Value:
    k, experts = routing
    g.assume(scale_type != dtype)
    widths: dict[str, Any] = {
        "expert_weight_bits": bits[0],
        "fc2_expert_weight_bits": bits[1] if bits[1] != bits[0] else None,
    }
    if spelling == "by_layer":
        widths = {f"fc{place + 1}_expert_weight_bits": bits[place % 2] for place in range(3)}
        widths |= {"expert_weight_bits": 8 if bits[0] == 4 else 4, "quant_type": "int"}
    g.assume(not block or hidden % block == inter % block == 0)
    inputs = _routed(g, dtype, tokens, hidden, experts)
    zeros: list[Value | None] = [None] * 3
    for place, (n, depth, bias) in enumerate(_layers(hidden, inter, activation, biases)):
        width = bits[place % 2]
        per = (experts, n, depth // block) if block else (experts, n)
        step = 2 ** (1 - width) * depth**-0.5
        inputs.append(g.input("u8", (experts, n, packed_length(depth, width)), CODES))
        inputs.append(g.input(scale_type or dtype, per, uniform(step / 2, step)))
        inputs.append(g.input(dtype, (experts, n), uniform(-1, 1)) if bias else None)
        if zero:
            zeros[place] = g.input("u8", (*per[:-1], packed_length(per[-1], width)), CODES)
    return g.node(
        MS + g.op,
        *inputs,
        *[None] * (11 - len(inputs)),
        *zeros,
        g.input(dtype, (int(np.prod(tokens)), experts), uniform(0.1, 1)) if mixing else None,
        k=k,
        normalize_routing_weights=normalize,
        accuracy_level=level,
        **widths,
        block_size=block,
        weights_prepacked=0,
        **activation,
    )


@family(
    "QMoE",
    bases=[{"tokens": (1,)}],
    dtype=sweeps.FLOATS,
    tokens=[(5,), (1,)],
    widths=[(132, 8), (8, 132), (7, 5)],
    activation={name: _ACTIVATIONS[name] for name in ("swiglu", "relu", "swiglu_apart")},
    biased=[True, False],
    values=["normal"],
)
def float_mixture(
    g: Graph, dtype: str, tokens: Shape, widths: tuple[int, int], activation: dict[str, Any], biased: bool
) -> Value:
    """Weights of 8-bit floats, with a scale for each tile of 128 by 128."""
    experts, tile, largest_code = 3, 128, 448
    inputs = _routed(g, dtype, tokens, widths[0], experts)
    for n, depth, bias in _layers(*widths, activation, (biased, biased)):
        step = 4 / largest_code * depth**-0.5
        inputs.append(float_codes(g, "e4m3", (experts, n, depth)))
        inputs.append(g.input("f32", (experts, -(-n // tile), -(-depth // tile)), uniform(step / 2, step)))
        inputs.append(g.input(dtype, (experts, n), uniform(-1, 1)) if bias else None)
    layout = {"quant_type": "fp8", "expert_weight_bits": 8, "block_size": tile}
    return g.node(MS + g.op, *inputs, k=2, normalize_routing_weights=1, **layout, **activation)
