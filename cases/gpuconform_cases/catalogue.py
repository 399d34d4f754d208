"""Finds the families and looks cases up by id."""

import difflib
import functools
import importlib
import pkgutil

from gpuconform_cases import families
from gpuconform_cases.case import Case
from gpuconform_cases.errors import BadCase
from gpuconform_cases.family import FAMILIES, Family


@functools.cache
def all_families() -> dict[str, Family]:
    for module in pkgutil.walk_packages(families.__path__, f"{families.__name__}."):
        importlib.import_module(module.name)
    return dict(sorted(FAMILIES.items()))


def ops() -> list[str]:
    return sorted({family.op for family in all_families().values()})


def families_of(op: str) -> list[Family]:
    return [family for family in all_families().values() if family.op == op]


def find(case_id: str) -> Case:
    """Any valid combination of a family's values has an id, whether or not a profile lists it."""
    family_id, _, changes = case_id.strip().partition(":")
    if family_id not in all_families():
        near = difflib.get_close_matches(family_id, all_families(), n=5, cutoff=0)
        raise BadCase(f"no case family {family_id!r}; the nearest are {', '.join(near)}")
    return all_families()[family_id].parse(changes)
