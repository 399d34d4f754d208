"""A graph while it is being drawn. Its helpers mostly give what a fusion wants, at times a near miss."""

import itertools
import math
import random
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

from onnx import helper

from gpuconform_cases.case import Array
from gpuconform_cases.graph import Graph, Inapplicable, Node, Value
from gpuconform_cases.graphs.edits import Values
from gpuconform_cases.graphs.sketch import Sketch, reads
from gpuconform_cases.graphs.tensor import Tensor, label_of
from gpuconform_cases.values import DTYPES, Shape

Evaluate = Callable[[Sketch], Values | None]
"""Every tensor of a graph, or None unless it is valid and its numbers are tame."""
_Option = TypeVar("_Option")

EXTENTS = (4, 2, 3, 4, 1, 5, 8)
_AXES_ARE_AN_INPUT_FROM = {"ReduceSum": 13}


@dataclass
class Draft:
    rng: random.Random
    evaluate: Evaluate
    opset: int
    float_type: str
    miss_rate: float
    """How often a helper gives a near miss. A long pattern is whole only if this is low."""
    tensors: dict[Value, Tensor] = field(default_factory=dict)
    nodes: list[Node] = field(default_factory=list)
    values: Values = field(default_factory=dict)
    """As far as it has been evaluated."""
    _numbers: Iterable[int] = field(default_factory=itertools.count)

    def assume(self, condition: object) -> None:
        if not condition:
            raise Inapplicable

    def chance(self, probability: float) -> bool:
        return self.rng.random() < probability

    def pick(self, *options: _Option) -> _Option:
        return self.rng.choice(options)

    def mostly(self, usual: _Option, *misses: _Option) -> _Option:
        return self.pick(*misses) if self.chance(self.miss_rate) else usual

    def name(self, letter: str) -> Value:
        return f"{letter}{next(iter(self._numbers))}"

    def sketch(self, also: Iterable[Value] = ()) -> Sketch:
        """Its outputs are these, and whatever nothing reads."""
        read = {name for node in self.nodes for name in reads(node)} - set(also)
        outputs = tuple(name for node in self.nodes for name in node.outputs if name and name not in read)
        return Sketch(self.opset, self.tensors, tuple(self.nodes), outputs).pruned()

    def settle(self) -> None:
        """Evaluates it, and raises Inapplicable if it has become invalid or wild."""
        if (values := self.evaluate(self.sketch())) is None:
            raise Inapplicable
        self.values = values

    def value(self, name: Value) -> Array:
        if name in self.tensors:
            return self.tensors[name].draw(name)
        if name not in self.values:
            self.settle()
        return self.values[name]

    def shape(self, name: Value) -> Shape:
        return self.value(name).shape

    def floats(self) -> list[Value]:
        """The results that have been evaluated and are of the graph's float type, the latest last."""
        known = (name for node in self.nodes for name in node.outputs if name in self.values)
        return [name for name in known if label_of(self.values[name]) == self.float_type]

    def add(self, tensor: Tensor) -> Value:
        self.tensors[name := self.name("c" if tensor.is_constant else "x")] = tensor
        return name

    def input(self, shape: Iterable[int], low: float = -2, high: float = 2, dtype: str = "") -> Value:
        return self.add(Tensor(dtype or self.float_type, tuple(shape), span=(low, high)))

    def weights(self, shape: Iterable[int], low: float = -1, high: float = 1, dtype: str = "") -> Value:
        """Mostly constant, as fusions want them."""
        is_constant = self.chance(0.9) or dtype in ("i4", "u4")
        return self.add(Tensor(dtype or self.float_type, tuple(shape), (), (low, high), is_constant))

    def constant(self, values: Sequence[float] | float, dtype: str = "i64") -> Value:
        listed, shape = (tuple(values), (len(values),)) if isinstance(values, Sequence) else ((values,), ())
        return self.add(Tensor(dtype, shape, listed or (0,), is_constant=True))

    def number(self, value: float, beside: Shape) -> Value:
        """A constant operand for a value of shape `beside`. It may miss in value, rank or extent."""
        ones = (1,) * (len(beside) + 1)
        shape = self.mostly((), (1,), ones, ones, beside[-1:], (2, *ones[1:]))
        listed = (
            self.pick(value + 0.5, 2 * value + 1, value + 2) if self.chance(self.miss_rate / 2) else value
        )
        return self.add(Tensor(self.float_type, shape, (listed,), is_constant=self.chance(0.97)))

    def per_column(self, beside: Shape, low: float = -1, high: float = 1) -> Value:
        """A bias or a scale for the last axis, or one that broadcasts otherwise."""
        return self.weights(self.mostly(beside[-1:], *self.broadcasts(beside)), low, high)

    def broadcasts(self, shape: Shape) -> list[Shape]:
        some = tuple(self.pick(extent, 1) for extent in shape)
        return [shape, (), (1,), some, some[1:], (*shape[:-1], 1), (1, *shape[-1:]), (1, *some), (2, *shape)]

    def operand(self, shape: Shape) -> Value:
        """An earlier result of this shape, or a new one, or an input, or a constant."""
        earlier = [name for name in self.floats() if self.values[name].shape == tuple(shape)]
        if earlier and self.chance(0.4):
            return self.pick(*earlier)
        if self.chance(0.25):
            return self.node(self.pick("Neg", "Tanh"), self.input(shape))
        return self.input(shape) if self.chance(0.6) else self.weights(shape)

    def random_shape(self, rank: int) -> Shape:
        """Often square, since a wrong permutation then gives no error."""
        if self.chance(0.3):
            return (self.pick(2, 3, 4) if rank < 5 else 2,) * rank
        shape = tuple(self.pick(*EXTENTS) for _ in range(rank))
        return shape if math.prod(shape) <= 512 else self.random_shape(rank)

    def permutation(self, rank: int) -> list[int]:
        axes = list(range(rank))
        swapped = [*axes[:-2], *reversed(axes[-2:])]
        return self.pick(swapped, swapped, axes, axes[::-1], self.rng.sample(axes, rank))

    def axis(self, rank: int) -> int:
        return self.rng.randrange(-rank, rank)

    def node(self, op: str, /, *inputs: Value | None, **attributes: Any) -> Value:
        return self.multiple(op, [True], *inputs, **attributes)[0]

    def multiple(
        self, op: str, wanted: Sequence[bool], /, *inputs: Value | None, **given: Any
    ) -> list[Value]:
        """A node with several outputs, of which it returns those that are wanted."""
        scratch = Graph(op)
        scratch.nodes(op, wanted, *inputs, **given)
        [step] = scratch.steps
        outputs = tuple(name and self.name("y") for name in step.outputs)
        self.nodes.append(Node(op, step.inputs, outputs, step.attributes))
        return list(filter(None, outputs))

    def binary(self, op: str, a: Value, b: Value) -> Value:
        """At times with its operands swapped, or with a node that does nothing before one of them."""
        if self.chance(0.04):
            a = self.passed_on(a)
        is_swapped = self.chance(self.miss_rate * (1.75 if op in ("Add", "Mul") else 0.4))
        return self.node(op, b, a) if is_swapped else self.node(op, a, b)

    def passed_on(self, x: Value) -> Value:
        op = self.pick("Identity", "Cast", "Cast", "Dropout")
        return self.cast(x, self.float_type) if op == "Cast" else self.node(op, x)

    def cast(self, x: Value, dtype: str) -> Value:
        return self.node("Cast", x, to=helper.np_dtype_to_tensor_dtype(DTYPES[dtype]))

    def reduce(self, op: str, x: Value, axes: Sequence[int] | None, keepdims: int = 1) -> Value:
        if axes is not None and self.opset >= _AXES_ARE_AN_INPUT_FROM.get(op, 18):
            return self.node(op, x, self.constant(axes), keepdims=keepdims)
        return self.node(op, x, axes=axes, keepdims=keepdims)

    def reshape(self, x: Value, shape: Sequence[int]) -> Value:
        return self.node("Reshape", x, self.constant(shape))
