"""What every fault provides."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, NamedTuple

from gpuconform_ref.ops import all_ops
from gpuconform_ref.runtime.parts import Parts
from gpuconform_ref.runtime.spec import Kernel, ShaderSpec
from gpuconform_ref.runtime.uniforms import Uniform


class Kind(StrEnum):
    KEY = "key"
    FROZEN = "frozen"
    RAW_ID = "raw-id"
    INT64 = "int64"
    TAIL = "tail"
    LAST_TERM = "last-term"
    ATTRIBUTE = "attribute"
    POOL = "pool"
    F16_SUM = "f16-sum"
    FEATURE = "feature"


class Launch(NamedTuple):
    spec: ShaderSpec
    uniforms: Mapping[str, Uniform]


@dataclass(frozen=True, eq=False)
class Fault(ABC):
    kind: Kind
    site: str

    @property
    def name(self) -> str:
        return f"{self.kind}-{self.site}"

    @abstractmethod
    def parts(self) -> Parts:
        """For one context: whatever the fault remembers starts empty."""

    def reaches(self, launch: Launch) -> bool:
        """Whether it can change this launch of the sound reference."""
        return False


def subclasses(base: type[Any]) -> Iterator[Any]:
    for child in base.__subclasses__():
        yield child
        yield from subclasses(child)


def kernel_types() -> dict[str, type[Kernel]]:
    # Loading the ops loads every kernel.
    all_ops()
    return dict(sorted((kernel.__name__, kernel) for kernel in subclasses(Kernel)))
