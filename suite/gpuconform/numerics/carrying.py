"""Carries each node's allowance to a graph's outputs, by running the graph again with noise of that size."""

import contextlib
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from gpuconform.core.distance import distance
from gpuconform.numerics import jumps
from gpuconform.numerics.allowances import EXACT, OPEN, Evaluation, is_float, level_nearby, shifted
from gpuconform.numerics.blocks import blockwise
from gpuconform.numerics.graph import Arrays, Values
from gpuconform_cases.case import Array

_DRAWS = 6
_GAIN = 2.0
# By chance an element hardly moves in any draw, so its neighbours set a floor, of up to this times its own.
_MOST_FROM_NEIGHBOURS = 4


@dataclass
class _NoisyRun:
    """One run of the graph. Each draw of noise is used with both signs."""

    rng: np.random.Generator
    sign: float
    noise: Values
    moves_integers_alike: bool
    """A sum shows the most if they all move one way, and a difference only if they do not."""
    values: Values = field(default_factory=dict)
    """The tensors that differ from the oracle's, for as long as a later node reads them."""

    def disturbed(self, name: str, result: Array) -> Array:
        if name not in self.noise or result.dtype.kind == "V":
            return result
        return blockwise(self._moved, result, self.noise[name], dtype=result.dtype)

    def _moved(self, y: Array, allowance: Array) -> Array:
        allowance = np.where(np.isinf(allowance), 0, allowance)
        if y.dtype.kind == "b":
            return np.where(allowance > 0, self.sign > 0, y)
        if not is_float(y):
            ways = 1 if self.moves_integers_alike else self.rng.choice((-1, 1), y.shape)
            return shifted(y, self.sign * ways * np.minimum(allowance, 1.0))
        draw = self.rng.uniform(-0.5, 0.5, y.shape)
        step = self.sign * allowance * (np.sign(draw) + draw)
        # A result within its allowance of the largest number may end on either side of it.
        largest = np.finfo(y.dtype).max
        return np.where(step == 0, y, y.clip(-largest, largest) + step)


