"""Plans a run. Trials are fixed by the profile and seed; the other options only select among them."""

import functools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from gpuconform import modes, profiles, targets
from gpuconform.errors import BadInput, one_of
from gpuconform.settings import Settings
from gpuconform.targets.base import DEFAULT, Target, Toggle
from gpuconform.trial import Step, Trial
from gpuconform_cases import catalogue, folders
from gpuconform_cases.case import Case
from gpuconform_ref import features

MIXED = "mixed"
"""In place of an op, for the trials that put many ops through one cache and pool."""


@dataclass(frozen=True)
class Batch:
    """What one pytest item runs."""

    target: str
    toggle: str
    op: str

    def __str__(self) -> str:
        return f"{self.target}-{self.toggle}-{self.op}"


def toggles_of(target: Target, settings: Settings) -> dict[str, Toggle]:
    """Each on top of the user's own options, by the name that `--toggle` takes."""
    base = target.configured(dict(settings.options))
    wishes = features.parse_request(base.options.get("enableFeatures"), base.options.get("disableFeatures"))
    toggles = {DEFAULT: base}
    for toggle in target.toggles():
        named = features.parse_request(None, toggle.options.get("disableFeatures"))
        if (
            not (toggle.options.keys() - {"disableFeatures"}) & base.options.keys()
            and not named.keys() & wishes
        ):
            toggles[toggle.name] = base.plus(toggle)
    return toggles


