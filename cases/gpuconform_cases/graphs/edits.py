"""Smaller versions of a graph. They need not compute the same, nor even be valid."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace

from gpuconform_cases.case import Array
from gpuconform_cases.graph import Node, Value
from gpuconform_cases.graphs.sketch import Sketch, bodies_of, reads
from gpuconform_cases.graphs.tensor import Tensor

Values = Mapping[Value, Array]
"""Every tensor of a graph, on its first set of inputs."""
Edit = tuple[str, Value]
"""What is done, and where. It keeps its meaning while the graph shrinks."""

_PLAINEST = "Neg"


def smaller(graph: Sketch, values: Values) -> Iterator[tuple[Edit, Sketch]]:
    """The boldest first."""
    for edit, edited in _edits(graph, values):
        if (pruned := edited.pruned()).nodes and _size(pruned) < _size(graph):
            yield edit, pruned


def _size(graph: Sketch) -> tuple[int, ...]:
    """Every edit makes this smaller, so shrinking ends."""
    ops = graph.op_types
    symbolic = sum(tensor.extents != tensor.shape for tensor in graph.tensors.values())
    return (
        len(ops),
        len(ops) - len(graph.nodes),
        len(graph.outputs),
        len(ops) - ops.count(_PLAINEST),
        symbolic,
    )


def _edits(graph: Sketch, values: Values) -> Iterator[tuple[Edit, Sketch]]:
    for name in graph.computed:
        yield ("end at", name), replace(graph, outputs=(name,))
    for name in graph.outputs:
        yield ("drop", name), replace(graph, outputs=tuple(y for y in graph.outputs if y != name))
    for node in reversed(graph.nodes):
        name = next(filter(None, node.outputs))
        yield from (((action, name), edited) for action, edited in _of_node(graph, node, name, values))
        yield from (((action, name), edited) for action, edited in _of_branches(graph, node))
    for name, tensor in graph.inputs.items():
        fixed = replace(tensor, extents=tensor.shape)
        yield ("fix extents", name), replace(graph, tensors={**graph.tensors, name: fixed})


def _of_node(graph: Sketch, node: Node, name: Value, values: Values) -> Iterator[tuple[str, Sketch]]:
    result = values[name]
    yield "cut", without(graph, node.outputs, values)
    for source in filter(None, node.inputs):
        if (values[source].dtype, values[source].shape) == (result.dtype, result.shape):
            yield f"bypass to {source}", _bypassed(graph, name, source)
    if name in graph.outputs:
        yield "peel", _peeled(graph, node)
    # Where any op would do, always the same one stands, so that a fault always shrinks to the same ops.
    if result.dtype.kind == "f" and node.outputs == (name,):
        plain = _with_nodes(graph, node, Node(_PLAINEST, (f"{name}_in",), (name,), {}))
        yield "plain", replace(plain, tensors={**graph.tensors, f"{name}_in": Tensor.like(-result)})


def _of_branches(graph: Sketch, node: Node) -> Iterator[tuple[str, Sketch]]:
    for key, body in bodies_of(node).items():
        if body.tensors:
            continue
        names = dict(zip(body.outputs, node.outputs, strict=False))
        yield f"inline {key}", _with_nodes(graph, node, *(_renamed(step, names) for step in body.nodes))
        *first, last = body.nodes
        if set(body.outputs) <= set(last.outputs):
            emptied = replace(node, attributes=node.attributes | {key: replace(body, nodes=(last,))})
            yield f"hoist from {key}", _with_nodes(graph, node, *first, emptied)
        for inner in body.computed:
            ended = replace(
                node, attributes=node.attributes | {key: replace(body, outputs=(inner,)).pruned()}
            )
            yield f"end at {inner}", _with_nodes(graph, node, ended)


def without(graph: Sketch, names: Collection[Value], values: Values) -> Sketch:
    """The nodes that compute these give way to inputs. What they alone read is no longer needed."""
    gone = [node for node in graph.nodes if any(name and name in names for name in node.outputs)]
    inputs = {name: Tensor.like(values[name]) for node in gone for name in node.outputs if name}
    nodes = tuple(node for node in graph.nodes if node not in gone)
    outputs = tuple(name for name in graph.outputs if name not in inputs)
    return Sketch(graph.opset, {**graph.tensors, **inputs}, nodes, outputs).pruned()


def only(graph: Sketch, nodes: Collection[Node], values: Values) -> Sketch:
    """These nodes, each of whose results is an output. Inputs take the place of the others."""
    outputs = tuple(name for node in nodes for name in node.outputs if name)
    return without(replace(graph, outputs=outputs), set(graph.computed) - set(outputs), values)


def _with_nodes(graph: Sketch, old: Node, *new: Node) -> Sketch:
    place = graph.nodes.index(old)
    return replace(graph, nodes=(*graph.nodes[:place], *new, *graph.nodes[place + 1 :]))


def _peeled(graph: Sketch, node: Node) -> Sketch:
    """What the node reads becomes an output in its place."""
    kept = [name for name in graph.outputs if name not in node.outputs]
    exposed = [name for name in reads(node) if name in graph.computed]
    return replace(graph, outputs=tuple(dict.fromkeys([*kept, *exposed])))


def _bypassed(graph: Sketch, name: Value, source: Value) -> Sketch:
    outputs = dict.fromkeys(source if y == name else y for y in graph.outputs)
    nodes = tuple(_renamed(node, {name: source}, reads_only=True) for node in graph.nodes)
    return replace(graph, nodes=nodes, outputs=tuple(y for y in outputs if y not in graph.tensors))


def _renamed(node: Node, names: Mapping[Value, Value], *, reads_only: bool = False) -> Node:
    inputs, outputs = (tuple(names.get(name, name) for name in side) for side in (node.inputs, node.outputs))
    bodies = {
        key: replace(body, nodes=tuple(_renamed(step, names, reads_only=True) for step in body.nodes))
        for key, body in bodies_of(node).items()
    }
    return Node(node.op, inputs, node.outputs if reads_only else outputs, node.attributes | bodies)
