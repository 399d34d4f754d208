"""Runs a few lines of WGSL in the simulator."""

import numpy as np

from gpuconform_wgsl import Shader

WGSL_TYPES = {"float32": "f32", "float16": "f16", "int32": "i32", "uint32": "u32"}


def simulate(body, *, before="", size=1, workgroups=1, subgroup_size=32, max_steps=10_000, **arrays):
    """Each array is bound under its name, and `i` is the invocation's number in the dispatch."""
    bindings = "\n".join(
        f"@group(0) @binding({slot}) var<storage, read_write> {name}: array<{WGSL_TYPES[_dtype(array)]}>;"
        for slot, (name, array) in enumerate(arrays.items())
    )
    source = f"""{bindings}
{before}
@compute @workgroup_size({size})
fn main(@builtin(global_invocation_id) id: vec3u, @builtin(local_invocation_index) local: u32,
        @builtin(subgroup_invocation_id) lane: u32) {{
  let i = id.x;
{body}
}}"""
    bound = dict(enumerate(arrays.values()))
    return Shader(source).dispatch(workgroups, bound, subgroup_size=subgroup_size, max_steps=max_steps)


def _dtype(array):
    return array.dtype.name if isinstance(array, np.ndarray) else "float32"


def computed(expression, dtype, *, before="", **arrays):
    """The expression's value in each invocation, of which there is one for each element of the arrays."""
    out = np.zeros(max(map(len, arrays.values()), default=1), dtype)
    assert not simulate(f"out[i] = {expression};", before=before, size=len(out), out=out, **arrays).hazards
    return out
