"""Ragged batches: the tokens of several requests along one axis, with a tensor of their boundaries."""

import itertools
from collections.abc import Sequence

from gpuconform_cases.case import Array
from gpuconform_cases.graph import Graph, Value
from gpuconform_cases.values import Shape, fixed

LENGTHS: list[Shape] = [(3, 1, 2), (1,), (4,), (1, 1, 1), (2, 2), (17, 5), (70, 1)]
"""The number of tokens in each request."""


def counts(g: Graph, values: Sequence[int]) -> Value:
    return g.input("i32", [len(values)], fixed(values))


def boundaries(g: Graph, lengths: Sequence[int]) -> Value:
    return counts(g, [0, *itertools.accumulate(lengths)])


def spans(bounds: Array) -> list[slice]:
    return [slice(int(start), int(end)) for start, end in itertools.pairwise(bounds)]
