"""Control flow. The host decides what runs; the values stay on the device."""

import itertools
from collections.abc import Sequence

from gpuconform_ref.dtypes import BOOL, I64
from gpuconform_ref.errors import require
from gpuconform_ref.kernels.elementwise import concatenate, full
from gpuconform_ref.registry import Node, Subgraph, op
from gpuconform_ref.tensor import Tensor, ints


@op
def If(condition: Tensor, *, then_branch: Subgraph, else_branch: Subgraph) -> list[Tensor]:
    return (then_branch if _holds(condition) else else_branch)([])


@op
def Loop(
    trips: Tensor | None = None, condition: Tensor | None = None, *initial: Tensor, body: Subgraph
) -> list[Tensor]:
    require(trips is None or trips.size == 1, "the trip count is not one element")
    going, state, rows = condition or Tensor.of(True, BOOL), list(initial), []
    # A loop with a trip count and no condition ignores the one that its body gives.
    is_counted = trips is not None and condition is None
    for trip in itertools.count() if trips is None else range(ints(trips)[0]):
        if not is_counted and not _holds(going):
            break
        going, *results = body([Tensor.of(trip, I64), going, *state])
        state = results[: len(initial)]
        rows.append(results[len(initial) :])
    if not rows:
        return [*state, *body.empty_stacks(1 + len(initial))]
    return [*state, *_stacks(rows)]


@op
def Scan(
    *inputs: Tensor,
    body: Subgraph,
    num_scan_inputs: int,
    scan_input_axes: Sequence[int] = (),
    scan_input_directions: Sequence[int] = (),
    scan_output_axes: Sequence[int] = (),
    scan_output_directions: Sequence[int] = (),
    directions: Sequence[int] = (),
    node: Node,
) -> list[Tensor]:
    is_batched = node.opset < 9
    carried = len(inputs) - is_batched - num_scan_inputs
    require(carried >= 0 and num_scan_inputs > 0, f"it cannot scan {num_scan_inputs} of its inputs")
    if is_batched:
        return _scan_batches(body, inputs[0], inputs[1 : 1 + carried], inputs[1 + carried :], directions)
    scanned = [x.move_axis(axis, 0) for x, axis in _each_with(inputs[carried:], scan_input_axes)]
    state, stacks = _scan(body, inputs[:carried], _directed(scanned, scan_input_directions))
    stacks = _directed(stacks, scan_output_directions)
    return [*state, *(x.move_axis(0, axis) for x, axis in _each_with(stacks, scan_output_axes))]


def _scan(
    body: Subgraph, initial: Sequence[Tensor], scanned: Sequence[Tensor]
) -> tuple[list[Tensor], list[Tensor]]:
    require(len({x.shape[0] for x in scanned}) == 1, "the scanned inputs differ in length")
    state, rows = list(initial), []
    for step in range(scanned[0].shape[0]):
        results = body([*state, *(x[step] for x in scanned)])
        state = results[: len(initial)]
        rows.append(results[len(initial) :])
    return state, _stacks(rows) if rows else body.empty_stacks(len(initial))


def _scan_batches(
    body: Subgraph,
    lengths: Tensor | None,
    initial: Sequence[Tensor],
    scanned: Sequence[Tensor],
    directions: Sequence[int],
) -> list[Tensor]:
    """Opset 8, where every input has a batch axis and each batch may have its own length."""
    require(all(x.rank >= 2 for x in scanned), "a scanned input lacks a batch or a sequence axis")
    batches, longest = scanned[0].shape[:2]
    counts, rows = ints(lengths) or [longest] * batches, []
    require(len(counts) == batches and all(0 <= n <= longest for n in counts), "a sequence length is wrong")
    for batch, count in enumerate(counts):
        sequences = _directed([x[batch, :count] for x in scanned], directions)
        state, stacks = _scan(body, [x[batch] for x in initial], sequences)
        padded = [concatenate([x, full((longest - count, *x.shape[1:]), 0, x.dtype)], 0) for x in stacks]
        rows.append([*state, *padded])
    return _stacks(rows)


def _directed(tensors: Sequence[Tensor], directions: Sequence[int]) -> list[Tensor]:
    return [x[::-1] if backwards else x for x, backwards in _each_with(tensors, directions)]


def _each_with(tensors: Sequence[Tensor], values: Sequence[int]) -> list[tuple[Tensor, int]]:
    require(len(values) in (0, len(tensors)), f"{len(values)} axes or directions for {len(tensors)} tensors")
    return list(zip(tensors, values or [0] * len(tensors), strict=True))


def _stacks(rows: Sequence[Sequence[Tensor]]) -> list[Tensor]:
    return [concatenate([x[None] for x in column], 0) for column in zip(*rows, strict=True)]


def _holds(condition: Tensor) -> bool:
    require(condition.size == 1, f"the condition has {condition.size} elements, not one")
    return bool(condition.host().item())
