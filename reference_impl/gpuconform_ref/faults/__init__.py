"""Faults to inject. Each replaces one collaborator of a context, so no kernel knows of them."""

import functools

from gpuconform_ref.faults import attributes, shaders, state
from gpuconform_ref.faults.base import Fault


@functools.cache
def all_faults() -> dict[str, Fault]:
    return {fault.name: fault for module in (state, shaders, attributes) for fault in module.faults()}
