"""What bounds need of a model: its nodes, each of which can be run on any inputs."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import onnx

from gpuconform_cases.case import Array

Arrays = list[Array | None]
Values = dict[str, Array]


class Node(Protocol):
    proto: onnx.NodeProto
    name: str
    """Its op type, after its domain unless that is the standard one."""
    opset: int
    inputs: list[str]

    @property
    def attributes(self) -> dict[str, Any]: ...

    def __call__(self, inputs: Sequence[Array | None]) -> Arrays: ...


class Graph(Protocol):
    outputs: list[str]

    @property
    def nodes(self) -> Sequence[Node]: ...


@dataclass(frozen=True)
class Call:
    """A node with its inputs."""

    node: Node
    inputs: Arrays

    def input(self, place: int) -> Array | None:
        return self.inputs[place] if place < len(self.inputs) else None

    def given(self, place: int) -> Array:
        """A required input."""
        return np.asarray(self.inputs[place])

    def wide(self, place: int) -> Array:
        """A required input, in float64."""
        return np.asarray(self.inputs[place], np.float64)

    def shape(self, place: int) -> tuple[int, ...]:
        return self.given(place).shape

    def attribute(self, name: str, default: Any = None) -> Any:
        return self.node.attributes.get(name, default)


def inputs_of(node: Node, values: Values) -> Arrays:
    return [values[name] if name else None for name in node.inputs]
