"""Error bounds for a whole graph: each node's own allowance, carried to the outputs through the oracle."""

import functools
import importlib
import pkgutil
from collections.abc import Sequence

import numpy as np

from gpuconform.core.configuration import Precision
from gpuconform.core.distance import distance
from gpuconform.numerics import rules
from gpuconform.numerics.allowances import OPEN, Evaluation, Reach, is_float, rule_for, shifted, typical
from gpuconform.numerics.graph import Graph, Values, inputs_of
from gpuconform_cases.case import Array, Feeds

# Each draw is used with both signs, so that a value near a tie is pushed over it.
_DRAWS = 3
_GAIN = 2.0
_ROUND_TO_INTEGERS = {"Ceil", "Floor", "Cast"}

for _module in pkgutil.iter_modules(rules.__path__, f"{rules.__name__}."):
    importlib.import_module(_module.name)


def bounds_of(graph: Graph, feeds: Feeds, promised: Precision) -> list[Array]:
    values = graph.values(feeds)
    own: Values = {}
    for node in graph.nodes:
        outputs = [values[name] if name else None for name in node.proto.output]
        allowances = allowances_of(Evaluation(node, inputs_of(node, values), outputs, promised))
        own |= {name: a for name, a in zip(node.proto.output, allowances, strict=True) if name and a.any()}
    carried = _carried(graph, feeds, values, _noise(graph, values, own))
    return [own.get(name, np.zeros(())) + carried.get(name, 0.0) for name in graph.outputs]


def allowances_of(run: Evaluation) -> list[Array]:
    """How far each output of one node may be off, given exact inputs."""
    rule, reach = rule_for(run.node.name)
    if not any(y is not None and y.size for y in run.outputs):
        return [np.zeros(()) for _ in run.outputs]
    given = rule(run)
    each = given if isinstance(given, Sequence) else [given] * len(run.outputs)
    return [
        np.zeros(()) if y is None else _with_open(np.asarray(allowance, np.float64), y, run, reach)
        for y, allowance in zip(run.outputs, each, strict=False)
    ]


def _with_open(allowance: Array, output: Array, run: Evaluation, reach: Reach) -> Array:
    allowance = np.broadcast_to(np.where(np.isnan(allowance), OPEN, allowance), output.shape)
    if reach == "nowhere":
        return allowance
    is_open = ~np.isfinite(output) if is_float(output) else np.zeros(output.shape, bool)
    for x in run.inputs:
        if x is None or not is_float(x):
            continue
        if reach == "element" and _broadcasts(x, output):
            is_open = is_open | ~np.isfinite(x) | ((x != 0) & (np.abs(x) < np.finfo(x.dtype).tiny))
        elif not np.isfinite(x).all():
            return np.full(output.shape, OPEN)
    return np.where(is_open, OPEN, allowance)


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
            # WGSL allows 6 / 3 to be 2.0000002, but a model that then gets 3 from Ceil is simply wrong.
            a, b, quotient = (values[n].astype(np.float64) for n in (*node.inputs, name))
            noise[name] = np.where((quotient % 1 == 0) & (quotient * b == a), 0.0, noise[name])
    return noise


def _carried(graph: Graph, feeds: Feeds, values: Values, noise: Values) -> Values:
    if not noise:
        return {}
    moved = {name: np.zeros(values[name].shape) for name in graph.outputs}
    # Disturbances of one or two ULP can cancel in every draw, so the last also acts alone.
    last = dict([*noise.items()][-1:])
    for seed, acting in enumerate([*[noise] * _DRAWS, last]):
        for sign in (1.0, -1.0):
            disturb = functools.partial(_disturbed, acting, np.random.default_rng(seed), sign)
            disturbed = graph.values(feeds, disturb)
            for name, before in moved.items():
                same_shape = disturbed[name].shape == before.shape
                gap = distance(disturbed[name], values[name]) if same_shape else OPEN
                moved[name] = np.maximum(before, gap)
    return {
        name: _GAIN * np.where(gap > 0, np.maximum(gap, typical(gap)), 0.0) if is_float(values[name]) else gap
        for name, gap in moved.items()
    }


def _disturbed(noise: Values, rng: np.random.Generator, sign: float, name: str, result: Array) -> Array:
    allowance = noise.get(name)
    if allowance is None or allowance.shape != result.shape or result.dtype.kind == "V":
        return result
    direction = sign * rng.choice([-1.0, 1.0], result.shape)
    if result.dtype.kind == "b":
        return np.where(allowance > 0, direction > 0, result)
    if not is_float(result):
        return shifted(result, direction * np.minimum(allowance, 1.0))
    step = np.where(np.isinf(allowance), 0.0, allowance) * rng.uniform(1.0, 2.0, result.shape)
    return np.where(
        np.isinf(allowance), (direction * np.inf).astype(result.dtype), shifted(result, direction * step)
    )
