"""What changed between two runs, for `gpuconform diff` and the dashboard."""
