"""Error bounds for a whole graph: each node's own allowance, carried to the outputs through the oracle."""

import functools
import importlib
import pkgutil
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from gpuconform.core.configuration import Precision
from gpuconform.core.distance import distance
from gpuconform.numerics import rules
from gpuconform.numerics.allowances import (
    OPEN,
    Evaluation,
    Reach,
    is_float,
    narrowest_eps,
    rule_for,
    shifted,
    typical,
)
from gpuconform.numerics.blocks import BLOCK, anywhere, blockwise
from gpuconform.numerics.graph import Graph, Values, inputs_of
from gpuconform_cases.case import Array, Feeds

# Each draw is used with both signs, so that a value near a tie is pushed over it.
_DRAWS = 3
_GAIN = 2.0
_ROUND_TO_INTEGERS = {"Ceil", "Floor", "Cast"}
_EXACT = np.zeros((), np.float32)

for _module in pkgutil.iter_modules(rules.__path__, f"{rules.__name__}."):
    importlib.import_module(_module.name)


def bounds_of(graph: Graph, feeds: Feeds, promised: Precision) -> list[Array]:
    values = graph.values(feeds)
    return carried_to_outputs(graph, feeds, values, own_allowances(graph, values, promised))


def own_allowances(graph: Graph, values: Values, promised: Precision) -> Values:
    """Of each tensor that is not exact."""
    read = {name for node in graph.nodes for name in node.inputs if name}
    own: Values = {}
    for node in graph.nodes:
        names = node.proto.output
        outputs = [values[name] if name else None for name in names]
        run = Evaluation(node, inputs_of(node, values), outputs, promised, is_read=not read.isdisjoint(names))
        own |= {name: a for name, a in zip(names, allowances_of(run), strict=True) if name and a.any()}
    return own


def carried_to_outputs(graph: Graph, feeds: Feeds, values: Values, own: Values) -> list[Array]:
    carried = _carried(graph, feeds, values, _noise(graph, values, own))
    for name, bound in carried.items():
        bound += own.get(name, _EXACT)
    return [carried.get(name, own.get(name, _EXACT)) for name in graph.outputs]


def bounds_around(outputs: Sequence[Array], feeds: Feeds) -> list[Array]:
    """For outputs of which nothing else is known: half of the digits of the narrowest float must agree."""
    share = narrowest_eps([*feeds.values(), *outputs]) ** 0.5

    def around(y: Array) -> Array:
        magnitude = np.abs(y, dtype=np.float32)
        return np.where(np.isfinite(y), share * np.maximum(magnitude, typical(magnitude)), OPEN)

    return [around(y) if is_float(y) else _EXACT for y in outputs]


def allowances_of(run: Evaluation) -> list[Array]:
    """How far each output of one node may be off, given exact inputs."""
    if not any(y is not None and y.size for y in run.outputs):
        return [_EXACT] * len(run.outputs)
    if run.result.size > BLOCK and rule_for(run.node.name)[1] == "element":
        return [_by_blocks(run)]
    return _at_once(run)


def _by_blocks(run: Evaluation) -> Array:
    varying = [place for place, x in enumerate(run.inputs) if x is not None and x.size > 1]
    if not all(_broadcasts(run.given(place), run.result) for place in varying):
        return _at_once(run)[0]

    def of_block(y: Array, *parts: Array) -> Array:
        given = dict(zip(varying, parts, strict=True))
        inputs = [
            x if x is None else given[n] if n in given else x.reshape(()) for n, x in enumerate(run.inputs)
        ]
        return _at_once(replace(run, inputs=inputs, outputs=[y]))[0]

    allowance = blockwise(of_block, run.result, *map(run.given, varying))
    return allowance if allowance.any() else _EXACT


def _at_once(run: Evaluation) -> list[Array]:
    rule, reach = rule_for(run.node.name)
    given = rule(run)
    each = given if isinstance(given, Sequence) else [given] * len(run.outputs)
    return [
        _EXACT if y is None else _with_open(np.asarray(allowance, np.float32), y, run, reach)
        for y, allowance in zip(run.outputs, each, strict=False)
    ]


