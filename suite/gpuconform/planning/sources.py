"""Where cases come from. Nothing after planning knows which it was."""

import functools
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence

from gpuconform.core.errors import one_of
from gpuconform.core.settings import Settings
from gpuconform.planning import own_families, profiles
from gpuconform_cases import catalogue, folders
from gpuconform_cases.case import Case
from gpuconform_cases.family import Family


class Source(ABC):
    name: str
    """Empty for the catalogue."""
    profile: profiles.Profile
    models: tuple[str, ...] = ()
    skipped: Sequence[str] = ()
    """What the user may have meant as a case, but is not run, each with the reason."""

    @abstractmethod
    def ops(self) -> list[str]: ...

    @abstractmethod
    def cases_of(self, op: str) -> list[Case]: ...

    @abstractmethod
    def find(self, case_id: str) -> Case: ...


class Catalogue(Source):
    def __init__(self, profile: str, seed: int | None, own: Iterable[Family] = ()) -> None:
        """No profile samples a user's `own` families."""
        self.name, self.profile = "", profiles.PROFILES[profile]
        self._own, self._seed = {family.id: family for family in own}, seed
        self._cases_of = functools.cache(lambda op: profiles.cases_of(op, profile, seed))

    def ops(self) -> list[str]:
        return sorted({*catalogue.ops(), *(family.op for family in self._own.values())})

    def families_of(self, op: str) -> list[Family]:
        return [*catalogue.families_of(op), *self._own_of(op)]

    def cases_of(self, op: str) -> list[Case]:
        own = self._own_of(op)
        return [*self._cases_of(op), *(c for f in own for c in f.cases), *profiles.drawn(own, self._seed)]

    def _own_of(self, op: str) -> list[Family]:
        return [family for family in self._own.values() if family.op == op]

    def find(self, case_id: str) -> Case:
        family_id, _, changes = case_id.strip().partition(":")
        return self._own[family_id].parse(changes) if family_id in self._own else catalogue.find(case_id)


class GivenCases(Source):
    """A user's folders or model. No profile samples them."""

    def __init__(self, name: str, cases: Iterable[Case], skipped: Sequence[str] = ()) -> None:
        self.name, self.profile, self.skipped = name, profiles.EVERYTHING, skipped
        self._cases = {case.id: case for case in cases}

    def ops(self) -> list[str]:
        return sorted({case.op for case in self._cases.values()})

    def cases_of(self, op: str) -> list[Case]:
        return [case for case in self._cases.values() if case.op == op]

    def find(self, case_id: str) -> Case:
        return self._cases[one_of("case", case_id, self._cases)]


class CheckedModels(GivenCases):
    """`check` makes each model's trials itself, from what it finds, so there are no cases to plan."""

    def __init__(self, name: str, models: Iterable[str]) -> None:
        super().__init__(name, [])
        self.models = tuple(models)


def named_in(settings: Settings) -> Source:
    if settings.cases_folder is None:
        own = [family for path in settings.families for family in own_families.load(path)]
        return Catalogue(settings.profile, settings.seed, own)
    return GivenCases(str(settings.cases_folder), *folders.load_all(settings.cases_folder))
