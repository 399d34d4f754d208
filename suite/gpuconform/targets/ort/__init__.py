"""ONNX Runtime's WebGPU plugin."""
