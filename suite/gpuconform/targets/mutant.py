"""A mutant: a target with one fault put in on purpose, to see whether the suite catches it."""

from abc import ABC, abstractmethod
from contextlib import AbstractContextManager
from dataclasses import dataclass, field

from gpuconform.core.configuration import Options


class CannotRun(Exception):
    """Why a mutant's fault would have no effect on this build or adapter."""


@dataclass(frozen=True)
class Planted:
    """What `run` is given as `--target`, `--op` and `--option`."""

    target: str
    ops: tuple[str, ...] = ()
    """The likeliest to show the fault comes first."""
    options: Options = field(default_factory=dict)
    likeliest_toggle: str = ""
    """Its trials run first, which only saves time."""
    edited_text: str = ""
    """In place of ops: the shader text that the fault changes. The cases whose shaders hold it run."""


@dataclass(frozen=True)
class Mutant(ABC):
    name: str
    fault_class: str

    @abstractmethod
    def planted(self) -> AbstractContextManager[Planted]:
        """It may raise CannotRun."""

    @property
    def description(self) -> str:
        """What it changes, if its name does not say."""
        return ""

    @property
    def why_equivalent(self) -> str:
        """An argument that it changes no output, if there is one. It counts only once a run agrees."""
        return ""
