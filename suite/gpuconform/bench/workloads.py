"""What the benchmark runs. Each is sized for a GPU, and smaller on a software driver."""

import functools
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnx

from gpuconform.bench.draft import Draft, Workload
from gpuconform.core.errors import BadInput, one_line

MINILM = "minilm"
_MINILM_REPOSITORY = "Xenova/all-MiniLM-L6-v2"
_MINILM_REVISION = "751bff37182d3f1213fa05d7196b954e230abad9"


def _matmul(side: int, small_side: int, dtype: str, is_small: bool) -> Workload:
    g, n = Draft(dtype), small_side if is_small else side
    return g.workload(
        f"MatMul {n}³ {dtype}", [g.node("MatMul", g.input(n, n), g.normal(n, n, scale=n**-0.5))]
    )


def _conv(is_small: bool) -> Workload:
    """The 3×3 layer of ResNet-50's second stage."""
    g, batch = Draft("float32"), 1 if is_small else 32
    weights = g.normal(128, 128, 3, 3, scale=0.03), g.normal(128)
    y = g.node("Conv", g.input(batch, 128, 28, 28), *weights, pads=[1] * 4)
    return g.workload(f"Conv 3×3 on {batch}×128×28×28", [y])


def _packed_matmul(bits: int, m: int, k: int, n: int, is_small: bool) -> Workload:
    g, (k, n) = Draft("float16"), (k // 4, n // 16) if is_small else (k, n)
    return g.workload(
        f"MatMulNBits {bits}-bit M={m} K={k} N={n}", [g.packed_product(g.input(m, k), k, n, bits)]
    )


def _along_rows(op: str, weights: int, is_small: bool) -> Workload:
    g, rows = Draft("float32"), 512 if is_small else 16384
    y = g.node(op, g.input(rows, 1024), *(g.normal(1024) for _ in range(weights)))
    return g.workload(f"{op} {rows}×1024", [y])


KERNELS: dict[str, Callable[[bool], Workload]] = {
    "matmul-1024-f32": functools.partial(_matmul, 1024, 256, "float32"),
    "matmul-1024-f16": functools.partial(_matmul, 1024, 256, "float16"),
    "matmul-4096-f32": functools.partial(_matmul, 4096, 512, "float32"),
    "matmul-4096-f16": functools.partial(_matmul, 4096, 512, "float16"),
    "conv": _conv,
    "4bit-decode": functools.partial(_packed_matmul, 4, 1, 4096, 14336),
    "4bit-prefill": functools.partial(_packed_matmul, 4, 128, 4096, 14336),
    "8bit-decode": functools.partial(_packed_matmul, 8, 1, 2048, 248320),
    "layer-norm": functools.partial(_along_rows, "LayerNormalization", 2),
    "softmax": functools.partial(_along_rows, "Softmax", 0),
}


def minilm(path: Path | None) -> Workload:
    try:
        model = onnx.load(path or _fetch_minilm())
    except Exception as error:
        raise BadInput(f"cannot load MiniLM ({one_line(error, 300)}); give its file with --minilm") from None
    ids = np.random.default_rng(0).integers(1000, 30000, (1, 128))
    feeds = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
    if {value.name for value in model.graph.input} != feeds.keys():
        raise BadInput(f"{path} is not MiniLM: its inputs are not {', '.join(feeds)}")
    return Workload("MiniLM, 128 tokens", model, feeds)


def _fetch_minilm() -> str:
    from huggingface_hub import hf_hub_download

    return str(hf_hub_download(_MINILM_REPOSITORY, "onnx/model.onnx", revision=_MINILM_REVISION))
