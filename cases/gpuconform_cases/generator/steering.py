"""Steers the drawing of graphs toward what has not been reached. A **part** is a motif or a family."""

import itertools
import random
from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Iterable, Mapping

_PAIRS_TRIED = 20


class Steering:
    def __init__(self) -> None:
        self.rewrites: Counter[str] = Counter()
        """In how many graphs each has fired."""
        self.pairs: set[frozenset[str]] = set()
        """Of rewrites that have fired in one graph."""
        self._reached: Counter[Hashable] = Counter()
        self._uses: Counter[str] = Counter()
        self._rewards: defaultdict[str, float] = defaultdict(float)
        self._leading_to: defaultdict[str, Counter[str]] = defaultdict(Counter)

    def choose(self, rng: random.Random, weights: Mapping[str, float]) -> str:
        """A part is the likelier, the more news it has brought for each use."""
        steered = [w * (1 + self._rewards[part]) / (1 + self._uses[part]) for part, w in weights.items()]
        return rng.choices(list(weights), steered)[0]

    def for_a_new_pair(self, rng: random.Random) -> list[str]:
        """The parts that most often lead to two rewrites, rare ones first, which have not yet met."""
        names, rarities = list(self.rewrites), [count**-0.5 for count in self.rewrites.values()]
        drawn = (rng.choices(names, rarities, k=2) for _ in range(_PAIRS_TRIED if names else 0))
        pair = next((two for two in drawn if two[0] != two[1] and frozenset(two) not in self.pairs), [])
        return list(map(self._best_part, pair))

    def _best_part(self, rewrite: str) -> str:
        hits = self._leading_to[rewrite]
        return max(hits, key=lambda part: hits[part] ** 2 / (1 + self._uses[part]))

    def used(self, part: str) -> None:
        self._uses[part] += 1

    def fired(self, parts: Collection[str], rewrites: Collection[str]) -> None:
        pairs = list(map(frozenset, itertools.combinations(rewrites, 2)))
        self.rewrites.update(rewrites)
        self.pairs.update(pairs)
        for rewrite in rewrites:
            self._leading_to[rewrite].update(parts)
        self.reached(parts, [*rewrites, *pairs])

    def reached(self, parts: Collection[str], things: Iterable[Hashable]) -> None:
        """The parts of a graph share the credit for what it reached, which is worth less each time."""
        for thing in things:
            self._reached[thing] += 1
            for part in parts:
                self._rewards[part] += 1 / (len(parts) * self._reached[thing])
