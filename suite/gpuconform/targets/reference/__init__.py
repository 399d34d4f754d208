"""Our own implementation of ONNX on WebGPU."""
