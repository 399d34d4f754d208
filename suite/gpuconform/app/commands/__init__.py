"""The subcommands of `gpuconform`."""
