"""The runtimes under test. Each is a `Target`, found through the `gpuconform.targets` entry point."""
