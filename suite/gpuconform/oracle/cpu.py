"""onnxruntime's CPU provider."""

from pathlib import Path
from typing import Any

import onnxruntime

from gpuconform.targets.base import ModelSource

Session = Any

_LEVELS = onnxruntime.GraphOptimizationLevel
_FATAL_ONLY = 4


def session(model: ModelSource, options: Any = None) -> Session:
    """With optimisations off, unless `options` are given."""
    if options is None:
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = _LEVELS.ORT_DISABLE_ALL
    # One thread keeps the order of sums fixed, and there is a worker for each core anyway.
    options.intra_op_num_threads = 1
    options.log_severity_level = _FATAL_ONLY
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def save_optimized(model: ModelSource, path: Path) -> None:
    """Save what the basic optimiser, QDQ propagation included, makes of a model."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = _LEVELS.ORT_ENABLE_BASIC
    options.optimized_model_filepath = str(path)
    if isinstance(model, Path):
        key = "session.optimized_model_external_initializers_file_name"
        options.add_session_config_entry(key, f"{path.name}.data")
    session(model, options)


def lacks_kernel(error: Exception) -> bool:
    """Whether an error is about what onnxruntime implements, rather than about the model."""
    text = str(error).lower()
    signs = ("not_implemented", "not a registered", "opset", "ir version", "support", "implemented", "numpy")
    return any(sign in text for sign in signs)
