"""Chooses the graphs that are worth a run on the target, which costs as much as screening ten."""

import itertools
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator

from gpuconform.analysis.graphs.reduction import Manner
from gpuconform.analysis.graphs.tracing import Tracer
from gpuconform_cases.graphs.case import GraphCase

# Of the time so far, for shrinking the suspects that one rewrite makes fail in one manner.
_SHARE_OF_A_KIND = 0.01


class Search:
    def __init__(self, draw: Callable[[int], GraphCase]) -> None:
        self._graphs = map(draw, itertools.count())
        self.drawn = 0
        self._started = time.monotonic()
        self._seconds_on: defaultdict[tuple[str, Manner], float] = defaultdict(float)
        self._confirming: set[object] = set()
        self._runs_of: Counter[str] = Counter()
        self._cleared: dict[GraphCase, frozenset[str]] = {}

    def suspects(self, tracer: Tracer, until: float, least: int) -> Iterator[GraphCase]:
        """Screens graphs until then, and gives each new kind of suspect, shrunk."""
        while len(self._cleared) < least or (tracer.can_screen and time.monotonic() < until):
            case = next(self._graphs)
            self.drawn += 1
            screening = tracer.screened(case, ())
            if screening and (manner := Manner.of(screening.verdict)):
                yield from self._shrunk(tracer, case, manner)
            else:
                self._cleared[case] = screening.op_types if screening else frozenset(case.sketch.op_types)

    def _shrunk(self, tracer: Tracer, case: GraphCase, manner: Manner) -> Iterator[GraphCase]:
        # Each probe that crashes costs a new worker, so the rewrites that crashed before are tried first.
        usual = (
            name for name, seen in self._seconds_on if name and seen == manner and seen.status.kills_worker
        )
        cure = next((name for name in usual if tracer.on_cpu.probe(case, (name,)) is None), "")
        kind = cure or tracer.on_cpu.cure(case), manner
        started = time.monotonic()
        if self._seconds_on[kind] > _SHARE_OF_A_KIND * (started - self._started):
            return
        found = tracer.on_cpu.reduced(case)
        assert found
        if (
            outline := (found.rewrite, found.manner, frozenset(found.case.sketch.op_types))
        ) not in self._confirming:
            self._confirming.add(outline)
            yield found.case
        self._seconds_on[kind] += time.monotonic() - started

    def sample(self, size: int) -> list[GraphCase]:
        """Of the graphs that the screen cleared, those with the ops that have run least, fused or not."""
        chosen: list[GraphCase] = []
        while self._cleared and len(chosen) < size:
            chosen.append(case := min(self._cleared, key=self._rarity))
            self._runs_of.update(self._cleared.pop(case))
        self._cleared.clear()
        return chosen

    def _rarity(self, case: GraphCase) -> float:
        return min((self._runs_of[op] for op in self._cleared[case]), default=float("inf"))
