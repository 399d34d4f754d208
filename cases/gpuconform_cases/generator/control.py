"""Puts nodes inside If and Loop, where a rewrite has to notice what they read from outside."""

from gpuconform_cases.generator.draft import Draft
from gpuconform_cases.graph import Value
from gpuconform_cases.graphs.sketch import Sketch
from gpuconform_cases.graphs.tensor import Tensor


def in_a_branch(d: Draft, first: int, result: Value) -> Value:
    """Moves the nodes from place `first` on into the branch that an If takes."""
    shape, taken = d.shape(result), _body(d, first, {}, result)
    other = _body(d, first, {}, d.node("Neg", d.input(shape)))
    holds = d.pick(0, 1)
    condition = d.add(Tensor("bool", (), (holds,), is_constant=d.chance(0.3)))
    return d.node(
        "If", condition, then_branch=taken if holds else other, else_branch=other if holds else taken
    )


def read_in_a_branch(d: Draft, x: Value) -> Value:
    first = len(d.nodes)
    return in_a_branch(d, first, d.node(d.pick("Abs", "Identity"), x))


def read_in_a_loop(d: Draft, x: Value) -> Value:
    shape, first = d.shape(x), len(d.nodes)
    trip, going, total = (d.name("x") for _ in range(3))
    inputs = {trip: Tensor("i64", ()), going: Tensor("bool", ()), total: Tensor(d.float_type, shape)}
    body = _body(d, first, inputs, d.node("Identity", going), d.node("Add", total, x))
    return d.node("Loop", d.constant(2), d.constant(1, "bool"), d.input(shape), body=body)


def _body(d: Draft, first: int, inputs: dict[Value, Tensor], *outputs: Value) -> Sketch:
    body = Sketch(d.opset, inputs, tuple(d.nodes[first:]), outputs)
    del d.nodes[first:]
    return body if inputs else body.pruned()
