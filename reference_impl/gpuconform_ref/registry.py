"""The table of ops. An op is one function, and its signature is its schema."""

import functools
import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Protocol, TypeVar

from gpuconform_ref.tensor import Tensor

MICROSOFT = "com.microsoft"
ML = "ai.onnx.ml"

Results = Tensor | Sequence[Tensor | None]
OpFunction = Callable[..., Results]

_Value = TypeVar("_Value")
UNUSED = "unused"
Unused = Annotated[_Value, UNUSED]
"""Marks an attribute that an op accepts and never reads, such as a hint."""

_Function = TypeVar("_Function", bound=OpFunction)
OPS: dict[tuple[str, str], OpFunction] = {}


class Subgraph(Protocol):
    """How a graph attribute reaches an op: bound to its enclosing scope, ready to call."""

    def __call__(self, arguments: Sequence[Tensor]) -> list[Tensor]: ...

    def empty_stacks(self, first: int) -> list[Tensor]:
        """Its outputs from `first` on, stacked over no calls, as their declared types describe them."""


@dataclass(frozen=True)
class Node:
    """What an op gets if it has a parameter called `node`."""

    opset: int
    outputs: tuple[str, ...]

    def wants(self, output: int) -> bool:
        return output < len(self.outputs) and bool(self.outputs[output])


def register(name: str, function: OpFunction, domain: str = "") -> None:
    """Inputs arrive by position, None where omitted, and attributes by name.

    An attribute that the function does not name makes the node unsupported.
    """
    if OPS.setdefault((domain, name), function) is not function:
        raise ValueError(f"{name} is registered twice")


def op(function: _Function) -> _Function:
    """Register a standard op under the function's name."""
    register(function.__name__, function)
    return function


def op_in(domain: str, name: str | None = None) -> Callable[[_Function], _Function]:
    def decorate(function: _Function) -> _Function:
        register(name or function.__name__, function, domain)
        return function

    return decorate


@functools.cache
def signature_of(function: Callable[..., Any]) -> inspect.Signature:
    return inspect.signature(function)
