"""Draws one graph."""

import contextlib
import functools
import importlib
import pkgutil
import random
from collections.abc import Callable, Container
from typing import NamedTuple

from gpuconform_cases import catalogue
from gpuconform_cases.case import stable_seed
from gpuconform_cases.generator import control, motifs, pieces
from gpuconform_cases.generator.draft import Draft, Evaluate
from gpuconform_cases.generator.motif import MOTIFS, Motif
from gpuconform_cases.generator.steering import Steering
from gpuconform_cases.graph import Inapplicable, Value
from gpuconform_cases.graphs.case import GraphCase

FEWEST_NODES, MOST_NODES = 2, 30
# Each rewrite lists the opsets that it applies to, and few list the newest.
_USUAL_OPSETS = (12, 13, 13, 17, 17, 18, 18, 19, 21, 21, 21, 21, 21)
_MISS_RATES = (0.2, 0.2, 0.05)


class Drawn(NamedTuple):
    case: GraphCase
    parts: list[str]
    """The motifs and the families that it is made of."""


def drawn(
    seed: int, number: int, evaluate: Evaluate, avoided: Container[str] = (), steering: Steering | None = None
) -> Drawn:
    """The same for the same arguments. No catalogue case whose id is `avoided` becomes a part of it."""
    rng, steering = random.Random(stable_seed("graph", seed, number)), steering or Steering()
    while True:
        opsets = (
            _USUAL_OPSETS if rng.random() < 0.9 else [n for n in pieces.opsets() if n >= _USUAL_OPSETS[0]]
        )
        float_type = "f32" if rng.random() < 0.85 else "f16"
        d = Draft(rng, evaluate, rng.choice(opsets), float_type, rng.choice(_MISS_RATES))
        parts = []
        for part in _plan(d, steering):
            steering.used(part)
            if _attempt(d, functools.partial(_add_part, part=part, avoided=avoided)):
                parts.append(part)
        if d.chance(0.6):
            _attempt(d, _add_ending)
        for _ in range(d.pick(0, 0, 0, 1, 2)):
            _attempt(d, _add_reader)
        exposed = d.pick(0, 0, 0.15, 0.4)
        sketch = d.sketch(also=[name for name in d.sketch().computed if d.chance(exposed)])
        if len(sketch.op_types) >= FEWEST_NODES and sketch.inputs:
            return Drawn(GraphCase(sketch), parts)


def _plan(d: Draft, steering: Steering) -> list[str]:
    if d.chance(0.25) and (parts := steering.for_a_new_pair(d.rng)):
        return parts
    families = dict.fromkeys(catalogue.all_families(), 1.0)
    count = d.pick(1, 1, 2, 2, 2, 3, 4, 6)
    return [steering.choose(d.rng, families if d.chance(0.3) else _motif_weights()) for _ in range(count)]


def _attempt(d: Draft, extend: Callable[[Draft], object]) -> bool:
    """Leaves the graph as it was, unless it stays valid, tame and small."""
    nodes, values = list(d.nodes), d.values
    with contextlib.suppress(Inapplicable):
        extend(d)
        d.assume(len(d.sketch().op_types) <= MOST_NODES)
        d.settle()
        return True
    d.nodes, d.values = nodes, values
    return False


@functools.cache
def _motif_weights() -> dict[str, float]:
    for module in pkgutil.iter_modules(motifs.__path__, f"{motifs.__name__}."):
        importlib.import_module(module.name)
    return {name: MOTIFS[name].weight for name in sorted(MOTIFS)}


def _add_part(d: Draft, part: str, avoided: Container[str]) -> None:
    if part not in MOTIFS:
        pieces.splice(d, catalogue.all_families()[part], avoided)
        return
    x = _start(d, MOTIFS[part])
    first = len(d.nodes)
    result = MOTIFS[part].build(d, x)
    if d.chance(0.05):
        control.in_a_branch(d, first, result)


def _start(d: Draft, motif: Motif) -> Value:
    """Mostly the latest result, so that motifs touch."""
    fitting = [name for name in d.floats() if d.values[name].ndim in motif.ranks]
    if fitting:
        return d.mostly(fitting[-1], *fitting)
    shape = d.random_shape(d.pick(*motif.ranks))
    is_symbolic = d.chance(0.25)
    x = d.input([-extent if is_symbolic and d.chance(0.6) else extent for extent in shape])
    # Many rewrites leave a node alone that reads an input of the graph.
    return d.node("Neg", x) if d.chance(0.3) else x


def _add_ending(d: Draft) -> None:
    """Many rewrites leave a node alone that gives an output of the graph."""
    d.assume(d.floats())
    d.node("Neg", d.floats()[-1])


def _add_reader(d: Draft) -> None:
    """A second reader, which a rewrite must not leave without its value."""
    d.assume(d.floats())
    x = d.pick(*d.floats())
    match d.pick("node", "node", "If", "Loop"):
        case "If":
            control.read_in_a_branch(d, x)
        case "Loop":
            control.read_in_a_loop(d, x)
        case _:
            d.node("Neg", x)
