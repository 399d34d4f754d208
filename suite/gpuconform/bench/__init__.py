"""Times the reference beside ONNX Runtime's WebGPU provider."""
