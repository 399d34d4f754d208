"""Numpy definitions of the standard ops that `onnx.reference` gets wrong, or computes too slowly."""
