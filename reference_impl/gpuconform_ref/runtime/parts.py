"""The collaborators of a context. `gpuconform_ref.faults` injects a fault by replacing one."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field

from gpuconform_ref.runtime import uniforms
from gpuconform_ref.runtime.device import Device
from gpuconform_ref.runtime.pool import BufferPool
from gpuconform_ref.runtime.render import render
from gpuconform_ref.runtime.spec import ShaderSpec


def _whole_spec(spec: ShaderSpec) -> Hashable:
    return spec


def _pack_afresh(spec: ShaderSpec, values: Mapping[str, uniforms.Uniform]) -> bytes:
    return uniforms.pack(values)


@dataclass(frozen=True)
class Parts:
    cache_key: Callable[[ShaderSpec], Hashable] = _whole_spec
    render: Callable[[ShaderSpec], str] = render
    pack_uniforms: Callable[[ShaderSpec, Mapping[str, uniforms.Uniform]], bytes] = _pack_afresh
    make_pool: Callable[[Device], BufferPool] = BufferPool
    ops: Mapping[tuple[str, str], Callable[..., object]] = field(default_factory=dict)
    """Replacements for registered ops, by domain and type."""
