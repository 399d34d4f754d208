"""What bounds need of a model: its nodes, each of which can be run on any inputs."""

from collections.abc import Callable, Sequence
from typing import Any, Protocol

import onnx

from gpuconform_cases.case import Array, Feeds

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

    def values(self, feeds: Feeds, disturb: Callable[[str, Array], Array] | None = None) -> Values: ...


def inputs_of(node: Node, values: Values) -> Arrays:
    return [values[name] if name else None for name in node.inputs]