class Carrier:
    def __init__(
        self, runs: Sequence[Evaluation], outputs: Collection[str], values: Values, own: Values
    ) -> None:
        """`own` has the allowance of each tensor that is not exact even for exact inputs."""
        self._values, self._own = values, own
        self._last_readers = {name: run for run in runs for name in run.node.inputs}
        self._moved: Values = {}
        self._jumps: Values = {}
        self._open = {name: np.isinf(own[name]) for name in own if np.isinf(own[name]).any()}
        self.open_shapes: set[str] = set()
        """The tensors whose very shape depends on a rounding, or on what is open."""
        noise = {name: allowance for name, allowance in own.items() if name in self._last_readers}
        # Disturbances of one or two ULP can cancel in every draw, so the last also acts alone.
        self._alone = dict([*noise.items()][-1:])
        self._noisy = [
            _NoisyRun(np.random.default_rng(seed), sign, acting, seed in (0, _DRAWS))
            for seed, acting in enumerate([*[noise] * _DRAWS, self._alone] if noise else [])
            for sign in (1.0, -1.0)
        ]
        affected = list(_affected(runs, noise))
        jumping = [run for run in affected if not jumps.is_smooth(run)]
        self._watched = {*outputs, *(name for run in jumping for name in run.node.inputs)}
        for stretch in _stretches(affected):
            self._carry(stretch)

    def radius(self, name: str) -> Array:
        """The most by which each element of an output, or of the input of a jump, may be off."""
        if name in self.open_shapes:
            return np.asarray(OPEN, np.float32)
        radius = self._own.get(name, EXACT)
        if (moved := self._moved.get(name)) is not None:
            spread = blockwise(_spread, moved, level_nearby(moved), self._jumps.get(name, EXACT))
            radius = np.add(spread, radius, out=spread)
        return np.where(self._open[name], np.float32(OPEN), radius) if name in self._open else radius

    def _carry(self, stretch: Sequence[Evaluation]) -> None:
        """One run after another, so that only one holds the tensors inside the stretch."""
        if not jumps.is_smooth(head := stretch[0]) and self.open_shapes.isdisjoint(head.node.inputs):
            self._find_jumps(head)
        for run in stretch:
            self._spread_open(run)
        for noisy in self._noisy:
            for run in stretch:
                self._advance(noisy, run)

    def _find_jumps(self, run: Evaluation) -> None:
        jump = jumps.JUMPS[run.node.name](run, list(map(self.radius, run.node.inputs)))
        jump = np.broadcast_to(jump, run.result.shape)
        for name in filter(None, run.node.proto.output):
            self._mark_open(name, np.isinf(jump))
            if np.any((jump > 0) & np.isfinite(jump)):
                self._jumps[name] = jump
                # The draws cross any larger distance by themselves, and need help only with the last step.
                self._alone[name] = np.minimum(jump, 1)

    def _spread_open(self, run: Evaluation) -> None:
        masks = [self._open.get(name) for name in run.node.inputs]
        if any(mask is not None for mask in masks) and self.open_shapes.isdisjoint(run.node.inputs):
            if (opened := jumps.opened_by(run, masks)) is None:
                self.open_shapes.update(filter(None, run.node.proto.output))
            for name, mask in zip(run.node.proto.output, opened or [], strict=False):
                self._mark_open(name, mask)

    def _mark_open(self, name: str, mask: Array) -> None:
        if name and mask.any():
            self._open[name] = mask | self._open.get(name, False)

    def _advance(self, noisy: _NoisyRun, run: Evaluation) -> None:
        results = self._results(noisy, run)
        if results is None:
            self.open_shapes.update(filter(None, run.node.proto.output))
        for name, y in (results or {}).items():
            if name in self._watched and y is not self._values[name]:
                gap = blockwise(distance, y, self._values[name])
                self._moved[name] = np.maximum(gap, self._moved.get(name, EXACT), out=gap)
            if name in self._last_readers and (y := noisy.disturbed(name, y)) is not self._values[name]:
                noisy.values[name] = y
        for name in run.node.inputs:
            if self._last_readers[name] is run:
                noisy.values.pop(name, None)

    def _results(self, noisy: _NoisyRun, run: Evaluation) -> Values | None:
        """None if the noise changes a shape, or makes an input invalid."""
        if not self.open_shapes.isdisjoint(run.node.inputs):
            return None
        outputs = run.outputs
        if not noisy.values.keys().isdisjoint(run.node.inputs):
            outputs = []
            with contextlib.suppress(Exception):
                outputs = run.node(list(map(noisy.values.get, run.node.inputs, run.inputs)))
        if _shapes(outputs) != _shapes(run.outputs):
            return None
        return {name: y for name, y in zip(run.node.proto.output, outputs, strict=True) if y is not None}


def _shapes(arrays: Arrays) -> list[tuple[int, ...]]:
    return [y.shape for y in arrays if y is not None]


def _spread(moved: Array, nearby: Array, jump: Array) -> Array:
    return np.asarray(np.maximum(_GAIN * np.clip(nearby, moved, _MOST_FROM_NEIGHBOURS * moved), jump))


def _affected(runs: Sequence[Evaluation], noise: Values) -> Iterator[Evaluation]:
    """The nodes that make noise, or read it."""
    inexact = set(noise)
    for run in runs:
        if not inexact.isdisjoint([*run.node.inputs, *run.node.proto.output]):
            inexact.update(filter(None, run.node.proto.output))
            yield run


def _stretches(runs: Sequence[Evaluation]) -> list[list[Evaluation]]:
    """A node that may jump starts a stretch, since it needs the radii that all runs before it give."""
    stretches: list[list[Evaluation]] = []
    for run in runs:
        if not stretches or not jumps.is_smooth(run):
            stretches.append([])
        stretches[-1].append(run)
    return stretches
