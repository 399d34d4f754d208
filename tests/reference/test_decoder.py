"""A small language model in the form that onnxruntime-genai exports, generating token by token."""

import numpy as np
import pytest
from onnx import numpy_helper

from gpuconform_ref import backend
from reference_helpers import parse_model, run_on_cpu

LAYERS, VOCABULARY, HIDDEN, INNER, BLOCK = 2, 96, 64, 128, 32
HEADS, KV_HEADS, WIDTH, POSITIONS = 4, 2, 16, 24
PROMPT, DECODE_STEPS = 9, 6
CACHES = [f"{kind}{layer}" for layer in range(LAYERS) for kind in "kv"]


@pytest.fixture(scope="module")
def decoder():
    rng = np.random.default_rng(0)
    angles = np.outer(np.arange(POSITIONS), 1e4 ** -np.linspace(0, 1, WIDTH // 2, endpoint=False))
    weights = {"table": rng.normal(size=(VOCABULARY, HIDDEN)), "cos": np.cos(angles), "sin": np.sin(angles)}
    lines = ["x0 = Gather(table, tokens)"]

    def linear(y, x, rows, columns):
        weights[f"{y}_bits"] = rng.integers(0, 256, (columns, rows // BLOCK, BLOCK // 2), np.uint8)
        weights[f"{y}_scales"] = rng.uniform(0.1, 0.3, (columns, rows // BLOCK)) / rows**0.5
        attributes = f"K={rows}, N={columns}, bits=4, block_size={BLOCK}"
        lines.append(f"{y} = com.microsoft.MatMulNBits<{attributes}>({x}, {y}_bits, {y}_scales)")

    def norm(y, x):
        weights[f"{y}_gain"] = rng.uniform(0.5, 1.5, HIDDEN)
        lines.append(f"{y} = SimplifiedLayerNormalization<axis=-1, epsilon=1e-5>({x}, {y}_gain)")

    for n in range(LAYERS):
        norm(f"before{n}", f"x{n}")
        linear(f"qkv{n}", f"before{n}", HIDDEN, (HEADS + 2 * KV_HEADS) * WIDTH)
        attributes = (
            f"num_heads={HEADS}, kv_num_heads={KV_HEADS}, do_rotary=1, local_window_size={(-1, 4)[n]}"
        )
        lines.append(
            f"heads{n}, next_k{n}, next_v{n} = com.microsoft.GroupQueryAttention<{attributes}>"
            f'(qkv{n}, "", "", k{n}, v{n}, last, total, cos, sin)'
        )
        linear(f"attended{n}", f"heads{n}", HEADS * WIDTH, HIDDEN)
        lines.append(f"middle{n} = Add(x{n}, attended{n})")
        norm(f"after{n}", f"middle{n}")
        linear(f"gate{n}", f"after{n}", HIDDEN, INNER)
        linear(f"up{n}", f"after{n}", HIDDEN, INNER)
        lines += [
            f"s{n} = Sigmoid(gate{n})",
            f"silu{n} = Mul(gate{n}, s{n})",
            f"inner{n} = Mul(silu{n}, up{n})",
        ]
        linear(f"down{n}", f"inner{n}", INNER, HIDDEN)
        lines.append(f"x{n + 1} = Add(middle{n}, down{n})")
    norm("final", f"x{LAYERS}")
    linear("logits", "final", HIDDEN, VOCABULARY)

    pasts = ", ".join(f"float[1, {KV_HEADS}, P, {WIDTH}] {name}" for name in CACHES)
    presents = ", ".join(f"float[1, {KV_HEADS}, T, {WIDTH}] next_{name}" for name in CACHES)
    signature = (
        f"(int64[1, S] tokens, int32[1] last, int32 total, {pasts}) => (float[1, S, V] logits, {presents})"
    )
    model = parse_model("\n".join([f"decoder {signature} {{", *lines, "}"]))
    for name, values in weights.items():
        narrowed = values.astype(np.float32) if values.dtype.kind == "f" else values
        model.graph.initializer.append(numpy_helper.from_array(narrowed, name))
    return model


def generate(run):
    """Every output of every step. A runtime feeds on its own tokens and caches, so errors may add up."""
    tokens, total, outputs = np.arange(PROMPT)[None] * 7, 0, []
    caches = [np.zeros((1, KV_HEADS, 0, WIDTH), np.float32)] * len(CACHES)
    for _ in range(1 + DECODE_STEPS):
        total += tokens.size
        lengths = {"last": np.array([total - 1], np.int32), "total": np.array(total, np.int32)}
        logits, *caches = run({"tokens": tokens, **lengths, **dict(zip(CACHES, caches, strict=True))})
        tokens = logits[:, -1:].argmax(-1)
        outputs += [logits, *caches]
    return outputs


def test_a_quantised_decoder_follows_the_cpu_through_prefill_and_decoding(context, decoder):
    wanted = generate(lambda feeds: run_on_cpu(decoder, feeds))
    got = generate(backend.prepare(decoder, context=context).run)
    assert wanted[0].std() > 0.5
    for ours, theirs in zip(got, wanted, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=0, atol=1e-4, strict=True)
