"""onnxruntime's CPU provider."""

from pathlib import Path
from typing import Any

import onnxruntime

from gpuconform_cases.case import ModelSource

Session = Any

_FATAL_ONLY = 4


def session(model: ModelSource, data_folder: Path | None = None) -> Session:
    """`data_folder` holds the external data of a model that is given as bytes."""
    options = onnxruntime.SessionOptions()
    if data_folder:
        options.add_session_config_entry(
            "session.model_external_initializers_file_folder_path", str(data_folder)
        )
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    # One thread keeps the order of sums fixed, and there is a worker for each core anyway.
    options.intra_op_num_threads = 1
    # An arena would hold on to the largest tensors of every node.
    options.enable_cpu_mem_arena = False
    # Constant weights would be packed for faster kernels, some of which round activations to int8.
    options.add_session_config_entry("session.disable_prepacking", "1")
    options.log_severity_level = _FATAL_ONLY
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def lacks_kernel(error: Exception) -> bool:
    """Whether an error is about what onnxruntime implements, rather than about the model."""
    text = str(error).lower()
    signs = ("not_implemented", "not a registered", "opset", "ir version", "support", "implemented", "numpy")
    return any(sign in text for sign in signs)
