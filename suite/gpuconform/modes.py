"""Turns cases into the trials of each mode."""

import itertools
import random
from collections import defaultdict
from collections.abc import Iterator, Sequence

from gpuconform.status import Mode
from gpuconform.trial import Step, Trial, can_share_a_graph
from gpuconform_cases.case import Case, stable_seed

# Long enough for near twins to meet, short enough to replay and shrink quickly.
TRIAL_CASES = 48


def chunks(cases: Sequence[Case]) -> list[Sequence[Case]]:
    count = -(-len(cases) // TRIAL_CASES)
    return [cases[n * len(cases) // count : (n + 1) * len(cases) // count] for n in range(count)]


def cold(cases: Sequence[Case]) -> Iterator[Trial]:
    return (Trial.of(Step.of(case, draw)) for case in cases for draw in range(case.cold_draws))


def warm(name: str, cases: Sequence[Case]) -> Iterator[Trial]:
    """Each loaded model again with new inputs; then a dynamic model through shapes A, B, ... and A."""
    for number, chunk in enumerate(chunks(cases)):
        steps = [Step.of(case, draw % case.draws) for case in chunk for draw in range(max(case.draws, 2))]
        yield Trial(f"{name} warm {number}", Mode.WARM, tuple(steps))
    by_shape_class = defaultdict(list)
    for case in cases:
        by_shape_class[case.shape_class].append(case)
    tours = [[*group, group[0]] for key, group in by_shape_class.items() if key and len(group) > 1]
    if tours:
        steps = [Step.of(case, dynamic=True) for tour in tours for case in tour]
        yield Trial(f"{name} dynamic", Mode.WARM, tuple(steps))


def reordered(name: str, cases: Sequence[Case], seed: int) -> Iterator[Trial]:
    """Forward and reversed put each pair of neighbours in both orders; the shuffle crosses the chunks."""
    orders = {"forward": cases, "reversed": cases[::-1]}
    if len(cases) > TRIAL_CASES // 4:
        orders["shuffled"] = shuffled(cases, name, seed)
    for order, ordered in orders.items():
        for number, chunk in enumerate(chunks(ordered)):
            yield Trial(f"{name} {order} {number}", Mode.REORDERED, tuple(map(Step.of, chunk)))


def sampled(name: str, cases: Sequence[Case]) -> Trial:
    """Cases through one cache, at the price of one cold start."""
    return Trial(f"{name} sample", Mode.REORDERED, tuple(map(Step.of, cases)), against_cold=False)


def paired(a: Case, b: Case) -> Iterator[Trial]:
    for first, second in dict.fromkeys(itertools.permutations((a, b))):
        yield Trial.of(Step.of(first), Step.of(second))
        if can_share_a_graph(first, second):
            yield Trial.of(Step((first, second)), Step((first, second)))


def shuffled(cases: Sequence[Case], *seed: object) -> list[Case]:
    return random.Random(stable_seed(*seed)).sample(cases, len(cases))


def differences(a: Case, b: Case) -> list[str]:
    """The parameters in which two cases differ."""
    if a.family != b.family:
        return ["family"]
    return sorted(name for name in {*a.changes, *b.changes} if a.changes.get(name) != b.changes.get(name))
