"""Finds the families and looks cases up by id."""

import difflib
import functools
import importlib
import pkgutil
import statistics
from types import ModuleType

from gpuconform_cases import families, node_tests, real_sizes, standard
from gpuconform_cases.case import Case
from gpuconform_cases.definitions import DEFINITIONS, Definition
from gpuconform_cases.errors import BadCase
from gpuconform_cases.family import FAMILIES, Family
from gpuconform_cases.graphs.case import GRAPH, GraphCase


@functools.cache
def all_families() -> dict[str, Family]:
    _import_all(families)
    return dict(sorted(FAMILIES.items()))


def ops() -> list[str]:
    return sorted({family.op for family in all_families().values()})


def families_of(op: str) -> list[Family]:
    return [family for family in all_families().values() if family.op == op]


@functools.cache
def definition_of(domain: str, op_type: str) -> Definition | None:
    _import_all(standard)
    # Those of other ops stand beside their families.
    all_families()
    return DEFINITIONS.get(op_type if domain in ("", "ai.onnx") else f"{domain}.{op_type}")


def _import_all(package: ModuleType) -> None:
    for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
        importlib.import_module(module.name)


def node_tests_of(op: str) -> list[Case]:
    return list(node_tests.cases_of(op, _opset_of(op)))


def _opset_of(op: str) -> int:
    """Base points stand at an opset for which the real providers have a kernel."""
    return statistics.mode(next(family.valid([family.origin])).graph.opset for family in families_of(op))


def find(case_id: str) -> Case:
    """Any valid combination of a family's values has an id, whether or not a profile lists it."""
    family_id, _, changes = case_id.strip().partition(":")
    op, _, name = family_id.partition("/")
    if op == GRAPH:
        return GraphCase.parse(name, changes)
    if name == node_tests.FAMILY and families_of(op):
        return node_tests.find(op, _opset_of(op), changes)
    for case in real_sizes.cases_of(op):
        if case.id == case_id.strip():
            return case
    if family_id not in all_families():
        near = difflib.get_close_matches(family_id, all_families(), n=5, cutoff=0)
        raise BadCase(f"no case family {family_id!r}; the nearest are {', '.join(near)}")
    return all_families()[family_id].parse(changes)
