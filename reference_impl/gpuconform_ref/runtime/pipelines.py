"""The pipeline cache."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

from gpuconform_ref.runtime.device import Device
from gpuconform_ref.runtime.parts import Parts
from gpuconform_ref.runtime.spec import ShaderSpec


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
        # An automatic layout would drop the bindings that a variant happens not to read.
        layout = self._device.create_bind_group_layout(
            entries=[
                {"binding": slot, "visibility": "COMPUTE", "buffer": {"type": kind}}
                for slot, kind in enumerate(kinds)
            ]
        )
        handle = self._device.create_compute_pipeline(
            layout=self._device.create_pipeline_layout(bind_group_layouts=[layout]),
            compute={"module": self._device.create_shader_module(code=source), "entry_point": "main"},
        )
        return Pipeline(key, spec, source, handle, layout)
