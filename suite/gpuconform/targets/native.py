"""What the targets that run on this machine's own Vulkan, Metal or Direct3D driver share."""

import re
from collections.abc import Callable
from importlib import metadata

from gpuconform.targets.base import Description, Toggle
from gpuconform_cases.case import Case

LAVAPIPE = "the lavapipe driver"
SUBGROUP_SIZES = (4, 8, 16)

_SUBGROUP_PROBE = """
@group(0) @binding(0) var<storage, read_write> result: u32;
@compute @workgroup_size(64) fn main(@builtin(subgroup_size) size: u32) { result = size; }
"""


def ops_like(pattern: str) -> Callable[[Case], bool]:
    return lambda case: any(re.search(pattern, op) for op in (case.op, *case.under_test))


def uses(dtype: str) -> Callable[[Case], bool]:
    return lambda case: dtype in case.dtypes


MULTIPLIES_MATRICES = ops_like("MatMul|Gemm|Conv|Attention|Einsum")
MAY_USE_SUBGROUPS = ops_like("Reduce|Norm|Softmax|MatMul|Gemm|Attention")


def subgroup_environment(size: int) -> dict[str, str]:
    return {"LP_NATIVE_VECTOR_WIDTH": str(32 * size)}


SUBGROUP_TOGGLES = [
    Toggle(f"subgroup-{size}", {}, subgroup_environment(size), frozenset({LAVAPIPE}), MAY_USE_SUBGROUPS)
    for size in (4, 16)
]


def describe_adapter(version: str, capabilities: set[str], *packages: str) -> Description:
    """The adapter as wgpu sees it. Runtimes that do not name theirs prefer the same one."""
    from gpuconform_ref.runtime.device import best_adapter

    info = best_adapter().info
    is_lavapipe = "llvmpipe" in info["device"]
    return Description(
        version,
        "llvmpipe" if is_lavapipe else info["device"],
        info["description"],
        _subgroup_size(),
        frozenset(capabilities | ({LAVAPIPE} if is_lavapipe else set())),
        {package: metadata.version(package) for package in packages},
    )


def _subgroup_size() -> int | None:
    from gpuconform_ref.runtime.device import open_device

    device = open_device("wgpu", {}, {})
    if "subgroup" not in device.features:
        return None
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
