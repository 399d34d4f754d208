"""Finds each fault in a failing graph: on the CPU where the screen shows it, and otherwise on the target."""

import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from gpuconform.analysis import shrinking
from gpuconform.analysis.graphs.reduction import Manner, Reduced, Reducer
from gpuconform.core.configuration import Options
from gpuconform.core.status import Status
from gpuconform.core.trial import Step
from gpuconform.core.verdict import Result
from gpuconform.execution.examiner import Examiner
from gpuconform.execution.screen import Screen, Screening
from gpuconform.oracle.evaluation import Evaluator
from gpuconform_cases.graphs import edits
from gpuconform_cases.graphs.case import GraphCase

_REMEMBERED = 2048


@dataclass(frozen=True)
class Trace:
    """One fault, in the smallest graph that shows it on the target."""

    case: GraphCase
    result: Result
    manner: Manner
    rewrite: str
    is_optimizers: bool
    """The optimised graph is wrong on the CPU too, so no kernel has a part in it."""


class Tracer:
    def __init__(
        self,
        examiner_with: Callable[[Options], Examiner],
        evaluator: Evaluator,
        screen: Screen | None,
    ) -> None:
        self._examiner_with, self._evaluator, self._screen = examiner_with, evaluator, screen
        self._optimizer = examiner_with({}).executor.target.optimizer
        self.can_screen = screen is not None
        self.values = functools.lru_cache(_REMEMBERED)(self._values)
        self.screened = functools.lru_cache(_REMEMBERED)(self._screened)
        rewrites = self._optimizer.rewrites if self._optimizer else ()
        self.on_cpu = Reducer(self._fails_on_cpu, rewrites, self.values)
        self._on_target = Reducer(self._fails_on_target, rewrites, self.values)

    def traces(self, case: GraphCase) -> Iterator[Trace]:
        """What still fails once the nodes of one fault are gone is another, which it must not hide."""
        rest: GraphCase | None = case
        while rest and (trace := self._first(rest)):
            yield trace
            rest = self.remainder(rest, trace.case)

    def after_others(self, result: Result) -> Trace:
        """Of a graph that is right when cold. Its history shrinks first, and then the graph itself."""
        last_of = self._examiner_with({}).last_of
        shortest = shrinking.shrunk(result, last_of)
        case = shortest.case
        assert isinstance(case, GraphCase)
        results = {case: shortest}

        def probe(victim: GraphCase, disabled: tuple[str, ...]) -> Manner | None:
            if victim not in results and (again := last_of([*shortest.steps[:-1], Step.of(victim)], victim)):
                results[victim] = again
            return Manner.of(results[victim].verdict) if victim in results else None

        found = Reducer(probe, (), self.values).reduced(case)
        assert found
        return Trace(found.case, results[found.case], found.manner, "", is_optimizers=False)

    def remainder(self, whole: GraphCase, part: GraphCase) -> GraphCase | None:
        if (values := self.values(whole)) is None:
            return None
        inner = [name for node in part.sketch.every_node() for name in node.outputs]
        exposed = replace(whole.sketch, outputs=(*whole.outputs, *_feeding(whole, part)))
        rest = GraphCase(edits.without(exposed, inner, values))
        is_smaller = 0 < len(rest.sketch.nodes) < len(whole.sketch.nodes)
        return rest if is_smaller and self.values(rest) else None

    def alone(self, case: GraphCase, disabled: tuple[str, ...] = ()) -> Result:
        return self._examiner_with(self._disabling(disabled)).alone(Step.of(case))

    def _first(self, case: GraphCase) -> Trace | None:
        if not self._fails_on_target(case, ()):
            return None
        suspect = self.on_cpu.reduced(case)
        if suspect and suspect.rewrite and (manner := self._confirmed(suspect)):
            return Trace(suspect.case, self.alone(suspect.case), manner, suspect.rewrite, is_optimizers=True)
        found = self._on_target.reduced(case)
        assert found
        is_optimizers = len(found.case.sketch.nodes) > 1 and bool(self._fails_on_cpu(found.case, ()))
        return Trace(found.case, self.alone(found.case), found.manner, found.rewrite, is_optimizers)

    def _confirmed(self, suspect: Reduced) -> Manner | None:
        """Without the rewrite it may still fail, in another manner, through the kernels that then run."""
        manner = self._fails_on_target(suspect.case, ())
        is_unmoved = manner and manner == self._fails_on_target(suspect.case, (suspect.rewrite,))
        return None if is_unmoved else manner

    def _values(self, case: GraphCase) -> edits.Values | None:
        return self._evaluator.values(case.sketch)

    def _screened(self, case: GraphCase, disabled: tuple[str, ...]) -> Screening | None:
        if self._screen is None or (values := self.values(case)) is None:
            return None
        return self._screen.look(case, values, self._disabling(disabled))

    def _fails_on_cpu(self, case: GraphCase, disabled: tuple[str, ...]) -> Manner | None:
        screening = self.screened(case, disabled)
        return Manner.of(screening.verdict) if screening else None

    def _fails_on_target(self, case: GraphCase, disabled: tuple[str, ...]) -> Manner | None:
        verdict = self.alone(case, disabled).verdict
        # A graph that no longer runs on WebGPU has not been cured.
        is_lost = disabled and verdict.status is Status.UNSUPPORTED
        return Manner(verdict.status, "") if is_lost else Manner.of(verdict)

    def _disabling(self, rewrites: tuple[str, ...]) -> Options:
        return self._optimizer.without(rewrites) if self._optimizer and rewrites else {}


def _feeding(whole: GraphCase, part: GraphCase) -> list[str]:
    """What the part takes from the rest of the graph, which has to stay when the part goes."""
    return [
        name for name in whole.sketch.computed if name in part.sketch.tensors and name not in whole.outputs
    ]
