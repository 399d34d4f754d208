"""Error bounds for a whole graph: each node's own allowance, which is then carried to the outputs."""

import importlib
import pkgutil
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from gpuconform.core.configuration import Precision
from gpuconform.core.verdict import Truth
from gpuconform.numerics import rules
from gpuconform.numerics.allowances import (
    EXACT,
    OPEN,
    Evaluation,
    Reach,
    farthest,
    is_float,
    level_nearby,
    narrowest_eps,
    rule_for,
)
from gpuconform.numerics.blocks import BLOCK, anywhere, blockwise, broadcasts
from gpuconform.numerics.carrying import Carrier
from gpuconform.numerics.graph import Arrays, Graph, Values, inputs_of
from gpuconform.numerics.jumps import opened_by
from gpuconform_cases.case import Array, Feeds

_ROUND_TO_INTEGERS = {"Ceil", "Floor", "Cast"}

for _module in pkgutil.iter_modules(rules.__path__, f"{rules.__name__}."):
    importlib.import_module(_module.name)


def own_allowances(graph: Graph, values: Values, promised: Precision) -> Values:
    """How far each tensor may be off if its node's inputs are exact. Exact ones are left out."""
    return {
        name: allowance
        for run in _evaluations(graph, values, promised)
        for name, allowance in zip(run.node.proto.output, allowances_of(run), strict=True)
        if name and allowance.any()
    }


def bounded(truth: Truth, graph: Graph, values: Values, own: Values, promised: Precision) -> Truth:
    """The same answer, with the bounds of its outputs."""
    runs = _evaluations(graph, values, promised)
    carrier = Carrier(runs, graph.outputs, values, own | _of_rounded_quotients(graph, values, own))
    open_shapes = frozenset(n for n, name in enumerate(graph.outputs) if name in carrier.open_shapes)
    return replace(truth, bounds=list(map(carrier.radius, graph.outputs)), open_shapes=open_shapes)


def _evaluations(graph: Graph, values: Values, promised: Precision) -> list[Evaluation]:
    read = {name for node in graph.nodes for name in node.inputs if name}
    return [
        Evaluation(
            node,
            inputs_of(node, values),
            [values[name] if name else None for name in node.proto.output],
            promised,
            is_read=not read.isdisjoint(node.proto.output),
        )
        for node in graph.nodes
    ]


def bounds_around(outputs: Sequence[Array], feeds: Feeds) -> list[Array]:
    """For outputs of which nothing else is known: half of the digits of the narrowest float must agree."""
    share = narrowest_eps([*feeds.values(), *outputs]) ** 0.5

    def around(y: Array) -> Array:
        magnitude = np.abs(y, dtype=np.float32)
        return np.where(np.isfinite(y), share * np.maximum(magnitude, level_nearby(magnitude)), OPEN)

    return [around(y) if is_float(y) else EXACT for y in outputs]


def allowances_of(run: Evaluation) -> list[Array]:
    """How far each output of one node may be off, given exact inputs."""
    if not any(y is not None and y.size for y in run.outputs):
        return [EXACT] * len(run.outputs)
    if run.result.size > BLOCK and rule_for(run.node.name)[1] == "element":
        return [_by_blocks(run)]
    return _at_once(run)


def _by_blocks(run: Evaluation) -> Array:
    varying = [place for place, x in enumerate(run.inputs) if x is not None and x.size > 1]
    if not all(broadcasts(run.given(place), run.result) for place in varying):
        return _at_once(run)[0]

    def of_block(y: Array, *parts: Array) -> Array:
        given = dict(zip(varying, parts, strict=True))
        inputs = [
            x if x is None else given[n] if n in given else x.reshape(()) for n, x in enumerate(run.inputs)
        ]
        return _at_once(replace(run, inputs=inputs, outputs=[y]))[0]

    allowance = blockwise(of_block, run.result, *map(run.given, varying))
    return allowance if allowance.any() else EXACT


def _at_once(run: Evaluation) -> list[Array]:
    rule, reach = rule_for(run.node.name)
    given = rule(run)
    each = given if isinstance(given, Sequence) else [given] * len(run.outputs)
    return [
        EXACT if y is None else _with_open(np.asarray(allowance, np.float32), place, run, reach)
        for place, (y, allowance) in enumerate(zip(run.outputs, each, strict=False))
    ]


def _with_open(allowance: Array, place: int, run: Evaluation, reach: Reach) -> Array:
    """A scalar, if the rule gave one and nothing is open."""
    output, is_open = np.asarray(run.outputs[place]), np.isnan(allowance)
    if reach != "nowhere":
        if is_float(output) and not np.isfinite(output).all():
            # Only a rule that gives infinity a bound knows that it is the right answer.
            is_open = is_open | np.isnan(output) | (np.isinf(output) & (allowance == 0))
        masks: Arrays = [None] * len(run.inputs)
        for n, x in enumerate(run.inputs):
            if x is None or not is_float(x) or not anywhere(_is_irregular, x):
                continue
            if reach != "everywhere" and broadcasts(x, output):
                is_open = is_open | (~np.isfinite(x) if x.dtype == np.float16 else _is_irregular(x))
                allowance = allowance + _if_flushed(run, n)
            elif not np.isfinite(x).all():
                masks[n] = ~np.isfinite(x)
        if any(mask is not None for mask in masks):
            opened = opened_by(run, masks)
            is_open = is_open | (opened[place] if opened else True)
    allowance = np.where(is_open, OPEN, allowance) if is_open.any() else allowance
    return np.broadcast_to(allowance, output.shape) if allowance.ndim else allowance


def _is_irregular(x: Array) -> Array:
    return np.asarray(~np.isfinite(x) | ((x != 0) & (np.abs(x) < np.finfo(x.dtype).tiny)))


def _if_flushed(run: Evaluation, place: int) -> Array:
    """How far the result moves if an input's subnormals count as zero, alone or with those of the others.

    They are so common in f16 that leaving them open would open most of a graph.
    """
    flushed = [x if x is None or not is_float(x) else _flushed(x) for x in run.inputs]
    return farthest(run, [flushed, [*run.inputs[:place], flushed[place], *run.inputs[place + 1 :]]])[0]


def _flushed(x: Array) -> Array:
    return np.where(np.abs(x) < np.finfo(x.dtype).tiny, x.dtype.type(0), x)


def _of_rounded_quotients(graph: Graph, values: Values, own: Values) -> Values:
    rounded = {name for node in graph.nodes if node.name in _ROUND_TO_INTEGERS for name in node.inputs}
    return {
        name: blockwise(_unless_whole, own[name], *(values[n] for n in (*node.inputs, name)))
        for node in graph.nodes
        if node.name == "Div" and (name := node.proto.output[0]) in rounded and name in own
    }


def _unless_whole(allowance: Array, a: Array, b: Array, quotient: Array) -> Array:
    """WGSL allows 6 / 3 to be 2.0000002, but a model that then gets 3 from Ceil is simply wrong."""
    return np.where((quotient % 1 == 0) & (quotient.astype(np.float64) * b == a), 0.0, allowance)
