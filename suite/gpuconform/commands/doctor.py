"""Explain the adapters, drivers and features of this machine, and what to do about what is missing."""

import argparse
import sys
from importlib import metadata

from gpuconform.errors import USER_ERRORS


def configure(parser: argparse.ArgumentParser) -> None:
    pass


def run(arguments: argparse.Namespace) -> int:
    from gpuconform import targets
    from gpuconform_ref import driver
    from gpuconform_ref.features import FEATURES
    from gpuconform_ref.runtime.device import best_adapter, enumerate_adapters, known_defect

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
    print("Features of the reference:")
    for name, feature in FEATURES.items():
        problem = feature.why_unavailable(chosen.features)
        state = f"unavailable on wgpu, as {problem}" if problem else "available"
        print(f"  {name} ({feature.scope} scope; {feature.summary}): {state}")
    print("Targets:")
    for target in targets.TARGETS:
        try:
            state = target.readiness()
        except USER_ERRORS as error:
            state = str(error)
        print(f"  {', '.join(target.spellings)}: {state}")
    return 0
