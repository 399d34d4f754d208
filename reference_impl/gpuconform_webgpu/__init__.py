"""What both the suite and the reference need of WebGPU: a driver, its adapters, and lists of features."""
