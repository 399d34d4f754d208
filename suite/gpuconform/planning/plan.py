"""Plans a run. Trials are fixed by the profile and seed; the other options only select among them."""

import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import filterfalse

from gpuconform.core.configuration import DEFAULT, Toggle
from gpuconform.core.errors import BadInput, one_of
from gpuconform.core.selection import Selection
from gpuconform.core.settings import Settings
from gpuconform.core.status import Mode
from gpuconform.core.trial import Step, Trial
from gpuconform.oracle import extents
from gpuconform.planning import modes, profiles, sources, toggling
from gpuconform.targets import registry
from gpuconform_cases.case import Case
from gpuconform_cases.graphs.case import GRAPH

MIXED = "mixed"
"""In place of an op, for the trials that put many ops through one cache and pool."""

Witnesses = Callable[["Batch"], Iterable[Trial]]


@dataclass(frozen=True)
class Batch:
    """What one pytest item runs."""

    target: str
    toggle: str
    op: str
    real_size: bool = False
    """It has only the op's cases of real size, and no other batch has those."""
    trials: Iterable[Trial] = field(default=(), compare=False, repr=False)
    """A source without end gives an iterator, which may go by the results so far."""

    @functools.cached_property
    def cases(self) -> list[Case]:
        return list(dict.fromkeys(case for t in self.trials for step in t.steps for case in step.cases))

    def __str__(self) -> str:
        return f"{self.target}-{self.toggle}-{self.op}" + "-real_size" * self.real_size


