"""Tells whether one run of a model is much work. It counts, so that no verdict depends on a clock."""

import math

from gpuconform.oracle.flat_run import FlatRun

_AFFORDABLE_BYTES = 1 << 30
# Inputs and outputs are held several times over, for each set.
_AFFORDABLE_HELD_BYTES = 64 << 20
# A few seconds on a software driver.
_AFFORDABLE_PRODUCTS = 1 << 33


def is_heavy(flat: FlatRun) -> bool:
    computed = sum(flat.like(name).nbytes for name in flat.writers)
    products = sum(_products(flat, place) for place in range(len(flat.nodes)))
    held = sum(flat.like(name).nbytes for name in (*(x.name for x in flat.inputs), *flat.outputs))
    return computed > _AFFORDABLE_BYTES or held > _AFFORDABLE_HELD_BYTES or products > _AFFORDABLE_PRODUCTS


def _products(flat: FlatRun, place: int) -> int:
    """Of the ops whose work is far more than the size of their results."""
    op = flat.nodes[place].op_type
    inputs = [flat.like(name) for name in flat.reads[place] if name]
    if len(inputs) < 2 or not (written := flat.written_by(place)):
        return 0
    x, weights, y = (
        inputs[0],
        inputs[3 if op in ("QLinearConv", "QLinearMatMul") else 1],
        flat.like(written[0]),
    )
    if op in ("Conv", "ConvInteger", "QLinearConv", "FusedConv", "ConvTranspose"):
        return (x if op == "ConvTranspose" else y).size * math.prod(weights.shape[1:])
    return y.size * math.prod(x.shape[-1:]) if "MatMul" in op or op == "Gemm" else 0
