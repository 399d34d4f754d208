"""The ops, a function each. Every module here is found by `all_ops`."""

import functools
import importlib
import pkgutil

from gpuconform_ref.registry import OPS, OpFunction


@functools.cache
def all_ops() -> dict[tuple[str, str], OpFunction]:
    for module in pkgutil.walk_packages(__path__, f"{__name__}."):
        importlib.import_module(module.name)
    return OPS
