"""Finds where a run leaves the finite numbers."""

from collections.abc import Container

import numpy as np

from gpuconform.analysis.localising.records import BadNode, Why
from gpuconform.core.status import Status
from gpuconform.core.verdict import Verdict
from gpuconform.oracle.trace import Trace
from gpuconform_cases.case import Array


def first_overflow(trace: Trace, among: Container[int]) -> int | None:
    """The first node to make infinity or NaN of finite inputs."""
    for name, place in trace.writers.items():
        if place not in among:
            continue
        is_spoilt = (spoilt := _not_finite(trace, name)).size and not _is_a_mask(trace, name, spoilt)
        if is_spoilt and not any(_not_finite(trace, x).size for x in trace.reads[place] if x):
            return place
    return None


def overflowing(trace: Trace, place: int) -> BadNode:
    name = next(name for name in trace.written_by(place) if _not_finite(trace, name).size)
    spoilt, result = _not_finite(trace, name), trace.like(name)
    kind = "NaN" if np.isnan(spoilt).any() else "infinite"
    message = f"{spoilt.size} of its {result.size} {result.dtype} results are {kind}"
    return BadNode(trace.node_name(place), Why.OVERFLOW, Verdict(Status.MISMATCH, message))


def _not_finite(trace: Trace, name: str) -> Array:
    if trace.like(name).dtype.kind != "f":
        return np.zeros(0)
    values = trace.tensors[name]
    return np.asarray(values[~np.isfinite(values)])


def _is_a_mask(trace: Trace, name: str, infinite: Array) -> bool:
    """Minus infinity is as good as the lowest number, in a model that takes a softmax after it."""
    later = (node.op_type for node in trace.nodes[trace.writers[name] :])
    is_sum_or_cast = trace.nodes[trace.writers[name]].op_type in ("Add", "Sub", "Cast")
    return is_sum_or_cast and bool(np.isneginf(infinite).all()) and "Softmax" in later
