"""What the benchmark runs. Each is sized for a GPU, and smaller on a software driver."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnx
from onnx import helper, numpy_helper

from gpuconform.core.errors import BadInput, one_line
from gpuconform_cases.case import Array, Feeds

MINILM = "minilm"
_MINILM_REPOSITORY = "Xenova/all-MiniLM-L6-v2"
_MINILM_REVISION = "751bff37182d3f1213fa05d7196b954e230abad9"
_BLOCK_SIZE = 32


class Workload(NamedTuple):
    label: str
    model: onnx.ModelProto
    feeds: Feeds


def _normal(shape: tuple[int, ...], dtype: Any = np.float32, scale: float = 1.0) -> Array:
    return (np.random.default_rng(shape).standard_normal(shape, np.float32) * scale).astype(dtype)


def _one_node(label: str, op: str, x: Array, *weights: Array, **attributes: Any) -> Workload:
    names = [f"w{place}" for place in range(len(weights))]
    kind = helper.np_dtype_to_tensor_dtype(x.dtype)
    graph = helper.make_graph(
        [helper.make_node(op, ["x", *names], ["y"], **attributes)],
        op,
        [helper.make_tensor_value_info("x", kind, x.shape)],
        [helper.make_tensor_value_info("y", kind, None)],
        list(map(numpy_helper.from_array, weights, names)),
    )
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
    return Workload(f"{op} {label}", helper.make_model(graph, opset_imports=opsets, ir_version=10), {"x": x})


def _matmul(side: int, small_side: int, dtype: str, is_small: bool) -> Workload:
    n = small_side if is_small else side
    a = _normal((n, n), dtype)
    return _one_node(f"{n}³ {dtype}", "MatMul", a, (a[::-1] * n**-0.5).astype(dtype))


def _conv(is_small: bool) -> Workload:
    """The 3×3 layer of ResNet-50's second stage."""
    x = _normal((1 if is_small else 32, 128, 28, 28))
    weights = _normal((128, 128, 3, 3), scale=0.03), _normal((128,))
    return _one_node(f"3×3 on {_extents(x)}", "Conv", x, *weights, pads=[1] * 4)


def _packed_matmul(bits: int, m: int, k: int, n: int, is_small: bool) -> Workload:
    k, n = (k // 4, n // 16) if is_small else (k, n)
    shape = (n, k // _BLOCK_SIZE, _BLOCK_SIZE * bits // 8)
    weights = np.random.default_rng(shape).integers(0, 256, shape, np.uint8)
    scales = _normal(shape[:2], np.float16, 2.0**-bits * k**-0.5 * 4)
    attributes = {"domain": "com.microsoft", "K": k, "N": n, "bits": bits, "block_size": _BLOCK_SIZE}
    label = f"{bits}-bit M={m} K={k} N={n}"
    return _one_node(label, "MatMulNBits", _normal((m, k), np.float16), weights, scales, **attributes)


def _layer_norm(is_small: bool) -> Workload:
    x = _normal((512 if is_small else 16384, 1024))
    return _one_node(_extents(x), "LayerNormalization", x, x[0], x[1])


def _softmax(is_small: bool) -> Workload:
    x = _normal((512 if is_small else 16384, 1024))
    return _one_node(_extents(x), "Softmax", x)


def _extents(x: Array) -> str:
    return "×".join(map(str, x.shape))


KERNELS: dict[str, Callable[[bool], Workload]] = {
    "matmul-1024-f32": functools.partial(_matmul, 1024, 256, "float32"),
    "matmul-1024-f16": functools.partial(_matmul, 1024, 256, "float16"),
    "matmul-4096-f32": functools.partial(_matmul, 4096, 512, "float32"),
    "matmul-4096-f16": functools.partial(_matmul, 4096, 512, "float16"),
    "conv": _conv,
    "4bit-decode": functools.partial(_packed_matmul, 4, 1, 4096, 14336),
    "4bit-prefill": functools.partial(_packed_matmul, 4, 128, 4096, 14336),
    "8bit-decode": functools.partial(_packed_matmul, 8, 1, 2048, 248320),
    "layer-norm": _layer_norm,
    "softmax": _softmax,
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
