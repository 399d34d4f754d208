"""The pipeline cache."""

import functools
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

from gpuconform_ref.runtime.device import Device
from gpuconform_ref.runtime.parts import Parts
from gpuconform_ref.runtime.spec import ShaderSpec

_SOURCES_REMEMBERED = 256


@dataclass(frozen=True, eq=False)
class Pipeline:
    key: Hashable
    spec: ShaderSpec
    source: str
    handle: Any
    layout: Any


class PipelineCache:
    def __init__(self, device: Device, parts: Parts) -> None:
        self._device = device
        self._parts = parts
        self.compiled: dict[Hashable, Pipeline] = {}

    def get(self, spec: ShaderSpec) -> Pipeline:
        key = self._parts.cache_key(spec)
        if key not in self.compiled:
            self.compiled[key] = self._compile(key, spec)
        return self.compiled[key]

    def _compile(self, key: Hashable, spec: ShaderSpec) -> Pipeline:
        source = self._parts.render(spec)
        kinds = ["uniform"]
        for operand in spec.operands:
            kinds += ["storage" if operand.writable else "read-only-storage"] * operand.segments
        return Pipeline(key, spec, source, *_built(self._device, source, tuple(kinds)))


@functools.lru_cache(maxsize=_SOURCES_REMEMBERED)
def _built(device: Device, source: str, kinds: tuple[str, ...]) -> tuple[Any, Any]:
    """A pipeline and its layout. Like a driver's own cache, this goes by the text, and so hides no key."""
    layout, whole_layout = _layouts(device, kinds)
    stage = {"module": device.create_shader_module(code=source), "entry_point": "main"}
    return device.create_compute_pipeline(layout=whole_layout, compute=stage), layout


@functools.lru_cache(maxsize=_SOURCES_REMEMBERED)
def _layouts(device: Device, kinds: tuple[str, ...]) -> tuple[Any, Any]:
    """An automatic layout would drop the bindings that a variant happens not to read."""
    entries = [
        {"binding": slot, "visibility": "COMPUTE", "buffer": {"type": kind}}
        for slot, kind in enumerate(kinds)
    ]
    layout = device.create_bind_group_layout(entries=entries)
    return layout, device.create_pipeline_layout(bind_group_layouts=[layout])
