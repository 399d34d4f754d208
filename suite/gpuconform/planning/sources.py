"""Where cases come from. Nothing after planning knows which it was."""

import functools
from abc import ABC, abstractmethod
from collections.abc import Iterable

from gpuconform.core.errors import one_of
from gpuconform.core.settings import Settings
from gpuconform.planning import profiles
from gpuconform_cases import catalogue, folders
from gpuconform_cases.case import Case


class Source(ABC):
    name: str
    """Empty for the catalogue."""
    profile: profiles.Profile

    @abstractmethod
    def ops(self) -> list[str]: ...

    @abstractmethod
    def cases_of(self, op: str) -> list[Case]: ...

    @abstractmethod
    def find(self, case_id: str) -> Case: ...


class Catalogue(Source):
    def __init__(self, profile: str, seed: int | None) -> None:
        self.name, self.profile = "", profiles.PROFILES[profile]
        self._cases_of = functools.cache(lambda op: profiles.cases_of(op, profile, seed))

    def ops(self) -> list[str]:
        return catalogue.ops()

    def cases_of(self, op: str) -> list[Case]:
        return self._cases_of(op)

    def find(self, case_id: str) -> Case:
        return catalogue.find(case_id)


class GivenCases(Source):
    """A user's folders or model. No profile samples them."""

    def __init__(self, name: str, cases: Iterable[Case]) -> None:
        self.name, self.profile = name, profiles.EVERYTHING
        self._cases = {case.id: case for case in cases}

    def ops(self) -> list[str]:
        return sorted({case.op for case in self._cases.values()})

    def cases_of(self, op: str) -> list[Case]:
        return [case for case in self._cases.values() if case.op == op]

    def find(self, case_id: str) -> Case:
        return self._cases[one_of("case", case_id, self._cases)]


def named_in(settings: Settings) -> Source:
    if settings.cases_folder is None:
        return Catalogue(settings.profile, settings.seed)
    return GivenCases(str(settings.cases_folder), folders.load_all(settings.cases_folder))
