"""Picks the parts of the full profile in which a fault can show, the most promising first."""

import functools
import itertools
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import TypeVar

import numpy as np

from gpuconform.analysis import hunt
from gpuconform.app.mutants.survey import Survey
from gpuconform.core.configuration import DEFAULT, Toggle
from gpuconform.core.settings import Settings
from gpuconform.core.status import Mode
from gpuconform.core.trial import Step, Trial
from gpuconform.planning import profiles
from gpuconform.planning.plan import Batch, Plan
from gpuconform_cases import catalogue
from gpuconform_cases.case import Array, Case, stable_seed
from gpuconform_cases.node_tests import NodeTest
from gpuconform_ref.faults.attributes import IgnoredAttribute
from gpuconform_ref.faults.base import Fault, Kind, Launch, Remembering
from gpuconform_ref.faults.shaders import DefiedSwitch
from gpuconform_ref.faults.state import ForgetfulKey, HastyPool

_T = TypeVar("_T")

TARGET = "reference"
# Before the next op gets its turn.
_TRIALS_PER_TURN = 6
_CHEAP_ELEMENTS = 4096


class Surveys:
    """The plan and the surveys, which all mutants share."""

    def __init__(self) -> None:
        plan = Plan(Settings(profile="full"))
        self.toggles = plan.toggles[TARGET]
        self.trials = functools.cache(lambda toggle, op: plan.trials(Batch(TARGET, toggle, op)))
        self.survey = functools.cache(lambda toggle: Survey(self.toggles[toggle].options))


