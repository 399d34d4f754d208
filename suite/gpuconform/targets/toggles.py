"""What the toggles of several targets have in common."""

import functools
import re
from collections.abc import Callable
from dataclasses import replace

from gpuconform.core.configuration import SIMULATED, Toggle
from gpuconform.core.lowered_limits import LoweredLimit
from gpuconform.core.poses import POSES
from gpuconform.core.trace import TAP
from gpuconform.system.adapter import LAVAPIPE, subgroup_variables
from gpuconform_cases.case import Case

NO_OPTIMIZATION = "no-optimization"
"""The name of the toggle that turns a target's graph optimiser off."""


def ops_like(pattern: str) -> Callable[[Case], bool]:
    matches = functools.cache(re.compile(pattern).search)
    return lambda case: any(map(matches, (case.op, *case.under_test)))


def uses(dtype: str) -> Callable[[Case], bool]:
    return lambda case: dtype in case.dtypes


def is_base(case: Case) -> bool:
    return case.is_base


MULTIPLIES_MATRICES = ops_like("MatMul|Gemm|Conv|Attention|Einsum")
MAY_USE_SUBGROUPS = ops_like("Reduce|Norm|Softmax|MatMul|Gemm|Attention")
HAS_SEVERAL_KERNELS = ops_like("Attention$|MoE|LSTM|GRU|TopK|Conv$")
HAS_A_LAYOUT = ops_like("Conv|Pool|Norm|Space|Resize|Grid")

SUBGROUP_TOGGLES = [
    Toggle(f"subgroup-{size}", {}, subgroup_variables(size), frozenset({LAVAPIPE}), MAY_USE_SUBGROUPS)
    for size in (4, 16)
]

VARIES_BY_GPU = ops_like("MatMul|Gemm|Conv|Attention|Einsum|MoE|DeltaNet")
"""The ops whose kernels onnxruntime picks by the adapter."""

IN_THE_SIMULATOR = Toggle(SIMULATED, needs=frozenset({TAP}), simulates=True, drives=False)


def lowering(limit: LoweredLimit) -> Toggle:
    return replace(IN_THE_SIMULATOR, name=limit.toggle, lowers=limit)


def posed(affects: Callable[[Case], bool] = VARIES_BY_GPU, *, simulates: bool = True) -> list[Toggle]:
    """Without the simulator a pose shows little, so it then runs only when it is named."""
    shared = Toggle(needs=frozenset({TAP}), affects=affects, simulates=simulates, runs_unasked=simulates)
    return [replace(shared, name=pose.toggle, pose=pose) for pose in POSES.values()]
