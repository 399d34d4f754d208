"""Describes the adapter of this machine's own Vulkan, Metal or Direct3D driver."""

from importlib import metadata
from typing import Any

from gpuconform.core.configuration import Description
from gpuconform_webgpu.adapters import best_adapter

LAVAPIPE = "the lavapipe driver"
SUBGROUP_SIZES = (4, 8, 16)

_SUBGROUP_PROBE = """
@group(0) @binding(0) var<storage, read_write> result: u32;
@compute @workgroup_size(64) fn main(@builtin(subgroup_size) size: u32) { result = size; }
"""


def subgroup_variables(size: int) -> dict[str, str]:
    return {"LP_NATIVE_VECTOR_WIDTH": str(32 * size)}


def describe(version: str, capabilities: set[str], *packages: str) -> Description:
    """The adapter as wgpu sees it. Runtimes that do not name theirs prefer the same one."""
    adapter = best_adapter()
    is_lavapipe = "llvmpipe" in adapter.info["device"]
    size = _subgroup_size(adapter) if "subgroup" in adapter.features else None
    return Description(
        version,
        "llvmpipe" if is_lavapipe else adapter.info["device"],
        adapter.info["description"],
        size,
        frozenset(capabilities | ({LAVAPIPE} if is_lavapipe else set())),
        {package: metadata.version(package) for package in packages},
        subgroup_variables(size) if is_lavapipe and size else {},
    )


def _subgroup_size(adapter: Any) -> int:
    device = adapter.request_device_sync(required_features=["subgroup"])
    result = device.create_buffer(size=4, usage="STORAGE|COPY_SRC")
    pipeline = device.create_compute_pipeline(
        layout="auto", compute={"module": device.create_shader_module(code=_SUBGROUP_PROBE)}
    )
    entries = [{"binding": 0, "resource": {"buffer": result}}]
    encoder = device.create_command_encoder()
    compute = encoder.begin_compute_pass()
    compute.set_pipeline(pipeline)
    compute.set_bind_group(
        0, device.create_bind_group(layout=pipeline.get_bind_group_layout(0), entries=entries)
    )
    compute.dispatch_workgroups(1)
    compute.end()
    device.queue.submit([encoder.finish()])
    return int(device.queue.read_buffer(result).cast("I")[0])
