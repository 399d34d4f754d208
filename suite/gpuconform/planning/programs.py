"""Turns steps into the program that a runtime is sent."""

from collections.abc import Iterator, Sequence

import onnx

from gpuconform.core.configuration import Options
from gpuconform.core.program import Drop, Instruction, Load, Program, Put, Read, Run
from gpuconform.core.trial import Step
from gpuconform_cases.case import Case, Feeds, ModelSource


def program_of(steps: Sequence[Step], options: Options) -> Program:
    """Each step loads its model if need be, so those after a crash make a program of their own."""
    loads: dict[str, Load] = {}
    instructions: list[Instruction] = []
    for step in steps:
        if step.slot not in loads:
            under_test = frozenset(op for case in step.cases for op in case.under_test)
            loads[step.slot] = Load(step.slot, source_of(step), under_test)
        instructions += _instructions(step, loads[step.slot])
    return Program(options, (*instructions, *map(Drop, loads)))


def _instructions(step: Step, load: Load) -> Iterator[Instruction]:
    feeds = feeds_of(step)
    inputs = {name: f"input {place}" for place, name in enumerate(feeds)}
    names = [_prefix(step, place) + name for place, case in enumerate(step.cases) for name in case.outputs]
    outputs = {name: f"output {place}" for place, name in enumerate(names)}
    yield from (Put(inputs[name], values) for name, values in feeds.items())
    yield load
    yield Run(load.model, inputs, outputs)
    yield Read(tuple(outputs[name] for name in names), str(step))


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
