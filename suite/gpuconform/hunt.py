"""The hunt: one cache key with two shader sources is a collision, found without running all pairs."""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from gpuconform import modes
from gpuconform.judge import Judge, Result
from gpuconform.targets.base import Outcome, Shader, short_hash
from gpuconform.trial import Step, Trial
from gpuconform_cases.case import Case

# Today's inputs may hide a collision in one pair, so a few are tried.
_PAIRS_TRIED = 8
_CASES_PER_SOURCE = 4


class Sighting(NamedTuple):
    """A shader that a case compiled when it ran cold."""

    case: Case
    kernel: str
    key: str
    source: str
    right_when_cold: bool


def sightings_in(results: Iterable[Result]) -> Iterator[Sighting]:
    for result in results:
        for shader in result.outcome.shaders:
            if shader.key:
                hashes = short_hash(shader.key), short_hash(shader.source)
                yield Sighting(result.case, shader.kernel, *hashes, not result.status.fails)


def suspects(
    sightings: Iterable[Sighting], *, across_ops: bool = False
) -> dict[str, list[tuple[Case, Case]]]:
    """For each kernel, pairs of cases that compile different sources under one key, nearest twins first.

    With `across_ops`, only the kernels that show this in no single op.
    """
    by_key: defaultdict[str, defaultdict[str, list[Sighting]]] = defaultdict(lambda: defaultdict(list))
    for sighting in sightings:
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


def confirm(judge: Judge, pairs: Iterable[tuple[Case, Case]]) -> tuple[list[Result], bool]:
    """Run each pair in both orders until one gives a wrong output, and say whether one did."""
    results: list[Result] = []
    for pair in pairs:
        for first, second in (pair, pair[::-1]):
            results += judge.run(Trial.of(Step.of(first), Step.of(second)))
        if any(wrong_hit(judge, result) for result in results):
            return results, True
    return results, False


def wrong_hit(judge: Judge, result: Result) -> tuple[Shader, Shader] | None:
    """The shader that a failed step was handed and the one it compiles when cold, if they share a key."""
    if not result.status.fails:
        return None
    step = result.step.only(result.case)
    cold = judge.cold(step).outcome
    clash = _clash(result.outcome, cold)
    return clash if clash and judge.difference(step, result.outcome, cold) else None


def _clash(warm: Outcome, cold: Outcome) -> tuple[Shader, Shader] | None:
    due = {shader.key: shader for shader in cold.shaders if shader.key}
    return next(
        ((s, due[s.key]) for s in warm.shaders if s.key in due and s.source != due[s.key].source), None
    )
