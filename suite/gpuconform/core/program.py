"""A program: all that a runtime is told to do, from a cold cache, over named models and buffers."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from gpuconform.core.configuration import Options
from gpuconform_cases.case import Array, ModelSource


@dataclass(frozen=True)
class Load:
    """Does nothing if a model of this name is loaded."""

    model: str
    source: ModelSource
    under_test: frozenset[str] = frozenset()
    """The op types that must run on WebGPU. If it is empty, any one node will do."""
    resident: bool = False
    """Its buffers stay on the device, so those of its outputs have to be `Put` too."""
    captured: bool = False
    """It is resident, and its first run is recorded for the later ones to replay."""


@dataclass(frozen=True)
class Put:
    buffer: str
    values: Array


@dataclass(frozen=True)
class Run:
    model: str
    inputs: Mapping[str, str]
    """The buffer of each input, by the input's name."""
    outputs: Mapping[str, str]


@dataclass(frozen=True)
class Read:
    buffers: tuple[str, ...]
    step: str = ""
    """The step whose cold result they must equal."""


@dataclass(frozen=True)
class Drop:
    model: str


Instruction = Load | Put | Run | Read | Drop


@dataclass(frozen=True)
class Program:
    options: Options
    instructions: tuple[Instruction, ...]

    def blocks(self) -> Iterator[list[Instruction]]:
        """Each ends with a `Read`, but the last, which follows them all. A failure ends a block."""
        block: list[Instruction] = []
        for instruction in self.instructions:
            block.append(instruction)
            if isinstance(instruction, Read):
                yield block
                block = []
        yield block
