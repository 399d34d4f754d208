"""What the toggles of several targets have in common."""

import re
from collections.abc import Callable

from gpuconform.core.configuration import Toggle
from gpuconform.system.adapter import LAVAPIPE, subgroup_variables
from gpuconform_cases.case import Case

NO_OPTIMIZATION = "no-optimization"
"""The name of the toggle that turns a target's graph optimiser off."""


def ops_like(pattern: str) -> Callable[[Case], bool]:
    return lambda case: any(re.search(pattern, op) for op in (case.op, *case.under_test))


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
