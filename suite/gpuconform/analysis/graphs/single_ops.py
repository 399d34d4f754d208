"""Recognises, inside a graph, the faults that the catalogue shows with single ops."""

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import replace

import onnx

from gpuconform.analysis import signatures
from gpuconform.analysis.expectations import Expectations
from gpuconform.core.finding import Symptom
from gpuconform.core.sameness import is_same
from gpuconform.core.status import Status
from gpuconform.core.verdict import Result
from gpuconform.execution import judge
from gpuconform_cases import catalogue
from gpuconform_cases.case import Case
from gpuconform_cases.errors import BadCase
from gpuconform_cases.graphs import edits
from gpuconform_cases.graphs.case import GraphCase


def as_listed(result: Result, case: GraphCase, known: Expectations) -> Iterator[Symptom]:
    """The symptom of a listed case that fails as this one node does.

    An error tells its cause by its message. Wrong numbers and crashes do not, so they need the same call.
    """
    op = case.sketch.op_types[0]
    call, seen = _call(case), replace(signatures.of(result), op=op)
    alike = (f for f in known.listed(op) if is_same(f.signature(), seen))
    for case_id in (case_id for failure in alike for case_id in failure.cases):
        with contextlib.suppress(BadCase):
            if result.status is Status.ERROR or _call(catalogue.find(case_id)) == call:
                # Its inputs are not those of the listed case, so the size of its error says nothing.
                yield Symptom(case_id, replace(seen, sizes=()))
                return


def collisions(
    result: Result, case: GraphCase, values: edits.Values, run_alone: Callable[[GraphCase], Result]
) -> Iterator[Symptom]:
    """One for each node that was handed another's shader."""
    for node in case.sketch.nodes:
        part = GraphCase(edits.alone(case.sketch, node, values))
        if clash := judge.clash(result.observation, run_alone(part).observation):
            yield Symptom(
                case.id, replace(signatures.of(replace(result, clash=clash)), op=part.sketch.op_types[0])
            )


def _call(case: Case) -> list[object]:
    """Of each node: its attributes, the outputs that it gives, and the type and shape of each input."""
    graph = case.model().graph
    tensors = {t.name: onnx.numpy_helper.to_array(t) for t in graph.initializer} | case.feeds(0)
    return [
        (
            node.op_type,
            sorted(attribute.SerializeToString() for attribute in node.attribute),
            list(map(bool, node.output)),
            [(tensors[name].dtype, tensors[name].shape) if name in tensors else None for name in node.input],
            # Indices, axes and extents choose the path through a kernel.
            [
                tensors[name].tolist()
                for name in node.input
                if name in tensors and tensors[name].dtype == "int64"
            ],
        )
        for node in graph.node
    ]
