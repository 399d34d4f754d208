"""Conformance testing of WebGPU implementations of ONNX."""

import os

# onnxruntime reads this when it is imported, and every child process inherits it.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
