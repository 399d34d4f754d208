"""Puts a graph's nodes into an order in which they can run. onnxruntime's own tools do not."""

import graphlib
import heapq
from collections.abc import Iterator

import onnx

from gpuconform_cases.errors import BadCase


def sort_nodes(graph: onnx.GraphProto) -> None:
    """In place, also in subgraphs. Each node stays as early as it can, so a sorted graph does not change."""
    writers = {name: place for place, node in enumerate(graph.node) for name in node.output if name}
    sources = {n: {writers[x] for x in reads(node) if x in writers} for n, node in enumerate(graph.node)}
    for inner in (a.g for node in graph.node for a in node.attribute if a.HasField("g")):
        sort_nodes(inner)
    if all(source < place for place, earlier in sources.items() for source in earlier):
        return
    sorter, ready, ranks = graphlib.TopologicalSorter(sources), list[int](), dict[str, int]()
    try:
        sorter.prepare()
    except graphlib.CycleError as cycle:
        node = graph.node[cycle.args[1][0]]
        raise BadCase(
            f"the model is invalid: {node.op_type} {node.name!r} depends on its own output"
        ) from None
    while sorter.is_active():
        for place in sorter.get_ready():
            heapq.heappush(ready, place)
        sorter.done(place := heapq.heappop(ready))
        ranks[str(graph.node[place].output)] = len(ranks)
    graph.node.sort(key=lambda node: ranks[str(node.output)])


def reads(node: onnx.NodeProto) -> Iterator[str]:
    """Its inputs, and what its subgraphs take from outside."""
    yield from node.input
    for graph in (a.g for a in node.attribute if a.HasField("g")):
        own = {x.name for x in (*graph.input, *graph.initializer)}.union(*(n.output for n in graph.node))
        read = (*(x for inner in graph.node for x in reads(inner)), *(y.name for y in graph.output))
        yield from (name for name in read if name not in own)
