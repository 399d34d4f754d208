"""The hunt: one cache key with two shader sources is a collision, found without running all pairs."""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from gpuconform.core.hashing import short_hash
from gpuconform.core.status import Mode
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


class Hunt:
    """A source of trials that goes by the results of those before it."""

    def __init__(self, sightings: Iterable[Sighting] = (), *, across_ops: bool = False) -> None:
        self._sightings, self._across_ops = list(sightings), across_ops
        self._collided: dict[str, bool] = {}
        """Whether each trial so far gave a wrong output from another case's shader."""
        self.notes: list[str] = []
        """One for each kernel that stays a mere suspect."""

    def see(self, trial: Trial, results: Sequence[Result]) -> None:
        self._collided[trial.id] = any(result.clash and result.status.fails for result in results)
        if trial.mode is Mode.COLD:
            self._sightings += sightings_in(results)

    def trials(self) -> Iterator[Trial]:
        """Each kernel's pairs in both orders, until one gives a wrong output."""
        for kernel, pairs in suspects(self._sightings, across_ops=self._across_ops).items():
            for a, b in pairs:
                both = _in_order(a, b), _in_order(b, a)
                yield from (trial for trial in both if trial.id not in self._collided)
                if any(self._collided[trial.id] for trial in both):
                    break
            else:
                ids = ", ".join(case.id for case in pairs[0])
                self.notes.append(f"{kernel} has one key for two shaders ({ids}), but no output was wrong")


def _in_order(*cases: Case) -> Trial:
    return Trial.of(*map(Step.of, cases))
