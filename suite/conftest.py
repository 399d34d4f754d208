"""Gives `pytest suite/` the options and hooks of a run."""

pytest_plugins = ["gpuconform.app.pytest_plugin"]
