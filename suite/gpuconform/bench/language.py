"""Attention and a decoder, in the form that onnxruntime-genai exports, with the extents of Llama 3."""

from collections.abc import Callable

import numpy as np

from gpuconform.bench.draft import MICROSOFT, Draft, Workload
from gpuconform_cases.case import Array


def _attention(g: Draft, qkv: list[str], heads: int, width: int, total: int, *tables: Array) -> list[str]:
    """The result and both caches. The caches are updated in place, and the lengths are constants."""
    lengths = np.array([total - 1], np.int32), np.array(total, np.int32)
    attributes = {"num_heads": heads, "kv_num_heads": heads // 4, "do_rotary": int(bool(tables))}
    past = [g.input(1, heads // 4, total, width) for _ in "kv"]
    outputs = g.nodes(
        [True] * 3, "GroupQueryAttention", *qkv, *past, *lengths, *tables, domain=MICROSOFT, **attributes
    )
    g.in_place |= zip(outputs[1:], past, strict=True)
    return outputs


def _attention_alone(queries: int, total: int, heads: int, width: int) -> Workload:
    g = Draft("float16")
    new = [g.input(1, queries, count * width) for count in (heads, heads // 4, heads // 4)]
    label = f"Attention {queries} on {total} keys, {heads}×{width}"
    return g.workload(label, _attention(g, new, heads, width, total))


def _prefill(is_small: bool) -> Workload:
    # From 32 queries on, the provider is wrong on lavapipe: its known fault flash-attention-second-tile.
    return _attention_alone(31, 256, 8, 64) if is_small else _attention_alone(1024, 1024, 32, 128)


def _decode(is_small: bool) -> Workload:
    return _attention_alone(1, 512, 8, 64) if is_small else _attention_alone(1, 2048, 32, 128)


def _decoder_step(is_small: bool) -> Workload:
    """One token through some layers, with 4-bit weights."""
    layers, heads, width, total = (2, 8, 64, 256) if is_small else (4, 32, 128, 1024)
    g, hidden = Draft("float16"), heads * width
    inner = hidden * 7 // 2
    angles = np.outer(np.arange(total), 1e4 ** -np.linspace(0, 1, width // 2, endpoint=False))
    tables = [f(angles).astype(g.dtype) for f in (np.cos, np.sin)]

    def add_and_norm(x: str, skip: str) -> list[str]:
        gain = 1 + g.normal(hidden, scale=0.1)
        return g.nodes(
            [True, False, False, True], "SkipSimplifiedLayerNormalization", x, skip, gain, domain=MICROSOFT
        )

    stream, caches = g.input(1, 1, hidden), []
    x = g.node("SimplifiedLayerNormalization", stream, 1 + g.normal(hidden, scale=0.1))
    for _ in range(layers):
        qkv = g.packed_product(x, hidden, hidden * 3 // 2)
        attended, *present = _attention(g, [qkv, "", ""], heads, width, total, *tables)
        x, stream = add_and_norm(g.packed_product(attended, hidden, hidden), stream)
        gate, up = (g.packed_product(x, hidden, inner) for _ in range(2))
        gated = g.node("Mul", g.node("Mul", gate, g.node("Sigmoid", gate)), up)
        x, stream = add_and_norm(g.packed_product(gated, inner, hidden), stream)
        caches += present
    return g.workload(f"Decoder step, {layers}×{hidden}, {total} keys", [x, *caches])


KERNELS: dict[str, Callable[[bool], Workload]] = {"attention-prefill": _prefill, "attention-decode": _decode}
MODELS: dict[str, Callable[[bool], Workload]] = {"decoder-step": _decoder_step}
