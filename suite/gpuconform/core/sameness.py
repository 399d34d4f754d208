"""The one definition of "the same failure", and of a regression. docs/expectations.md gives it in words."""

from collections import Counter
from dataclasses import replace

from gpuconform.core.finding import COLLISION, Signature
from gpuconform.core.status import Status
from gpuconform.core.verdict import Flaw

GROWTH = 2.0
"""How many times its earlier size an error may be. Other adapters and subgroup sizes round differently."""
GROWTH_ON_ONE_ADAPTER = 1.05

OF_A_SHADER = (COLLISION, Status.HAZARD)
"""The kinds that shader lines identify, whichever case falls victim."""


def is_same(known: Signature, seen: Signature, *, one_case: bool = True, growth: float = GROWTH) -> bool:
    """True if `seen` is the failure `known` again, and no worse.

    Without `one_case` they are of two cases, as in shrinking, whose outputs and errors differ anyway.
    """
    if known.op != seen.op:
        return False
    if known.varies and one_case and seen.flaws:
        has_its_shapes = Flaw.SHAPE not in seen.flaws.values()
        return has_its_shapes and known.words == seen.words and seen.flaws.keys() <= known.flaws.keys()
    if known.kind != seen.kind:
        return False
    if seen.kind in OF_A_SHADER:
        # Each pair of cases shows some of the lines that a key leaves open.
        return _unspaced(seen) <= _unspaced(known) if seen.detail else known == seen
    if seen.flaws and not one_case:
        # Other parameters can turn an overflow or a NaN into a mere wrong value.
        milder = {(place, Flaw.VALUE) for place, flaw in known.flaws.items() if flaw is Flaw.FINITENESS}
        return known.words == seen.words and bool(seen.flaws.items() & {*known.flaws.items(), *milder})
    if known.detail != seen.detail:
        return False
    if seen.kind == Status.ERROR:
        return bool(seen.detail)
    if seen.kind in (Status.CRASH, Status.TIMEOUT):
        return seen.has_message or known.kernels == seen.kernels
    return all(seen.errors.get(place, 0) <= growth * size for place, size in known.errors.items())


def _unspaced(failure: Signature) -> set[str]:
    return {"".join(line.split()) for line in failure.detail}


def is_same_in_another_release(known: Signature, seen: Signature) -> bool:
    """As `is_same`, for one trial on two releases, whose shaders have other text."""
    if known.kind == COLLISION:
        # A release that hides its keys shows a collision only as a result that depends on what ran before.
        is_of_its_kernel = seen.kind == COLLISION and (seen.kernels == known.kernels or not known.kernels)
        return is_of_its_kernel or seen.kind == Status.STATE_DEPENDENT or is_same(known, seen)
    # A store of format 1 may hold only the kind of a failure.
    return is_same(known, seen, one_case=False) if known.detail else known.kind == seen.kind


def is_regression(before: Signature | None, after: Signature | None, *, one_adapter: bool = False) -> bool:
    """True if one step fails that did not, or fails in another way, or is further off. None is a pass."""
    if before is None or after is None:
        return after is not None
    if before.kind in (Status.CRASH, Status.TIMEOUT) and after.kind == Status.ERROR:
        return False
    if one_adapter:
        # Two builds may name a kernel, or spell a line of it, in two ways.
        if before.kind == after.kind == Status.HAZARD:
            return not _hazards(after) <= _hazards(before)
        if before.kind == after.kind == COLLISION and before.kernels == after.kernels:
            return len(after.detail) > len(before.detail) and not is_same(before, after)
        before = replace(before, kernels=after.kernels)
    if after.flaws and after.flaws.items() < before.flaws.items():
        # An output that has become right is no change for the worse.
        sizes = tuple(size for place, size in before.errors.items() if place in after.flaws)
        before = replace(
            before, detail=tuple(part for part in before.detail if part in after.detail), sizes=sizes
        )
    return not is_same(before, after, growth=GROWTH_ON_ONE_ADAPTER if one_adapter else GROWTH)


def _hazards(failure: Signature) -> Counter[str]:
    """The kind and the variable of each, which stand between its kernel and its line."""
    return Counter(each.split(": ")[1] for each in failure.detail)
