"""The modes. Each is a function from an op's cases to trials."""

import itertools
import random
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

from gpuconform.core.status import Mode
from gpuconform.core.trial import Step, Trial
from gpuconform.planning.programs import can_share_a_graph
from gpuconform_cases.case import Case, stable_seed

# Long enough for near twins to meet, short enough to replay and shrink quickly.
TRIAL_CASES = 48


@dataclass(frozen=True)
class Material:
    """What a mode makes its trials of."""

    op: str
    cases: Sequence[Case]
    light: Sequence[Case]
    """Those that are cheap enough to run more than once."""
    seed: int | None
    twins: int | None
    """The most pairs to run, if there is a limit."""


def cold(given: Material) -> Iterator[Trial]:
    return (Trial.of(Step.of(case, draw)) for case in given.cases for draw in range(case.cold_draws))


def warm(given: Material) -> Iterator[Trial]:
    """Each loaded model again with new inputs; then a dynamic model through shapes A, B, ... and A."""
    for number, chunk in enumerate(chunks(given.light)):
        steps = [Step.of(case, draw % case.draws) for case in chunk for draw in range(max(case.draws, 2))]
        yield Trial(f"{given.op} warm {number}", Mode.WARM, tuple(steps))
    by_shape_class = defaultdict(list)
    for case in given.light:
        by_shape_class[case.shape_class].append(case)
    groups = (_whatever_the_seed(group) for key, group in by_shape_class.items() if key)
    tours = [[*group, group[0]] for group in groups if len(group) > 1]
    if tours:
        steps = [Step.of(case, dynamic=True) for tour in tours for case in tour]
        yield Trial(f"{given.op} dynamic", Mode.WARM, tuple(steps))


def _whatever_the_seed(group: list[Case]) -> list[Case]:
    """Less a fixed case that only drawn ones would bring into a tour, since no baseline has it there."""
    drawn = [case for case in group if case.is_drawn]
    return group if len(group) - len(drawn) > 1 else drawn


def reordered(given: Material) -> Iterator[Trial]:
    """Forward and reversed put each pair of neighbours in both orders; the shuffle crosses the chunks."""
    orders = {"forward": given.light, "reversed": given.light[::-1]}
    if len(given.light) > TRIAL_CASES // 4:
        orders["shuffled"] = shuffled(given.light, given.op, given.seed or 0)
    for order, ordered in orders.items():
        for number, chunk in enumerate(chunks(ordered)):
            yield Trial(f"{given.op} {order} {number}", Mode.REORDERED, tuple(map(Step.of, chunk)))


def paired(given: Material) -> Iterator[Trial]:
    for pair in itertools.islice(_twins(given.light, given.seed), given.twins):
        for first, second in dict.fromkeys(itertools.permutations(pair)):
            yield Trial.of(Step.of(first), Step.of(second))
            if can_share_a_graph(first, second):
                yield Trial.of(Step((first, second)), Step((first, second)))


def captured(given: Material) -> Iterator[Trial]:
    """Inputs A, B and A, so that a replay which keeps or piles up anything shows. A decoder has more."""
    valid = [case for case in given.light if not case.must_reject]
    for number, chunk in enumerate(chunks(valid)):
        steps = tuple(step for case in chunk for step in under_capture(case))
        yield Trial(f"{given.op} captured {number}", Mode.CAPTURED, steps)


def under_capture(case: Case) -> list[Step]:
    return [Step.of(case, draw, captured=True) for draw in (*range(case.draws), 0)]


MODES: dict[Mode, Callable[[Material], Iterable[Trial]]] = {
    Mode.COLD: cold,
    Mode.WARM: warm,
    Mode.REORDERED: reordered,
    Mode.PAIRED: paired,
    Mode.CAPTURED: captured,
}


def sampled(name: str, cases: Sequence[Case]) -> Trial:
    """Cases through one cache, at the price of one cold start."""
    return Trial(f"{name} sample", Mode.REORDERED, tuple(map(Step.of, cases)), against_cold=False)


def _twins(cases: Sequence[Case], seed: int | None) -> Iterator[tuple[Case, Case]]:
    """Each base point with a near twin. Failing that, any other case of the op, or itself."""
    by_family = defaultdict(list)
    for case in shuffled(cases, "twins", seed):
        by_family[case.family].append(case)
    for base in [case for case in cases if case.is_base] or cases[:1]:
        near = (twin for twin in by_family[base.family] if len(differences(base, twin)) == 1)
        others = (case for case in cases if case != base)
        yield base, next(near, None) or next(others, base)


def chunks(cases: Sequence[Case]) -> list[Sequence[Case]]:
    count = -(-len(cases) // TRIAL_CASES)
    return [cases[n * len(cases) // count : (n + 1) * len(cases) // count] for n in range(count)]


def shuffled(cases: Sequence[Case], *seed: object) -> list[Case]:
    return random.Random(stable_seed(*seed)).sample(cases, len(cases))


def differences(a: Case, b: Case) -> list[str]:
    """The parameters in which two cases differ."""
    if a.family != b.family:
        return ["family"]
    return sorted(name for name in {*a.changes, *b.changes} if a.changes.get(name) != b.changes.get(name))
