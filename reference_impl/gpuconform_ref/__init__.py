"""ONNX on WebGPU, with every tensor operation in WGSL. `gpuconform_ref.backend` is the way in."""
