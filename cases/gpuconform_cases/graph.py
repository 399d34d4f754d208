"""What a family's builder writes into. It only records, so that listing the catalogue is cheap."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike
from onnx import helper, numpy_helper

from gpuconform_cases.case import Array, Feeds
from gpuconform_cases.values import DTYPES, PROFILES, Sampler, Shape

MS = "com.microsoft."
"""Prefix for the name of a contrib op."""

Value = str
"""The name of a tensor in the graph."""


class Inapplicable(Exception):
    """These parameters do not make a valid model, so there is no such case."""


@dataclass(frozen=True)
class Input:
    name: Value
    dtype: np.dtype[Any]
    shape: Shape
    domain: Sampler | None

    def draw(self, profile: str, seed: int) -> Array:
        sampler = self.domain or PROFILES[profile]
        drawn = sampler(np.random.default_rng(seed), self.shape, self.dtype)
        return np.asarray(drawn).astype(self.dtype, order="C")


@dataclass(frozen=True)
class Node:
    op: str
    inputs: tuple[Value, ...]
    outputs: tuple[Value, ...]
    attributes: dict[str, Any]

    def proto(self) -> onnx.NodeProto:
        domain, _, op_type = self.op.rpartition(".")
        name = f"{op_type}_{next(filter(None, self.outputs))}"
        node = helper.make_node(op_type, self.inputs, self.outputs, name, domain=domain or None)
        for key, value in self.attributes.items():
            is_empty_list = isinstance(value, list | tuple) and not value
            node.attribute.append(
                helper.make_attribute(
                    key,
                    numpy_helper.from_array(value) if isinstance(value, np.ndarray) else value,
                    attr_type=onnx.AttributeProto.INTS if is_empty_list else None,
                )
            )
        return node


@dataclass
class Graph:
    op: str
    """The op that the family is being built for."""
    opset: int = 21
    rejected: bool = False
    """Set this when the model is invalid on purpose and must be refused."""
    bystanders: set[str] = field(default_factory=set)
    """Op types that only set the scene, and so may fall back to the CPU."""
    draws: int = 2
    """How many sets of inputs its cases have."""
    advance: Callable[[Feeds], Feeds] | None = None
    """For a decoder: from one set of inputs, those of the next that follow from it."""
    fed_back: tuple[Value, ...] = ()
    """Those of them that are outputs of the run before."""
    inputs: list[Input] = field(default_factory=list)
    constants: dict[Value, Array] = field(default_factory=dict)
    steps: list[Node] = field(default_factory=list)

    def assume(self, condition: object) -> None:
        """Drop this combination of parameters unless `condition` holds."""
        if not condition:
            raise Inapplicable

    def input(self, dtype: str, shape: Iterable[int], domain: Sampler | None = None) -> Value:
        """Without a `domain`, its values follow the case's value profile."""
        self.inputs.append(Input(f"x{len(self.inputs)}", DTYPES[dtype], tuple(shape), domain))
        self.assume(min(self.inputs[-1].shape, default=0) >= 0)
        return self.inputs[-1].name

    def constant(self, values: ArrayLike, dtype: str = "i64") -> Value:
        """An initializer, such as a shape or a list of axes."""
        name = f"c{len(self.constants)}"
        self.constants[name] = np.asarray(values, DTYPES[dtype])
        return name

    def node(self, op: str, /, *inputs: Value | None, **attributes: Any) -> Value:
        """A node with one output. Inputs and attributes that are None are omitted."""
        return self.nodes(op, 1, *inputs, **attributes)[0]

    def nodes(
        self, op: str, outputs: int | Sequence[bool], /, *inputs: Value | None, **attributes: Any
    ) -> list[Value]:
        """A node with several outputs: a count, or a mask of those wanted. Returns the wanted ones."""
        wanted = [True] * outputs if isinstance(outputs, int) else outputs
        names = [f"y{len(self.steps)}_{place}" if keep else None for place, keep in enumerate(wanted)]
        given = {key: value for key, value in attributes.items() if value is not None}
        self.steps.append(Node(op, _trimmed(inputs), _trimmed(names), given))
        return list(filter(None, names))

    @property
    def elements(self) -> int:
        return sum(math.prod(value.shape) for value in self.inputs)

    def model(self, outputs: Sequence[Value], frozen: dict[Value, Array]) -> onnx.ModelProto:
        """`frozen` turns inputs into initializers."""
        nodes = [step.proto() for step in self.steps]
        graph = helper.make_graph(
            nodes,
            self.op,
            [
                helper.make_tensor_value_info(x.name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
                for x in self.inputs
                if x.name not in frozen
            ],
            [helper.make_empty_tensor_value_info(name) for name in outputs],
            [numpy_helper.from_array(values, name) for name, values in (self.constants | frozen).items()],
        )
        standard = helper.make_opsetid("", self.opset)
        others = sorted({node.domain for node in nodes} - {""})
        return helper.make_model(
            graph,
            opset_imports=[standard, *(helper.make_opsetid(d, _OTHER_OPSETS.get(d, 1)) for d in others)],
            # Before version 4, every initializer had to be an input too.
            ir_version=max(4, helper.find_min_ir_version_for([standard])),
        )


_OTHER_OPSETS = {"ai.onnx.ml": 5}


def _trimmed(names: Sequence[Value | None]) -> tuple[Value, ...]:
    kept = list(names)
    while kept and kept[-1] is None:
        kept.pop()
    return tuple(name or "" for name in kept)
