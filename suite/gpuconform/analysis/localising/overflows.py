"""Finds where a run leaves the finite numbers."""

from collections.abc import Iterator

import numpy as np

from gpuconform.analysis.localising.records import BadNode, Why
from gpuconform.core.status import Status
from gpuconform.core.verdict import Verdict
from gpuconform.oracle.flat_run import FlatRun
from gpuconform_cases.case import Array


def overflows(flat: FlatRun) -> Iterator[int]:
    """The nodes that make infinity or NaN of finite inputs."""
    for name, place in flat.writers.items():
        is_spoilt = (spoilt := _not_finite(flat, name)).size and not _is_a_mask(flat, name, spoilt)
        if is_spoilt and not any(_not_finite(flat, x).size for x in flat.reads[place] if x):
            yield place


def overflowing(flat: FlatRun, place: int) -> BadNode:
    name = next(name for name in flat.written_by(place) if _not_finite(flat, name).size)
    spoilt, result = _not_finite(flat, name), flat.like(name)
    kind = "NaN" if np.isnan(spoilt).any() else "infinite"
    message = f"{spoilt.size} of its {result.size} {result.dtype} results are {kind}"
    return BadNode(flat.node_name(place), Why.OVERFLOW, Verdict(Status.MISMATCH, message))


def _not_finite(flat: FlatRun, name: str) -> Array:
    if flat.like(name).dtype.kind != "f":
        return np.zeros(0)
    values = flat.tensors[name]
    return np.asarray(values[~np.isfinite(values)])


def _is_a_mask(flat: FlatRun, name: str, infinite: Array) -> bool:
    """Minus infinity is as good as the lowest number, in a model that takes a softmax after it."""
    later = (node.op_type for node in flat.nodes[flat.writers[name] :])
    is_sum_or_cast = flat.nodes[flat.writers[name]].op_type in ("Add", "Sub", "Cast")
    return is_sum_or_cast and bool(np.isneginf(infinite).all()) and "Softmax" in later
