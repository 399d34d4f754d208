"""The oracle's whole answer for one set of inputs: outputs, bounds, and numpy's dissent if there is any."""

import copy
import functools
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx

from gpuconform.core.errors import one_line
from gpuconform.core.verdict import Truth
from gpuconform.numerics.bounds import bounded, bounds_around, own_allowances
from gpuconform.numerics.compare import held_to
from gpuconform.numerics.graph import Values, inputs_of
from gpuconform.oracle import cpu
from gpuconform.oracle.nodewise import Nodewise
from gpuconform.oracle.question import Question
from gpuconform.oracle.second_opinion import disputes
from gpuconform_cases.case import Feeds, ModelSource
from gpuconform_cases.folders import load_with_data


def on_cpu(source: ModelSource, feeds: Feeds) -> Truth:
    try:
        outputs = cpu.session(source).run(None, feeds)
    except Exception as error:
        return Truth(problem=one_line(error), refused=not cpu.lacks_kernel(error))
    if not all(isinstance(output, np.ndarray) for output in outputs):
        return Truth(problem="an output is not a tensor")
    return Truth(outputs, source="cpu")


def answer(question: Question) -> Truth:
    truth = (
        on_cpu(question.source, question.feeds)
        if question.use_cpu
        else Truth(problem="the CPU provider died")
    )
    if truth.outputs is None and question.stored is not None:
        truth = Truth(question.stored, source="folder")
    try:
        graph = nodewise(question.source, question.use_cpu)
        values = graph.values(question.feeds)
        if truth.outputs is None or (truth.source == "cpu" and _overrules_cpu(graph, values)):
            truth = replace(truth, outputs=[values[name] for name in graph.outputs], source="numpy")
        return _bounded(truth, question, graph, values)
    except Exception as error:
        if truth.source == "folder":
            return replace(truth, bounds=bounds_around(truth.outputs or [], question.feeds))
        problem = one_line(f"{type(error).__name__}: {error}")
        return replace(truth, problem=f"{truth.problem}; in numpy: {problem}" if truth.problem else problem)


def _overrules_cpu(graph: Nodewise, values: Values) -> bool:
    """Whether some node gives, on its own, a better result than it does in the CPU's run of the model."""
    return any(
        node.attributes.get("accuracy_level") or node.cpu_is_wrong(inputs_of(node, values))
        for node in graph.nodes
    )


def _bounded(truth: Truth, question: Question, graph: Nodewise, values: Values) -> Truth:
    outputs = truth.outputs or []
    if [y.shape for y in outputs] != [values[name].shape for name in graph.outputs]:
        raise ValueError("the outputs have other shapes when the model runs node by node")
    own = own_allowances(graph, values, question.promised)
    truth = bounded(truth, graph, values, own, question.promised)
    if not (question.use_cpu and question.ask_numpy) or truth.source == "folder":
        return truth
    disputed = dict(disputes(graph, values, own))
    if not disputed:
        return truth
    other = copy.copy(graph)
    other.nodes = [node.without_cpu() if node in disputed else node for node in graph.nodes]
    try:
        values = other.values(question.feeds)
        second = Truth([values[name] for name in graph.outputs], None, "numpy", "; ".join(disputed.values()))
        own = own_allowances(other, values, question.promised)
        second = bounded(second, other, values, own, question.promised)
    except Exception:
        # Later nodes cannot even take numpy's result, so it is not what the model means.
        return truth
    return replace(truth, dissent=second) if held_to(second.outputs or [], truth).flaws else truth


@functools.lru_cache(maxsize=1)
def nodewise(source: ModelSource, use_cpu: bool) -> Nodewise:
    """A model's sets of inputs come one after another, and share its nodes' sessions."""
    model = load_with_data(source) if isinstance(source, Path) else onnx.load_model_from_string(source)
    return Nodewise(model, use_cpu)