class Plan:
    def __init__(self, settings: Settings, source: sources.Source | None = None) -> None:
        self.settings = settings
        self.targets = {target.name: target for target in map(registry.resolve, settings.targets)}
        options = dict(settings.options)
        self.toggles = {name: toggling.toggles_of(target, options) for name, target in self.targets.items()}
        self.source = source or sources.named_in(settings)
        self._named = self.source.find(settings.case) if settings.case is not None else None
        self._replay = tuple(Step.parse(text, self.source.find) for text in settings.replay)
        # Only an id can give a parameter a value that its family does not list.
        for case in {self._named, *Trial.of(*self._replay).cases}:
            if case and case.has_unlisted_values:
                extents.refuse_huge_outputs(case)
        every_toggle = list(dict.fromkeys(name for toggles in self.toggles.values() for name in toggles))
        self._toggle_names = [one_of("toggle", name, every_toggle) for name in settings.toggles]
        self.ops = self._selected_ops()
        # An op's batches are planned one after another.
        self.cases_of = functools.lru_cache(1)(self._cases_of)

    def _selected_ops(self) -> list[str]:
        every = self.source.ops()
        types = sorted({part for op in every for part in op.split("+")})
        wanted = {one_of("op", name, types) for name in self.settings.ops}
        if one_case := (self._replay[-1].cases[-1] if self._replay else self._named):
            every = [one_case.op]
        chosen = [op for op in every if not wanted or wanted & set(op.split("+"))]
        return chosen if wanted or one_case else [*chosen, MIXED]

    def _cases_of(self, op: str) -> list[Case]:
        if op == MIXED:
            others = (self._cases_of(other) for other in self.ops if other != MIXED)
            return [case for cases in others for case in cases if case.is_base and _is_small(case)]
        return list(dict.fromkeys([*self.source.cases_of(op), *filter(None, [self._named])]))

    def batches(self, witnesses: Witnesses = lambda batch: ()) -> list[Batch]:
        """An op's batches stand together, so that they can share the oracle's answers."""
        chosen = self._toggle_names or ([DEFAULT] if self._replay else None)
        batches = [
            Batch(target, toggle, op, real_size)
            for op in self.ops
            for real_size in (False, True)
            for target, toggles in self.toggles.items()
            for toggle in toggles
            if (toggle in chosen if chosen else self._runs_unasked(toggles[toggle]))
            and (toggle == DEFAULT or not real_size)
        ]
        planned = (replace(batch, trials=self.trials(batch, witnesses(batch))) for batch in batches)
        batches = [batch for batch in planned if _is_plain(batch) or batch.trials]
        index, count = self.settings.shard
        if not (mine := batches[index - 1 :: count]):
            raise BadInput("these options select no trial")
        return mine

    def _runs_unasked(self, toggle: Toggle) -> bool:
        """A user's own cases may be of any size, so they are simulated only on request."""
        return toggle.runs_unasked and not (toggle.goes_by_traces and self.source.name)

    @functools.cached_property
    def has_other_machine_code(self) -> bool:
        """True unless all targets are known to have the same."""
        codes = {target.machine_code() for target in self.targets.values()}
        return len(codes) > 1 or "" in codes

    @property
    def hunts(self) -> bool:
        return not self._replay and self._named is None and not self.source.models

    @property
    def selection(self) -> Selection:
        settings = self.settings
        return Selection(
            cases=self.source.name,
            models=self.source.models,
            families=tuple(path.name for path in settings.families),
            hunt=settings.hunt_only,
            affected=settings.only_affected,
            op=tuple(self.ops) if settings.ops else (),
            case=self._named.id if self._named else "",
            mode=tuple(sorted(settings.modes)),
            toggle=tuple(sorted(self._toggle_names)),
            replay=settings.replay,
            option=tuple(sorted(f"{key}={value}" for key, value in settings.options)),
        )

    def trials(self, batch: Batch, witnesses: Iterable[Trial] = ()) -> list[Trial]:
        if self._replay:
            return [] if batch.real_size else [Trial.of(*self._replay)]
        if batch.real_size:
            return list(filter(self._selects, self._at_real_size(batch)))
        affordable = (trial for trial in witnesses if not any(case.has_real_size for case in trial.cases))
        planned = {trial.id: trial for trial in (*self._all_trials(batch), *affordable)}
        return list(filter(self._selects, planned.values()))

    def _at_real_size(self, batch: Batch) -> list[Trial]:
        if batch.op == MIXED or self.settings.hunt_only or not self.targets[batch.target].takes_real_sizes:
            return []
        return [Trial.of(Step.of(case)) for case in self.cases_of(batch.op) if case.has_real_size]

    def _selects(self, trial: Trial) -> bool:
        in_mode = not self.settings.modes or trial.mode in self.settings.modes
        return in_mode and (self._named is None or self._named in trial.cases)

    def _all_trials(self, batch: Batch) -> Iterator[Trial]:
        cases = [case for case in self.cases_of(batch.op) if not case.has_real_size]
        seed, profile = self.settings.seed, self.source.profile
        is_heavy = self.targets[batch.target].is_heavy
        # The catalogue's large cases are there for their size alone.
        light = [c for c in cases if not c.in_catalogue or (_is_small(c) and not is_heavy(c))]
        toggle = self.toggles[batch.target][batch.toggle]
        if toggle.goes_by_traces:
            listed = [] if self.source.name else profiles.listed_cases(batch.op, batch.toggle)
            candidates = self._worth_tracing(batch.op, toggle, [*light, *filterfalse(is_heavy, listed)])
            yield from (Trial.of(Step.of(case)) for case in candidates)
        elif batch.toggle != DEFAULT:
            affected = self._repeated(list(filter(toggle.affects, light)), batch.toggle)
            if affected and batch.op != MIXED:
                size = profile.toggled if toggle.is_sampled else None
                yield modes.sampled(batch.op, toggling.sample(affected, size, batch.toggle))
        elif batch.op == MIXED:
            for number, chunk in enumerate(modes.chunks(modes.shuffled(light, MIXED, seed or 0))):
                yield modes.sampled(f"{MIXED} {number}", chunk)
        else:
            material = modes.Material(
                batch.op, cases, self._repeated(light, Mode.CAPTURED), seed, profile.twins
            )
            for mode in self.targets[batch.target].modes:
                yield from modes.MODES[mode](material)

    def _repeated(self, cases: list[Case], listed_under: str) -> list[Case]:
        """A case that the user names runs in every way."""
        sample = {*self.source.profile.repeated(cases, listed_under), self._named}
        return [case for case in cases if case in sample]

    def _worth_tracing(self, op: str, toggle: Toggle, light: Sequence[Case]) -> Iterator[Case]:
        """A run picks among them by their traces. Generated graphs run no kernel that single ops do not."""
        if op in (MIXED, GRAPH):
            return
        for case in light:
            if toggle.affects(case) and not case.must_reject:
                yield case


def _is_plain(batch: Batch) -> bool:
    return batch.toggle == DEFAULT and not batch.real_size


def _is_small(case: Case) -> bool:
    return case.elements <= profiles.LARGE_ELEMENTS
