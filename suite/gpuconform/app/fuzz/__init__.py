"""`gpuconform fuzz`."""
