"""Which catalogue cases each profile takes. An op's share never depends on what else was selected."""

import functools
import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from gpuconform.planning import modes
from gpuconform_cases import catalogue, real_sizes
from gpuconform_cases.case import Case
from gpuconform_cases.family import Family, FamilyCase

# Above this a case is there for its size, and runs cold only.
LARGE_ELEMENTS = 1 << 18

# Shared out among the families, so that the quick profile keeps its length as the catalogue grows.
_QUICK_CASES = 900
_QUICK_CASES_PER_OP = 3
_DRAWN_PER_FAMILY = 3


@dataclass(frozen=True)
class Profile:
    twins: int | None
    """Pairs for each op, or None for one for each base point."""
    toggled: int | None
    """Cases for each op under each toggle, besides the largest of each family; or None for all."""


EVERYTHING = Profile(twins=None, toggled=None)
PROFILES = {"quick": Profile(twins=1, toggled=2), "full": Profile(twins=None, toggled=16)}


def cases_of(op: str, profile: str, seed: int | None) -> list[Case]:
    families = catalogue.families_of(op)
    declared = [case for family in families for case in family.cases] if profile == "full" else []
    cases = [*declared, *catalogue.node_tests_of(op), *real_sizes.cases_of(op)] if declared else _sample(op)
    return [*cases, *drawn(families, seed)]


def drawn(families: Sequence[Family], seed: int | None) -> list[Case]:
    return [] if seed is None else [c for family in families for c in family.drawn(seed, _DRAWN_PER_FAMILY)]


@functools.cache
def _sample(op: str) -> Sequence[Case]:
    families = catalogue.families_of(op)
    quota = max(_QUICK_CASES_PER_OP, _QUICK_CASES * len(families) // len(catalogue.all_families()))
    rounds = itertools.zip_longest(*map(_most_telling_first, families))
    taken = list(itertools.islice((case for turn in rounds for case in turn if case), quota))
    swapped = (case for family in families for case in _swapped_broadcasts(family))
    chosen = [*taken, *swapped, *_both_widths(families), *_wide_integers(families)]
    return sorted(dict.fromkeys(chosen), key=lambda case: case.family)


def _most_telling_first(family: Family) -> Iterator[Case]:
    """The first base point, its f16 twin, a case that fills several workgroups, then a fixed shuffle."""
    usable: list[Case] = [case for case in family.cases if case.elements <= LARGE_ELEMENTS // 16]
    halves = [case for case in usable if "float16" in case.dtypes]
    largest = sorted(usable, key=lambda case: -case.elements)
    return iter(dict.fromkeys([*usable[:1], *halves[:1], *largest[:1], *modes.shuffled(usable, family.id)]))


def _both_widths(families: Sequence[Family]) -> list[Case]:
    """A base point and a twin, of which just one divides into vectors of four."""
    for family in families:
        base, *twins = family.cases
        for twin in sorted(twins, key=lambda case: case.elements):
            is_reshaped = twin.elements > 4 and twin.shape_class and twin.shape_class == base.shape_class
            if is_reshaped and _fills_vectors(twin) != _fills_vectors(base):
                return [base, twin]
    return []


def _fills_vectors(case: FamilyCase) -> bool:
    return all(value.shape[-1] % 4 == 0 for value in case.graph.inputs[:1] if value.shape)


def _wide_integers(families: Sequence[Family]) -> list[Case]:
    """One case whose int64 values go beyond 32 bits."""
    small = (
        case for family in families for case in family.cases if "int64" in case.dtypes and case.elements < 256
    )
    wide = (
        case
        for case in small
        if any(x.dtype == "int64" and (x > 1 << 32).any() for x in case.feeds(0).values())
    )
    return list(itertools.islice(wide, 1))


def _swapped_broadcasts(family: Family) -> list[Case]:
    """The first base point, and twins of it that broadcast one axis first of one input, then of another.

    They share its dynamic model, so they show a shader that depends on a pattern which its key omits.
    """
    base, *twins = family.cases
    by_axis: defaultdict[int, dict[int, Case]] = defaultdict(dict)
    for twin in twins:
        if len(twin.changes) == 1 and twin.shape_class and twin.shape_class == base.shape_class:
            match _changed_extents(base, twin):
                case [(place, axis, 1)]:
                    by_axis[axis].setdefault(place, twin)
    return next(([base, *found.values()][:3] for found in by_axis.values() if len(found) > 1), [])


def _changed_extents(base: FamilyCase, twin: FamilyCase) -> list[tuple[int, int, int]]:
    """The input, axis and new extent of each."""
    return [
        (place, axis, new)
        for place, (before, after) in enumerate(zip(base.graph.inputs, twin.graph.inputs, strict=True))
        for axis, (old, new) in enumerate(zip(before.shape, after.shape, strict=True))
        if old != new
    ]
