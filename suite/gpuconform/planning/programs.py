"""Turns steps into the program that a runtime is sent."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace

import numpy as np
import onnx

from gpuconform.core.configuration import Options
from gpuconform.core.program import Drop, Instruction, Load, Program, Put, Read, Run
from gpuconform.core.trial import Step
from gpuconform_cases.case import Array, Case, Feeds, ModelSource

OutputsOf = Callable[[Case], Sequence[Array]]
"""Gives the outputs of a case's plain run, whose shapes its buffers on the device take."""

# The input whose buffer each output of a node may share, as a decoder's key-value cache does.
_CACHES = {"GroupQueryAttention": {1: 3, 2: 4}}
_SENTINEL = 0x5B


def program_of(steps: Sequence[Step], options: Options, outputs_of: OutputsOf) -> Program:
    """Each model stays loaded to the end."""
    loads: dict[str, Load] = {}
    instructions: list[Instruction] = []
    for before, step in zip([None, *steps], steps, strict=False):
        if (name := step.slot) not in loads:
            under_test = frozenset(op for case in step.cases for op in case.under_test)
            loads[name] = Load(name, source_of(step), under_test, step.captured, step.captured)
        instructions += _instructions(step, loads[name], outputs_of, _left_by(before, step))
    return Program(options, (*instructions, *map(Drop, loads)))


def _left_by(before: Step | None, step: Step) -> Collection[str]:
    """The inputs of a decoder's step that the one before has left on the device."""
    return step.case.fed_back if step.captured and before == replace(step, draw=step.draw - 1) else ()


def _instructions(
    step: Step, load: Load, outputs_of: OutputsOf, left: Collection[str]
) -> Iterator[Instruction]:
    feeds, owner = feeds_of(step), f"{load.model} " if load.resident else ""
    inputs = {name: owner + input_buffer(place) for place, name in enumerate(feeds)}
    names = [_prefix(step, place) + name for place, case in enumerate(step.cases) for name in case.outputs]
    outputs = {name: f"{owner}output {place}" for place, name in enumerate(names)}
    yield from (Put(inputs[name], values) for name, values in feeds.items() if name not in left)
    if load.resident:
        pasts = _pasts(step.case)
        for name, like in zip(names, outputs_of(step.case), strict=True):
            if pasts.get(name) in inputs:
                outputs[name] = inputs[pasts[name]]
            else:
                yield Put(outputs[name], _sentinel(like))
    yield load
    yield Run(load.model, inputs, outputs)
    yield Read(tuple(outputs[name] for name in names), str(step))


def input_buffer(place: int) -> str:
    return f"input {place}"


def can_be_captured(case: Case, outputs: Sequence[Array]) -> bool:
    """A device holds no empty buffer and none of a type that numpy lacks, and a cache cannot grow there."""
    feeds, shapes = case.feeds(0), {name: y.shape for name, y in zip(case.outputs, outputs, strict=True)}
    return all(x.size and x.dtype.kind in "biuf" for x in (*feeds.values(), *outputs)) and all(
        past in feeds and feeds[past].shape == shapes.get(present) for present, past in _pasts(case).items()
    )


def _pasts(case: Case) -> dict[str, str]:
    """The past of each present, by name. Either is empty if it is left out."""
    return {
        "".join(node.output[present:][:1]): "".join(node.input[past:][:1])
        for node in case.model().graph.node
        for present, past in _CACHES.get(node.op_type, {}).items()
    }


def _sentinel(like: Array) -> Array:
    """Values that no run should leave in place."""
    if like.dtype.kind == "b":
        return np.asarray(~like)
    return np.full(like.nbytes, _SENTINEL, np.uint8).view(like.dtype).reshape(like.shape)


def source_of(step: Step) -> ModelSource:
    if len(step.cases) == 1 and not step.dynamic:
        return step.case.source()
    model = _side_by_side(step) if len(step.cases) > 1 else step.case.model()
    if step.dynamic:
        for value in model.graph.input:
            for axis, dim in enumerate(value.type.tensor_type.shape.dim):
                dim.dim_param = f"{value.name}_{axis}"
    return bytes(model.SerializeToString())


def feeds_of(step: Step) -> Feeds:
    return {
        _prefix(step, place) + name: values
        for place, case in enumerate(step.cases)
        for name, values in case.feeds(step.draw).items()
    }


def can_share_a_graph(a: Case, b: Case) -> bool:
    if a == b or any(case.path or case.must_reject for case in (a, b)):
        return False
    first, second = a.model(), b.model()
    return list(first.opset_import) == list(second.opset_import) and not (first.functions or second.functions)


def _prefix(step: Step, place: int) -> str:
    return f"case{place}_" if len(step.cases) > 1 else ""


def _side_by_side(step: Step) -> onnx.ModelProto:
    whole = onnx.ModelProto()
    whole.CopyFrom(step.cases[0].model())
    whole.ClearField("graph")
    for place, case in enumerate(step.cases):
        graph = onnx.GraphProto()
        graph.CopyFrom(case.model().graph)
        _rename(graph, _prefix(step, place))
        whole.graph.MergeFrom(graph)
    return whole


def _rename(graph: onnx.GraphProto, prefix: str) -> None:
    """`onnx.compose.add_prefix` misses the names that a subgraph takes from outside."""
    for named in (*graph.input, *graph.output, *graph.value_info, *graph.initializer, *graph.node):
        named.name = named.name and prefix + named.name
    for node in graph.node:
        for names in (node.input, node.output):
            names[:] = [name and prefix + name for name in names]
        for attribute in node.attribute:
            if attribute.HasField("g"):
                _rename(attribute.g, prefix)
