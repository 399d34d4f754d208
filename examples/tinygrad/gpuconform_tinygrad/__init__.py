"""tinygrad as a target of gpuconform."""
