"""A simulator of WGSL compute shaders on numpy, which finds races and stray accesses."""

from gpuconform_wgsl.buffers import Binding, Buffer
from gpuconform_wgsl.coverage import Way
from gpuconform_wgsl.errors import InvalidShader, LimitExceeded, SimulationError, Unsupported
from gpuconform_wgsl.reports import Invocation, Kind, Report
from gpuconform_wgsl.shader import MAX_INVOCATIONS, MAX_STEPS, SUBGROUP_SIZES, Outcome, Shader
from gpuconform_wgsl.subgroups import uses_subgroups

__all__ = [
    "MAX_INVOCATIONS",
    "MAX_STEPS",
    "SUBGROUP_SIZES",
    "Binding",
    "Buffer",
    "InvalidShader",
    "Invocation",
    "Kind",
    "LimitExceeded",
    "Outcome",
    "Report",
    "Shader",
    "SimulationError",
    "Unsupported",
    "Way",
    "uses_subgroups",
]
