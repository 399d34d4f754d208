"""What the tests of the reference share."""

import numpy as np
import onnx
import onnxruntime

from gpuconform_ref import backend
from gpuconform_ref.features import FEATURES

CONFIGURATIONS = {
    "default": {},
    "bare": {
        "disable_features": list(FEATURES),
        "limits": {
            "max-compute-workgroups-per-dimension": 2,
            "max-storage-buffers-per-shader-stage": 8,
            "max-storage-buffer-binding-size": 1 << 20,
        },
    },
    "dawn": {"api": "dawn"},
}


def parse_model(graph, opset=21):
    header = f'<ir_version: 10, opset_import: ["": {opset}, "com.microsoft": 1]>'
    return onnx.parser.parse_model(f"{header}\n{graph}")


def run_on_cpu(model, feeds):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, feeds)


def assert_matches_cpu(context, model, feeds, rtol=1e-5, atol=1e-6):
    actual = backend.run_model(model, feeds, context=context)
    for got, wanted in zip(actual, run_on_cpu(model, feeds), strict=True):
        if wanted.dtype.kind == "f":
            np.testing.assert_allclose(got, wanted, rtol=rtol, atol=atol, strict=True)
        else:
            np.testing.assert_array_equal(got, wanted, strict=True)
