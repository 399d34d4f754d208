"""What every target provides: a `Target` for planning, and a `Runtime` that lives in a worker process."""

import functools
import hashlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import ClassVar, Protocol

from gpuconform.status import Status
from gpuconform_cases.case import Array, Case, Feeds

Options = Mapping[str, str]
ModelSource = bytes | Path

DEFAULT = "default"

_SHAPE_OPS = {"Shape", "Size", "Gather", "Concat", "Squeeze", "Unsqueeze", "Reshape", "Identity"}


def _every_case(case: Case) -> bool:
    return True


@dataclass(frozen=True)
class Toggle:
    """A configuration of a target."""

    name: str = DEFAULT
    options: Options = field(default_factory=dict)
    environment: Mapping[str, str] = field(default_factory=dict)
    """Variables for the worker process, which is then one of its own."""
    needs: frozenset[str] = frozenset()
    """Capabilities without which it would be ignored, and so is `unsupported`."""
    affects: Callable[[Case], bool] = _every_case

    def only(self, affects: Callable[[Case], bool]) -> "Toggle":
        return replace(self, affects=affects)

    def plus(self, other: "Toggle") -> "Toggle":
        options = {**self.options, **other.options}
        for key in ("enableFeatures", "disableFeatures"):
            if key in self.options and key in other.options:
                options[key] = ",".join(dict.fromkeys(f"{self.options[key]},{other.options[key]}".split(",")))
        name = "+".join(toggle.name for toggle in (self, other) if toggle.name != DEFAULT) or DEFAULT
        environment = {**self.environment, **other.environment}
        return Toggle(name, options, environment, self.needs | other.needs, other.affects)


def all_at_once(toggles: Iterable[Toggle]) -> Toggle:
    """With each toggle alone, this covers every pair of them."""
    return Toggle("combined", functools.reduce(Toggle.plus, toggles).options)


@dataclass(frozen=True)
class Description:
    """What a runtime finds when it starts."""

    version: str
    adapter: str
    driver: str
    subgroup_size: int | None
    capabilities: frozenset[str] = frozenset()
    versions: Mapping[str, str] = field(default_factory=dict)
    """Of each package that has a say in the result."""

    @property
    def environment(self) -> str:
        return f"{self.adapter} | {self.driver} | subgroup {self.subgroup_size or 'none'}"


@dataclass(frozen=True)
class Shader:
    kernel: str
    """The program's name, which all of its keys have in common."""
    key: str
    """Empty where the runtime hides its keys."""
    source: str
    variant: str = ""


def short_hash(text: str) -> str:
    return hashlib.blake2b(text.encode(), digest_size=6).hexdigest()


@dataclass(frozen=True)
class Work:
    slot: str
    """Steps of a trial with the same slot run the same loaded model."""
    model: ModelSource
    feeds: Feeds
    under_test: frozenset[str]
    """The op types that must run on WebGPU. If it is empty, any one node will do."""

    def fallback(self, on_webgpu: set[str], on_cpu: set[str]) -> str:
        """Why a result would not count as WebGPU's, given the op types that run on each side."""
        # A runtime replaces an op that it has no kernel for with the op's body, which is then under test.
        is_inlined = self.under_test and not self.under_test & (on_webgpu | on_cpu)
        if fallen := on_cpu - _SHAPE_OPS if is_inlined else on_cpu & self.under_test:
            return f"{', '.join(sorted(fallen))} fell back to the CPU"
        return "" if on_webgpu else "no node ran on WebGPU"


@dataclass(frozen=True)
class Outcome:
    outputs: list[Array] | None = None
    failure: Status | None = None
    """Why there are no outputs."""
    message: str = ""
    is_gap: bool = False
    """Unsupported, although this target is meant to run every catalogue case."""
    shaders: tuple[Shader, ...] = ()
    """Those that ran, cache hits included, and any that failed to compile."""
    cpu_nodes: tuple[str, ...] = ()
    seconds: float = 0.0


class Runtime(Protocol):
    def describe(self) -> Description: ...

    def reset(self, options: Options) -> None:
        """Drop every model and cache, and take up these options."""

    def run(self, work: Work) -> Outcome: ...


class Target(ABC):
    kind: ClassVar[str]
    """The part of its name before any `@`, which also names its expectations file."""
    spellings: ClassVar[tuple[str, ...]]
    runtime: ClassVar[str]
    """`module:name` of its Runtime."""
    wide_sums: ClassVar[bool] = False
    """Whether it promises to accumulate f16 in f32."""
    lists_kernels: ClassVar[bool] = False
    """Whether its Runtime has `kernels`, which gives the types of each op that it registers."""
    workers_in_turn: ClassVar[int] = 1
    """More than one where a reset is mostly an idle wait, which then overlaps the others' trials."""
    explaining_options: ClassVar[Options] = {}
    """Options under which an error gives its real message."""

    def __init__(self, name: str) -> None:
        self.name = name

    @classmethod
    def readiness(cls) -> str:
        """For `doctor`. It raises BadInput to say what is missing."""
        cls(cls.kind).prepare()
        return "ready"

    def prepare(self) -> tuple[object, ...]:
        """Fetch whatever it needs, and return the arguments of its Runtime."""
        return ()

    def is_heavy(self, case: Case) -> bool:
        """Whether it takes so long here that it should run only cold, and with more time."""
        return False

    @abstractmethod
    def toggles(self) -> list[Toggle]: ...

    @abstractmethod
    def configured(self, options: Options) -> Toggle:
        """The user's options as a toggle, or BadInput if they make no sense for this target."""


def named_after(options: Options, needs: Iterable[str] = ()) -> Toggle:
    name = "+".join(f"{key}={value}" for key, value in sorted(options.items()))
    return Toggle(name or DEFAULT, options, needs=frozenset(needs))
