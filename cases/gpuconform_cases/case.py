"""The Case type."""

import functools
import hashlib
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from numpy.typing import NDArray

from gpuconform_cases.seeded import Seeded

if TYPE_CHECKING:
    # A runtime's worker starts anew after each crash, and onnx would be most of that time.
    import onnx

Array = NDArray[Any]
Feeds = dict[str, Array]
ModelSource = bytes | Path


class Case(ABC):
    id: str
    op: str
    family: str
    """Cases that share this are near twins."""
    changes: Mapping[str, str] = {}
    """The parameters that differ from the family's first base point, as the id spells them."""
    is_base: bool = True
    in_catalogue: bool = False
    """The shipped expectations speak of it, and it holds nothing of a user's."""
    has_unlisted_values: bool = False
    """Its id gives a parameter a value that its family does not list, so it may have any size."""
    must_reject: bool = False
    """The model is invalid, so a clean error is the right answer."""
    draws: int = 2
    """How many sets of inputs it has."""
    cold_draws: int = 1
    """How many of those stand as cases of their own, and so run cold."""
    fed_back: Collection[str] = ()
    """The inputs that, in each set but the first, are what the run of the set before gave."""
    path: Path | None = None
    """The model's file, if it has external data and so has to be loaded from there."""

    @abstractmethod
    def model(self) -> "onnx.ModelProto": ...

    @abstractmethod
    def feeds(self, draw: int) -> Feeds: ...

    def source(self) -> ModelSource:
        return self.path or bytes(self.model().SerializeToString())

    @functools.cached_property
    def outputs(self) -> tuple[str, ...]:
        return tuple(value.name for value in self.model().graph.output)

    @property
    def is_drawn(self) -> bool:
        """Whether only a seed brings it into a profile."""
        return False

    @property
    def seeded(self) -> Mapping[str, Seeded]:
        """How each input is generated, if its tensors are too large to keep."""
        return {}

    @property
    def has_real_size(self) -> bool:
        return bool(self.seeded)

    @property
    @abstractmethod
    def elements(self) -> int:
        """The number of input elements, as a measure of size."""

    @property
    @abstractmethod
    def dtypes(self) -> frozenset[str]:
        """The numpy names of its inputs' types."""

    @property
    def under_test(self) -> frozenset[str]:
        """The op types that must run on WebGPU for a verdict to count."""
        return frozenset(node.op_type for node in self.model().graph.node) - {"Constant"}

    @property
    def shape_class(self) -> str | None:
        """Cases that share this have one model but for the extents of its inputs."""
        return None

    def expected(self, draw: int) -> list[Array] | None:
        """Outputs that came with the case, for when the CPU provider cannot run it."""
        return None

    def reset(self, parameters: Collection[str]) -> "Case | None":
        """The case with these changes undone, if there is one."""
        return None

    def simpler(self) -> Iterator["Case"]:
        """Candidates for shrinking, the boldest first."""
        return iter(())

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Case) and self.id == other.id

    def __hash__(self) -> int:
        return hash(self.id)

    def __repr__(self) -> str:
        return self.id


def stable_seed(*parts: object) -> int:
    """The same in every process and release, unlike `hash`."""
    return int.from_bytes(hashlib.blake2b("\0".join(map(str, parts)).encode(), digest_size=8).digest())
