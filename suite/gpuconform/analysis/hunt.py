"""The hunt: one cache key with two shader sources is a collision, found without running all pairs."""

import itertools
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from gpuconform.core.hashing import short_hash
from gpuconform.core.trial import Step, Trial
from gpuconform.core.verdict import Result
from gpuconform.planning import modes
from gpuconform_cases.case import Case

# Today's inputs may hide a collision in one pair, so a few are tried.
_PAIRS_TRIED = 8
_CASES_PER_SOURCE = 4


Suspects = dict[str, list[tuple[Case, Case]]]


class Sighting(NamedTuple):
    """A shader that a case compiled when it ran cold."""

    case: Case
    kernel: str
    key: str
    source: str
    right_when_cold: bool


def sightings_in(results: Iterable[Result]) -> Iterator[Sighting]:
    for result in results:
        for shader in result.observation.shaders:
            if shader.key:
                hashes = short_hash(shader.key), short_hash(shader.source)
                yield Sighting(result.case, shader.kernel, *hashes, not result.status.fails)


def suspects(sightings: Iterable[Sighting], *, across_ops: bool = False) -> Suspects:
    """For each kernel, pairs of cases that compile different sources under one key, nearest twins first.

    With `across_ops`, only the kernels that show this in no single op.
    """
    by_key: defaultdict[str, defaultdict[str, list[Sighting]]] = defaultdict(lambda: defaultdict(list))
    for sighting in (each for each in sightings if not each.case.has_real_size):
        by_key[sighting.key][sighting.source].append(sighting)
    pairs = defaultdict(list)
    for by_source in by_key.values():
        simplest = [sorted(group, key=_simplicity)[:_CASES_PER_SOURCE] for group in by_source.values()]
        for first, second in itertools.combinations(simplest[: 2 * _PAIRS_TRIED], 2):
            pairs[first[0].kernel].append(min(itertools.product(first, second), key=_distance))
    return {
        kernel: list(dict.fromkeys((a.case, b.case) for a, b in sorted(found, key=_distance)))[:_PAIRS_TRIED]
        for kernel, found in pairs.items()
        if not across_ops or all(a.case.op != b.case.op for a, b in found)
    }


def _simplicity(sighting: Sighting) -> tuple[object, ...]:
    return not sighting.right_when_cold, len(sighting.case.changes), sighting.case.elements, sighting.case.id


def _distance(pair: tuple[Sighting, Sighting]) -> tuple[object, ...]:
    a, b = pair
    wrong = (not a.right_when_cold) + (not b.right_when_cold)
    unrelated = a.case.family != b.case.family
    size = a.case.elements + b.case.elements
    return wrong, unrelated, len(modes.differences(a.case, b.case)), size, a.case.id, b.case.id


def confirm(
    suspects: Suspects, run: Callable[[Trial], list[Result]]
) -> tuple[dict[str, list[Result]], list[str]]:
    """Run each kernel's pairs in both orders until one gives a wrong output.

    It returns the results of each trial by its id, and a note for each kernel that stays a mere suspect.
    """
    tried: dict[str, list[Result]] = {}
    notes = []
    for kernel, pairs in suspects.items():
        for a, b in pairs:
            both = {trial.id: run(trial) for trial in (_in_order(a, b), _in_order(b, a))}
            tried |= both
            if any(result.clash and result.status.fails for results in both.values() for result in results):
                break
        else:
            ids = ", ".join(case.id for case in pairs[0])
            notes.append(f"{kernel} has one key for two shaders ({ids}), but no output was wrong")
    return tried, notes


def _in_order(*cases: Case) -> Trial:
    return Trial.of(*map(Step.of, cases))
