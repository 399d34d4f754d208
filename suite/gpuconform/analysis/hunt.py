"""The hunt: one cache key with two shader sources is a collision, found without running all pairs."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from gpuconform.core.hashing import short_hash
from gpuconform.core.status import Mode
from gpuconform.core.trial import Step, Trial
from gpuconform.core.verdict import Result
from gpuconform.planning import modes
from gpuconform_cases.case import Case

# A key that leaves out an extent has a source for each value of it, and they all differ in the same lines.
_OTHER_SOURCES_TRIED = 8
_POISONS_CONSIDERED = 4


class Sighting(NamedTuple):
    """A shader that a case compiled when it ran cold."""

    case: Case
    kernel: str
    key: str
    source: str
    right_when_cold: bool


class Hunt:
    """A source of trials that goes by the results of those before it."""

    def __init__(self, sightings: Iterable[Sighting] = (), *, across_ops: bool = False) -> None:
        """With `across_ops`, it pairs only shaders that no one op has both of."""
        self._sightings, self._across_ops = list(sightings), across_ops
        self._collided: dict[str, bool] = {}
        """Whether each trial so far gave a wrong output from another case's shader."""
        self.notes: list[str] = []
        """One for each kernel that stays a mere suspect."""

    def see(self, trial: Trial, results: Sequence[Result]) -> None:
        self._collided[trial.id] = any(result.clash and result.status.fails for result in results)
        for result in results if trial.mode is Mode.COLD else ():
            for shader in (shader for shader in result.observation.shaders if shader.key):
                hashes = short_hash(shader.key), short_hash(shader.source)
                self._sightings.append(Sighting(result.case, shader.kernel, *hashes, not result.status.fails))

    def trials(self) -> Iterator[Trial]:
        """Every case with a suspect key is a victim, since a wrong shader may show on only some inputs."""
        for kernel, pairs in self._pairs_by_kernel().items():
            trials = [Trial.of(*map(Step.of, pair)) for pair in pairs]
            yield from (trial for trial in trials if trial.id not in self._collided)
            if not any(self._collided[trial.id] for trial in trials):
                ids = ", ".join(case.id for case in pairs[0])
                self.notes.append(f"{kernel} has one key for two shaders ({ids}), but no output was wrong")

    def _pairs_by_kernel(self) -> dict[str, list[tuple[Case, Case]]]:
        by_key: defaultdict[str, defaultdict[str, list[Sighting]]] = defaultdict(lambda: defaultdict(list))
        for sighting in sorted(self._sightings, key=_simplicity):
            if not sighting.case.has_real_size:
                by_key[sighting.key][sighting.source].append(sighting)
        pairs = defaultdict(list)
        for groups in (list(by_source.values()) for by_source in by_key.values() if len(by_source) > 1):
            for poison, victim in self._pairs(groups):
                pairs[victim.kernel].append((poison.case, victim.case))
        return {kernel: list(dict.fromkeys(found)) for kernel, found in pairs.items()}

    def _pairs(self, groups: list[list[Sighting]]) -> Iterator[tuple[Sighting, Sighting]]:
        """Each group has one source. Its simplest case meets every other source, and the rest the nearest."""
        for own in groups:
            others = [group for group in groups if group is not own and not self._met_already(own, group)]
            poisons = [group[:_POISONS_CONSIDERED] for group in others[:_OTHER_SOURCES_TRIED]]
            for victim in own if poisons else ():
                nearest = [min(group, key=lambda poison: _distance(poison, victim)) for group in poisons]
                nearest.sort(key=lambda poison: _distance(poison, victim))
                yield from ((poison, victim) for poison in (nearest if victim is own[0] else nearest[:1]))

    def _met_already(self, a: list[Sighting], b: list[Sighting]) -> bool:
        return self._across_ops and not {each.case.op for each in a}.isdisjoint(each.case.op for each in b)


def _simplicity(sighting: Sighting) -> tuple[object, ...]:
    return not sighting.right_when_cold, len(sighting.case.changes), sighting.case.elements, sighting.case.id


def _distance(poison: Sighting, victim: Sighting) -> tuple[object, ...]:
    unrelated = poison.case.family != victim.case.family
    apart = len(modes.differences(poison.case, victim.case))
    return not poison.right_when_cold, unrelated, apart, poison.case.elements, poison.case.id
