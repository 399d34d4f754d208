"""Chooses trials that can share a context, and proves afterwards that each was cold in it.

A trial is cold if every shader that it dispatches was compiled for it. So trials may follow one another while
their cache keys are disjoint. Keys seen earlier only guide the choice: the proof is what this run dispatched.
"""

import itertools
from collections import defaultdict
from collections.abc import Callable, Iterable, MutableMapping, Sequence

from gpuconform.core.hashing import short_hash
from gpuconform.core.observation import Observation
from gpuconform.core.trial import Step

Steps = tuple[Step, ...]

# Every model of a context stays loaded to its end.
_MOST_STEPS = 150
_MOST_ELEMENTS = 1 << 22


class Packer:
    def __init__(
        self,
        seen_keys: MutableMapping[str, frozenset[str]],
        on_steps: Callable[[int], object] = lambda count: None,
    ) -> None:
        """`seen_keys` has those that each case dispatched last time. `on_steps` is told of progress."""
        self.seen_keys, self._on_steps = seen_keys, on_steps
        self._waiting: dict[Steps, frozenset[str]] = {}

    def __contains__(self, trial: Steps) -> bool:
        return trial in self._waiting

    def add(self, trials: Iterable[Steps]) -> None:
        """Neighbours come from different ops, so that no output is right by what a twin left in the pool."""
        by_op = defaultdict(list)
        for trial in trials:
            if trial and _elements(trial) <= _MOST_ELEMENTS // 4:
                by_op[trial[0].cases[0].op].append(trial)
        for trial in filter(None, itertools.chain(*itertools.zip_longest(*by_op.values()))):
            known = (self.seen_keys.get(case.id, frozenset()) for step in trial for case in step.cases)
            self._waiting[trial] = frozenset().union(*known)

    def context_for(self, first: Steps) -> list[Steps]:
        """It, and the waiting trials that are not known to share a key with it or with each other."""
        chosen, taken = [first], set(self._waiting.pop(first))
        steps, elements = len(first), _elements(first)
        for trial, keys in self._waiting.items():
            if steps >= _MOST_STEPS or elements >= _MOST_ELEMENTS:
                break
            if taken.isdisjoint(keys):
                chosen.append(trial)
                taken |= keys
                steps, elements = steps + len(trial), elements + _elements(trial)
        return chosen

    def proved_cold(
        self, ran: Sequence[tuple[Steps, list[Observation]]]
    ) -> list[tuple[Steps, list[Observation]]]:
        """Of a context's trials, in order. The others wait for a later one."""
        compiled: set[str] = set()
        cold = []
        for place, (trial, observed) in enumerate(ran):
            keys = frozenset(short_hash(shader.key) for seen in observed for shader in seen.shaders)
            if len(trial) == len(trial[0].cases) == 1 and trial[0].case.in_catalogue:
                self.seen_keys[trial[0].case.id] = keys
            has_keys = all(shader.key for seen in observed for shader in seen.shaders)
            if not place or (has_keys and compiled.isdisjoint(keys)):
                self._waiting.pop(trial, None)
                cold.append((trial, observed))
            elif has_keys:
                self._waiting[trial] |= keys
            else:
                del self._waiting[trial]
            compiled |= keys
        self._on_steps(sum(len(trial) for trial, _ in cold))
        return cold


def _elements(trial: Steps) -> int:
    return sum(case.elements for step in trial for case in step.cases)