class Plan:
    def __init__(self, settings: Settings, cases: Sequence[Case] | None = None) -> None:
        """`cases`, or a folder in the settings, takes the catalogue's place."""
        self.settings = settings
        self.targets = {target.name: target for target in map(targets.resolve, settings.targets)}
        self.toggles = {name: toggles_of(target, settings) for name, target in self.targets.items()}
        if cases is None and settings.cases_folder is not None:
            cases = folders.load_all(settings.cases_folder)
        self.own_cases = None if cases is None else {case.id: case for case in cases}
        self._profile = profiles.PROFILES[settings.profile]
        self._named = self.find(settings.case) if settings.case is not None else None
        self._replay = tuple(Step.parse(text, self.find) for text in settings.replay)
        every_toggle = list(dict.fromkeys(name for toggles in self.toggles.values() for name in toggles))
        self._toggle_names = [one_of("toggle", name, every_toggle) for name in settings.toggles]
        self._ops = self._selected_ops()
        self._cases_of = functools.cache(self._list_cases)

    def find(self, case_id: str) -> Case:
        if self.own_cases is None:
            return catalogue.find(case_id)
        return self.own_cases[one_of("case", case_id, self.own_cases)]

    def _selected_ops(self) -> list[str]:
        every = catalogue.ops() if self.own_cases is None else sorted({c.op for c in self.own_cases.values()})
        types = sorted({part for op in every for part in op.split("+")})
        wanted = {one_of("op", name, types) for name in self.settings.ops}
        if one_case := (self._replay[-1].cases[-1] if self._replay else self._named):
            every = [one_case.op]
        chosen = [op for op in every if not wanted or wanted & set(op.split("+"))]
        return chosen if wanted or one_case else [*chosen, MIXED]

    def _list_cases(self, op: str) -> list[Case]:
        if op == MIXED:
            others = (self._cases_of(other) for other in self._ops if other != MIXED)
            return [case for cases in others for case in cases if case.is_base and _is_small(case)]
        if self.own_cases is not None:
            return [case for case in self.own_cases.values() if case.op == op]
        cases = profiles.cases_of(op, self.settings.profile, self.settings.seed)
        return list(dict.fromkeys([*cases, *filter(None, [self._named])]))

    def batches(self) -> list[Batch]:
        """An op's batches stand together, so that they can share the oracle's answers."""
        chosen = self._toggle_names or ([DEFAULT] if self._replay else None)
        batches = [
            Batch(target, toggle, op)
            for op in self._ops
            for target, toggles in self.toggles.items()
            for toggle in toggles
            if chosen is None or toggle in chosen
        ]
        batches = [batch for batch in batches if batch.toggle == DEFAULT or self.trials(batch)]
        index, count = self.settings.shard
        if not (mine := batches[index - 1 :: count]):
            raise BadInput("these options select no trial")
        return mine

    def size_of(self, op: str) -> int:
        return len(self._cases_of(op))

    @property
    def hunts(self) -> bool:
        return not self._replay and self._named is None

    @property
    def selection(self) -> str:
        """Empty for a whole profile. Runs are comparable if they agree in this."""
        settings = self.settings
        chosen = {
            "cases": [str(settings.cases_folder or ", ".join(self.own_cases))] if self.own_cases else [],
            "hunt": [""] * settings.hunt_only,
            "op": self._ops if settings.ops else [],
            "case": [self._named.id] if self._named else [],
            "mode": sorted(settings.modes),
            "toggle": sorted(self._toggle_names),
            "replay": settings.replay,
            "option": sorted(f"{key}={value}" for key, value in settings.options),
        }
        return "; ".join(f"{name} {', '.join(values)}".strip() for name, values in chosen.items() if values)

    def trials(self, batch: Batch, witnesses: Sequence[Trial] = ()) -> list[Trial]:
        if self._replay:
            return [Trial.of(*self._replay)]
        planned = {trial.id: trial for trial in (*self._all_trials(batch), *witnesses)}
        return [trial for trial in planned.values() if self.selects(trial)]

    def selects(self, trial: Trial) -> bool:
        in_mode = not self.settings.modes or trial.mode in self.settings.modes
        return in_mode and (self._named is None or self._named in trial.cases)

    def _all_trials(self, batch: Batch) -> Iterator[Trial]:
        cases, seed = self._cases_of(batch.op), self.settings.seed or 0
        is_heavy = self.targets[batch.target].is_heavy
        small = [c for c in cases if self.own_cases is not None or (_is_small(c) and not is_heavy(c))]
        if batch.op == MIXED:
            if batch.toggle == DEFAULT:
                for number, chunk in enumerate(modes.chunks(modes.shuffled(small, MIXED, seed))):
                    yield modes.sampled(f"{MIXED} {number}", chunk)
        elif batch.toggle != DEFAULT:
            affected = list(filter(self.toggles[batch.target][batch.toggle].affects, small))
            if affected:
                yield modes.sampled(batch.op, self._toggled_sample(affected, batch, seed))
        else:
            yield from modes.cold(cases)
            yield from modes.warm(batch.op, small)
            yield from modes.reordered(batch.op, small, seed)
            for base, twin in self._twins(small):
                yield from modes.paired(base, twin)

    def _toggled_sample(self, affected: list[Case], batch: Batch, seed: int) -> list[Case]:
        if self.own_cases is not None:
            return affected
        largest = max(affected, key=lambda case: case.elements)
        bases = [case for case in affected if case.is_base][: self._profile.toggled // 2]
        ranked = dict.fromkeys([largest, *bases, *modes.shuffled(affected, batch.toggle, seed)])
        # Families reach different kernels, and only their larger cases meet a lowered limit.
        by_family = {case.family: case for case in sorted(affected, key=lambda case: case.elements)}
        return list(dict.fromkeys([*list(ranked)[: self._profile.toggled], *by_family.values()]))

    def _twins(self, cases: list[Case]) -> list[tuple[Case, Case]]:
        """Each base point with a near twin. Failing that, any other case of the op, or itself."""
        by_family = defaultdict(list)
        for case in modes.shuffled(cases, "twins", self.settings.seed):
            by_family[case.family].append(case)
        pairs = []
        for base in [case for case in cases if case.is_base] or cases[:1]:
            near = (twin for twin in by_family[base.family] if len(modes.differences(base, twin)) == 1)
            others = (case for case in cases if case != base)
            pairs.append((base, next(near, None) or next(others, base)))
        return pairs[: None if self.own_cases is not None else self._profile.twins]


def _is_small(case: Case) -> bool:
    return case.elements <= profiles.LARGE_ELEMENTS
