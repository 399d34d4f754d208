"""Splices a case of the catalogue into a graph, with its shapes and attributes as they are."""

import functools
import math
from collections.abc import Container
from typing import Any

import numpy as np
import onnx

from gpuconform_cases import catalogue
from gpuconform_cases.family import Family, FamilyCase
from gpuconform_cases.generator.draft import Draft
from gpuconform_cases.graph import Inapplicable, Input, Node, Value
from gpuconform_cases.graphs.tensor import MOST_LISTED_INTEGERS, Tensor, has_label, label_of

_MOST_ELEMENTS, _MOST_NODES = 4096, 12


def splice(d: Draft, family: Family, avoided: Container[str]) -> None:
    point = d.pick(*family.bases)
    if d.chance(0.7):
        parameter = d.pick(*family.options)
        point = point | {parameter: d.pick(*family.options[parameter])}
    case = FamilyCase(family, point)
    d.assume(case.id not in avoided and _is_usable(case, d.opset))
    names = {"": ""} | {name: d.add(_constant(values)) for name, values in case.graph.constants.items()}
    values = case.build_feeds(0)
    for x in case.graph.inputs:
        names[x.name] = _fed(d, x, values.get(x.name))
    for step in case.graph.steps:
        names |= {name: d.name("y") for name in step.outputs if name}
        inputs, outputs = (tuple(names[name] for name in side) for side in (step.inputs, step.outputs))
        d.nodes.append(Node(step.op, inputs, outputs, {k: _plain(v) for k, v in step.attributes.items()}))


@functools.cache
def opsets() -> list[int]:
    """Those that the families stand at, each once."""
    return sorted({_opset_of(family) for family in catalogue.all_families().values()})


def _opset_of(family: Family) -> int:
    return next(family.valid([family.origin])).graph.opset


def _is_usable(case: FamilyCase, opset: int) -> bool:
    graph = case.graph
    is_small = all(math.prod(x.shape) for x in graph.inputs) and case.elements <= _MOST_ELEMENTS
    is_alike = all(_version(step.op, opset) == _version(step.op, graph.opset) for step in graph.steps)
    return is_small and is_alike and len(graph.steps) <= _MOST_NODES and not case.must_reject


@functools.cache
def _version(op: str, opset: int) -> int | None:
    return onnx.defs.get_schema(op, opset).since_version if onnx.defs.has(op, opset) else None


def _constant(values: np.ndarray[Any, Any]) -> Tensor:
    """Exactly, since it may be a list of axes or of scales."""
    if values.size > MOST_LISTED_INTEGERS or not has_label(values) or not np.isfinite(values).all():
        raise Inapplicable
    return Tensor.exactly(values)


def _plain(value: Any) -> Any:
    """An attribute that an id can spell."""
    if isinstance(value, np.ndarray):
        return _constant(value)
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    if isinstance(value, int | np.integer):
        return int(value)
    if isinstance(value, float | np.floating) and math.isfinite(value):
        return float(value)
    if isinstance(value, str):
        return value
    raise Inapplicable


def _fed(d: Draft, x: Input, drawn: np.ndarray[Any, Any] | None) -> Value:
    """An input that takes any float is wired to the graph so far, or to a node that a rewrite may move."""
    values = x.draw("normal", 0) if drawn is None else drawn
    if x.domain is None and label_of(values) == d.float_type:
        return _result_of_shape(d, x.shape)
    # Indices may have to be distinct, which a range does not promise.
    d.assume(values.dtype.kind == "f" or values.itemsize == 1 or values.size <= MOST_LISTED_INTEGERS)
    d.assume(np.isfinite(values.astype(np.float64)).all())
    return d.add(Tensor.like(values, is_constant=values.dtype.kind == "V" or d.chance(0.4)))


def _result_of_shape(d: Draft, shape: tuple[int, ...]) -> Value:
    fitting = [name for name in d.floats() if d.values[name].size == math.prod(shape)]
    if fitting and d.chance(0.7):
        name = d.pick(*fitting)
        return name if d.shape(name) == shape else d.reshape(name, shape)
    if len(shape) > 1 and d.chance(0.3):
        perm = d.permutation(len(shape))
        return d.node("Transpose", d.input([shape[perm.index(n)] for n in range(len(shape))]), perm=perm)
    return d.operand(shape)
