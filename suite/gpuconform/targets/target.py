"""A target as the planner sees it. The half that lives in a worker process is its `Runtime`."""

import inspect
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import ClassVar, NamedTuple

from packaging.version import Version

from gpuconform.core.configuration import Options, Precision, Toggle
from gpuconform.core.evidence import Evidence
from gpuconform.core.status import Mode
from gpuconform.targets.mutant import Mutant
from gpuconform.targets.optimizer import Optimizer
from gpuconform.targets.workarounds import FailingModel
from gpuconform_cases.case import Case


class ShaderText(NamedTuple):
    """A piece of WGSL that stands in a target's library."""

    offset: int
    text: str


class Target(ABC):
    kind: ClassVar[str]
    """The name of its entry point, which is the part of its own name before any `@`."""
    spellings: ClassVar[tuple[str, ...]]
    runtime: ClassVar[str]
    """`module:name` of its Runtime."""
    modes: ClassVar[tuple[Mode, ...]] = (Mode.COLD, Mode.WARM, Mode.REORDERED, Mode.PAIRED)
    """`captured` needs a Runtime that keeps tensors on the device."""
    shows_keys: ClassVar[bool] = True
    """Whether its Runtime reports the cache key of each shader, which the hunt needs."""
    usual_mutants: ClassVar[int | None] = None
    """How many of its mutants run by default, if they are drawn by lot. Otherwise all do."""
    takes_real_sizes: ClassVar[bool] = True
    """Whether `full` gives it the cases with a tensor of over 128 MiB."""
    explaining_options: ClassVar[Options] = {}
    """Options under which an error gives its real message."""
    source_hint: ClassVar[str] = ""
    """Where in its source the kernels are, as Markdown."""
    optimizer: ClassVar[Optimizer | None] = None

    def __init__(self, name: str) -> None:
        self.name = name
        self.release = name.partition("@")[2]
        """A version, a path, or nothing."""

    @classmethod
    def diagnosis(cls) -> list[str]:
        """For `doctor`. It raises BadInput to say what is missing."""
        cls(cls.kind).prepare()
        return ["ready"]

    @classmethod
    def expectations(cls) -> list[Path]:
        """The files of its known faults."""
        return sorted(Path(inspect.getfile(cls)).parent.glob(f"known/{cls.kind}.*toml"))

    def prepare(self) -> tuple[object, ...]:
        """Fetch whatever it needs, and return the arguments of its Runtime."""
        return ()

    def toggles(self) -> list[Toggle]:
        return []

    @abstractmethod
    def configured(self, options: Options) -> Toggle:
        """The user's options as a toggle, or BadInput if they make no sense for this target."""

    def precision(self, options: Options) -> Precision:
        return Precision()

    def mutants(self, seed: int) -> Sequence[Mutant]:
        """The seed decides their order, where there are too many to run them all."""
        return []

    def shader_text(self) -> Sequence[ShaderText]:
        return []

    def fingerprint(self) -> str:
        """A hash of all its code, by which its traces are cached. If it is empty, they are not."""
        return ""

    def machine_code(self) -> str:
        """A hash of its machine code, which an edit of its shader text leaves as it is. It may be empty."""
        return ""

    def is_heavy(self, case: Case) -> bool:
        """Whether it takes so long here that it should run only cold, and with more time."""
        return case.has_real_size

    def workarounds(self, model: FailingModel) -> Iterable[Options]:
        """Options that may cure a model, those that cost the least speed first. `check` tries them."""
        return ()

    def alternatives(self, version: str) -> list[str]:
        """Targets that a user could move to: the newest release, and the one before this `version`."""
        newer = [release for release in self.releases() if Version(release) > Version(version)]
        older = [release for release in self.releases() if Version(release) < Version(version)]
        return [f"{self.kind}@{release}" for release in newer[-1:] + older[-1:]]

    def reproduction(self, evidence: Evidence, title: str) -> Mapping[str, bytes]:
        """Files, by name, that show a fault without gpuconform."""
        return {}

    def issue_form(self, evidence: Evidence) -> Mapping[str, str]:
        """What its makers ask of a bug report, by heading, after the description and the reproduction."""
        return {}

    @classmethod
    def releases(cls) -> list[str]:
        """The published versions that `kind@` takes, oldest first. `bisect` searches them."""
        return []
