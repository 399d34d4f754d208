"""Which catalogue cases each profile takes. An op's share never depends on what else was selected."""

import functools
import statistics
import tomllib
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

from gpuconform.planning.modes import shuffled
from gpuconform_cases import catalogue, real_sizes
from gpuconform_cases.case import Case
from gpuconform_cases.family import Family

QUICK_LIST = Path(__file__).with_name("quick.toml")
"""The cases that `benchmarks/choose_quick.py` found worth running, under each mode or toggle."""

# Above this a case is there for its size, and runs cold only.
LARGE_ELEMENTS = 1 << 18
# A sample of the cases that run many times keeps to these sizes.
_TWIN_ELEMENTS, _REPEATED_ELEMENTS = 1 << 14, 1 << 12
_DRAWN_PER_FAMILY = 3


@dataclass(frozen=True)
class Profile:
    twins: int | None = None
    """Pairs for each op, or None for one for each base point."""
    toggled: int | None = None
    """Cases for each op under each toggle, besides the largest of each family; or None for all."""
    repeats_one_in: int | None = None
    """How few of an op's cases run in other ways than cold, or None if all do."""

    def repeated(self, cases: Sequence[Case], listed_under: str) -> set[Case]:
        """A sample of the fixed cases, those listed under a mode or toggle, and all that are not fixed."""
        fixed = [case for case in cases if case.in_catalogue and not case.is_drawn]
        if self.repeats_one_in is None or not fixed:
            return set(cases)
        largest_family = statistics.mode(case.family for case in fixed)
        base = next(case for case in fixed if case.family == largest_family)
        small = [case for case in fixed if case != base and case.elements <= _TWIN_ELEMENTS]
        # A twin with other extents shares the base's dynamic model, and a large one fills several workgroups.
        twin = sorted(small, key=lambda case: (case.shape_class == base.shape_class, case.elements))[-1:]
        others = shuffled(small, base.op)[: len(fixed) // self.repeats_one_in]
        sample = {base, *twin, *(case for case in others if case.elements <= _REPEATED_ELEMENTS)}
        return sample | {case for case in fixed if case.id in listed(listed_under)} | ({*cases} - {*fixed})


EVERYTHING = Profile()
PROFILES = {"quick": Profile(twins=1, repeats_one_in=32), "full": Profile(toggled=16)}


def cases_of(op: str, profile: str, seed: int | None) -> list[Case]:
    families = catalogue.families_of(op)
    cases = [case for family in families for case in family.cases]
    if profile == "quick":
        cases = [case for case in cases if case.is_base or case.is_corner or case.id in listed("cold")]
    others = [*catalogue.node_tests_of(op), *real_sizes.cases_of(op)] if cases and profile == "full" else []
    return [*cases, *others, *drawn(families, seed)]


def drawn(families: Sequence[Family], seed: int | None) -> list[Case]:
    return [] if seed is None else [c for family in families for c in family.drawn(seed, _DRAWN_PER_FAMILY)]


def listed_cases(op: str, toggle: str) -> list[Case]:
    return [c for family in catalogue.families_of(op) for c in family.cases if c.id in listed(toggle)]


def listed(mode_or_toggle: str) -> Collection[str]:
    return _quick_list().get(mode_or_toggle, ())


@functools.cache
def _quick_list() -> dict[str, frozenset[str]]:
    return {name: frozenset(ids) for name, ids in tomllib.loads(QUICK_LIST.read_text("utf-8")).items()}
