"""Gives `pytest suite/` the options and hooks of a run."""

pytest_plugins = ["gpuconform.pytest_plugin"]
