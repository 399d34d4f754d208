"""Explain the adapters, drivers and features of this machine, and what to do about what is missing."""

import argparse
import sys
from importlib import metadata

from gpuconform.core.errors import USER_ERRORS


def configure(parser: argparse.ArgumentParser) -> None:
    pass


def run(arguments: argparse.Namespace) -> int:
    from gpuconform.targets import registry
    from gpuconform_webgpu import driver
    from gpuconform_webgpu.adapters import best_adapter, enumerate_adapters, known_defect

    packages = ", ".join(
        f"{name} {metadata.version(name)}" for name in ("gpuconform", "onnx", "onnxruntime", "wgpu")
    )
    print(f"Python {sys.version.split()[0]}, {packages}")
    print(f"Cache: {driver.cache_folder()}")
    print(f"Driver: {driver.select().reason}")
    chosen = best_adapter()
    print("Adapters:")
    for adapter in enumerate_adapters("wgpu"):
        print(f"  {'*' if adapter is chosen else ' '} {adapter.summary}, {adapter.info['description']}")
        if defect := known_defect(adapter.info):
            print(f"      {defect}")
    print("Targets:")
    for target in registry.every_kind():
        try:
            state, *details = target.diagnosis()
        except USER_ERRORS as error:
            state, details = str(error), []
        print(f"  {', '.join(target.spellings)}: {state}", *details, sep="\n      ")
    return 0