def _with_open(allowance: Array, output: Array, run: Evaluation, reach: Reach) -> Array:
    """A scalar, if the rule gave one and nothing is open."""
    is_open = np.isnan(allowance)
    if reach != "nowhere":
        if is_float(output) and not np.isfinite(output).all():
            # Only a rule that gives infinity a bound knows that it is the right answer.
            is_open = is_open | np.isnan(output) | (np.isinf(output) & (allowance == 0))
        for x in run.inputs:
            if x is None or not is_float(x):
                continue
            if reach != "everywhere" and _broadcasts(x, output):
                is_open = is_open | _is_irregular(x) if anywhere(_is_irregular, x) else is_open
            elif not np.isfinite(x).all():
                return np.asarray(OPEN, np.float32)
    allowance = np.where(is_open, OPEN, allowance) if is_open.any() else allowance
    return np.broadcast_to(allowance, output.shape) if allowance.ndim else allowance


def _is_irregular(x: Array) -> Array:
    return np.asarray(~np.isfinite(x) | ((x != 0) & (np.abs(x) < np.finfo(x.dtype).tiny)))


def _broadcasts(x: Array, output: Array) -> bool:
    pairs = zip(reversed(x.shape), reversed(output.shape), strict=False)
    return x.ndim <= output.ndim and all(extent in (1, full) for extent, full in pairs)


def _noise(graph: Graph, values: Values, own: Values) -> Values:
    """The allowances that later nodes inherit."""
    readers: dict[str, set[str]] = {}
    for node in graph.nodes:
        for name in node.inputs:
            readers.setdefault(name, set()).add(node.name)
    noise = {name: allowance for name, allowance in own.items() if name in readers}
    for node in graph.nodes:
        name = node.proto.output[0]
        if node.name == "Div" and name in noise and readers[name] & _ROUND_TO_INTEGERS:
            noise[name] = blockwise(_unless_whole, noise[name], *(values[n] for n in (*node.inputs, name)))
    return noise


def _unless_whole(allowance: Array, a: Array, b: Array, quotient: Array) -> Array:
    """WGSL allows 6 / 3 to be 2.0000002, but a model that then gets 3 from Ceil is simply wrong."""
    return np.where((quotient % 1 == 0) & (quotient.astype(np.float64) * b == a), 0.0, allowance)


def _carried(graph: Graph, feeds: Feeds, values: Values, noise: Values) -> Values:
    if not noise:
        return {}
    moved = {name: np.zeros(values[name].shape, np.float32) for name in graph.outputs}
    # Disturbances of one or two ULP can cancel in every draw, so the last also acts alone.
    last = dict([*noise.items()][-1:])
    for seed, acting in enumerate([*[noise] * _DRAWS, last]):
        for sign in (1.0, -1.0):
            # What is open may be anything: either infinity or, once, NaN.
            wild = np.nan if (seed, sign) == (1, 1.0) else np.inf
            disturb = functools.partial(_disturbed, acting, np.random.default_rng(seed), sign, wild)
            _widen(moved, dict(zip(graph.outputs, graph.run(feeds, disturb), strict=True)), values)
    for name, gap in moved.items():
        if is_float(values[name]):
            np.maximum(gap, typical(gap), out=gap, where=gap > 0)
            gap *= _GAIN
    return moved


def _widen(moved: Values, disturbed: Values, values: Values) -> None:
    for name, y in disturbed.items():
        gap = blockwise(distance, y, values[name]) if y.shape == values[name].shape else OPEN
        np.maximum(moved[name], gap, out=moved[name])


def _disturbed(
    noise: Values, rng: np.random.Generator, sign: float, wild: float, name: str, result: Array
) -> Array:
    if name not in noise or noise[name].shape not in ((), result.shape) or result.dtype.kind == "V":
        return result

    def moved(y: Array, allowance: Array) -> Array:
        direction = sign * rng.choice([-1.0, 1.0], y.shape)
        if y.dtype.kind == "b":
            return np.where(allowance > 0, direction > 0, y)
        if not is_float(y):
            return shifted(y, direction * np.minimum(allowance, 1.0))
        step = direction * allowance * rng.uniform(1.0, 2.0, y.shape)
        # A result within its allowance of the largest number may end on either side of it.
        largest = np.finfo(y.dtype).max
        return np.where(
            np.isinf(allowance), direction * wild, np.where(step == 0, y, y.clip(-largest, largest) + step)
        )

    return blockwise(moved, result, noise[name], dtype=result.dtype)