class Search:
    def __init__(self, surveys: Surveys, fault: Fault) -> None:
        self._surveys, self._fault = surveys, fault
        self._toggle_name = _toggle_for(fault)
        self.toggle: Toggle = surveys.toggles[self._toggle_name]
        self._reached = functools.cache(self._list_reached)

    def trials(self) -> Iterator[Trial]:
        """Planned trials, each cut to the one or two steps that matter."""
        planned = _in_turns(self._trials_of(op) for op in self._ops)
        if isinstance(self._fault, ForgetfulKey) and self._toggle_name == DEFAULT:
            return _in_turns([planned, self._hunted(self._fault)])
        return planned

    def node_tests(self) -> Iterator[Case]:
        """Those in which the fault can show, when each runs alone in the default configuration."""
        if self._toggle_name != DEFAULT:
            return iter(())
        return _in_turns(self._node_tests_of(op) for op in self._ops)

    @functools.cached_property
    def _ops(self) -> list[str]:
        if isinstance(self._fault, IgnoredAttribute):
            return [self._fault.op]
        # The quick profile's sample tells cheaply which ops lean most on the faulty code.
        samples = {op: profiles.cases_of(op, "quick", None) for op in catalogue.ops()}
        return sorted(samples, key=lambda op: -np.mean([self._share(case) for case in samples[op]]))

    def _share(self, case: Case) -> float:
        return len(self._reached(case)) / max(len(self._launches(case)), 1)

    def _launches(self, case: Case) -> list[Launch]:
        # Reach is the same under a lowered grid, which would only list each launch many times over.
        toggle = DEFAULT if self._fault.kind is Kind.RAW_ID else self._toggle_name
        return [] if case.elements > profiles.LARGE_ELEMENTS else self._surveys.survey(toggle).launches(case)

    def _list_reached(self, case: Case) -> list[Launch]:
        launches = self._launches(case)
        # A buffer has to be written, read and released before a later launch's upload can take it.
        if isinstance(self._fault, HastyPool) and len(launches) < 3:
            return []
        return list(filter(self._fault.reaches, launches))

    def _reaches(self, case: Case) -> bool:
        if case.must_reject or case.elements > profiles.LARGE_ELEMENTS:
            return False
        if isinstance(self._fault, IgnoredAttribute):
            return any(map(self._fault.reaches_node, case.model().graph.node))
        return bool(self._reached(case))

    def _trials_of(self, op: str) -> Iterator[Trial]:
        planned = self._surveys.trials(self._toggle_name, op) if op in catalogue.ops() else []
        cut = {
            steps: replace(trial, steps=steps)
            for trial in planned
            for steps in self._excerpts(trial)
            if not any(isinstance(case, NodeTest) for step in steps for case in step.cases)
        }
        yield from self._ranked(list(cut.values()), lambda trial: trial.steps[-1].cases[0])

    def _excerpts(self, trial: Trial) -> Iterable[tuple[Step, ...]]:
        if isinstance(self._fault, Remembering):
            return self._clashes(self._fault, trial.steps)
        if self._fault.kind is Kind.POOL and trial.mode is not Mode.COLD:
            return (pair for pair in itertools.pairwise(trial.steps) if self._reaches(pair[1].cases[0]))
        if self._fault.kind is not Kind.POOL and (trial.mode is Mode.COLD or self._toggle_name != DEFAULT):
            return ((step,) for step in trial.steps if self._reaches(step.cases[0]))
        return ()

    def _clashes(self, fault: Remembering, steps: Sequence[Step]) -> Iterator[tuple[Step, ...]]:
        """Each step that finds another's entry in place of its own, after the step that left it there."""
        held: dict[Hashable, tuple[Hashable, Step]] = {}
        for step in steps:
            for launch in (x for case in step.cases if self._reaches(case) for x in self._reached(case)):
                place, due = fault.entry(launch)
                found, first = held.setdefault(place, (due, step))
                if found != due:
                    yield (step,) if first == step else (first, step)

    def _hunted(self, fault: ForgetfulKey) -> Iterator[Trial]:
        """The pairs that the hunt would run, given every cold result."""
        cases = (case for family in catalogue.all_families().values() for case in family.cases)
        sightings = (
            hunt.Sighting(case, "", str(hash(key)), str(hash(spec)), True)
            for case in filter(self._reaches, cases)
            for key, spec in map(fault.entry, self._reached(case))
        )
        for a, b in hunt.suspects(sightings).get("", []):
            yield from (Trial.of(Step.of(a), Step.of(b)), Trial.of(Step.of(b), Step.of(a)))

    def _node_tests_of(self, op: str) -> Iterator[Case]:
        tests: list[Case] = [test for test in catalogue.node_tests_of(op) if self._can_show_alone(test)]
        yield from self._ranked(tests, lambda test: test)

    def _can_show_alone(self, case: Case) -> bool:
        if isinstance(self._fault, Remembering):
            return any(self._clashes(self._fault, [Step.of(case)]))
        # A cold pool holds nothing stale before a second launch.
        return self._reaches(case) and (self._fault.kind is not Kind.POOL or len(self._launches(case)) > 1)

    def _ranked(self, items: list[_T], case_of: Callable[[_T], Case]) -> Iterator[_T]:
        """Families take turns, so that one which hides the fault does not use up every try."""
        by_family = defaultdict(list)
        for item in sorted(items, key=lambda item: self._order(case_of(item))):
            by_family[case_of(item).family].append(item)
        return (item for turn in itertools.zip_longest(*by_family.values()) for item in turn if item)

    def _order(self, case: Case) -> tuple[int, bool, int]:
        """By promise, then the cheap before the costly, then as a fixed shuffle has it."""
        promise = 0
        if self._fault.kind is Kind.INT64:
            promise = any(map(_needs_64_bits, case.feeds(0).values()))
        elif self._fault.kind is Kind.F16_SUM and any((x % 1).any() for x in _halves(case)):
            # Long sums round most, and those of small whole numbers not at all.
            promise = min(case.elements, _CHEAP_ELEMENTS)
        return -promise, case.elements > _CHEAP_ELEMENTS, stable_seed(self._fault.name, case.id)


def _halves(case: Case) -> list[Array]:
    return [values[np.isfinite(values)] for values in case.feeds(0).values() if values.dtype == np.float16]


def _needs_64_bits(values: Array) -> bool:
    return (
        values.dtype.kind in "iu" and values.itemsize == 8 and bool((values.astype(np.int32) != values).any())
    )


def _toggle_for(fault: Fault) -> str:
    if isinstance(fault, DefiedSwitch):
        return f"no-{fault.feature}"
    if fault.site == "Operand.segments":
        return "small-bindings"
    return "folded-grid" if fault.kind is Kind.RAW_ID else DEFAULT


def _in_turns(queues: Iterable[Iterator[_T]]) -> Iterator[_T]:
    """A few of each queue, which is not started before its turn; then all that is left."""
    started = []
    for queue in queues:
        started.append(queue)
        yield from itertools.islice(queue, _TRIALS_PER_TURN)
    yield from (item for turn in itertools.zip_longest(*started) for item in turn if item)
