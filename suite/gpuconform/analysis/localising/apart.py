"""Runs a model's nodes apart, each on the oracle's inputs, so that no rounding can grow between them."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from gpuconform.analysis.localising.records import BadNode, CheckContext, Why
from gpuconform.analysis.shrinking import shrink
from gpuconform.core.status import Status
from gpuconform.core.trial import Step, Trial
from gpuconform.core.verdict import Result
from gpuconform.models.pieces import Piece
from gpuconform.oracle.flat_run import ADDED, FlatRun, subgraphs
from gpuconform.planning import modes
from gpuconform.store import evidence

_TRIAL_BYTES = 64 << 20
_WINDOW = 32


@dataclass(frozen=True)
class Tried:
    results: list[Result]
    bad: list[BadNode]

    def __add__(self, other: "Tried") -> "Tried":
        return Tried(self.results + other.results, self.bad + other.bad)


def places_on_cpu(flat: FlatRun, cold: Result) -> set[int]:
    labels = set(cold.observation.cpu_nodes)
    return {place for place, node in enumerate(flat.nodes) if f"{node.op_type} {node.name}" in labels}


def places_on_webgpu(flat: FlatRun, cold: Result) -> list[int]:
    """Of the user's nodes that the target does not leave to the CPU."""
    on_cpu = places_on_cpu(flat, cold)
    own = (n for n, node in enumerate(flat.nodes) if not (node.name.startswith(ADDED) or subgraphs(node)))
    return [place for place in own if place not in on_cpu]


def one_by_one(context: CheckContext, nodes: Sequence[Piece], *, model_runs: bool) -> Tried:
    """One node of each kind first. If the model gives no result, or an op fails, all of its nodes then."""
    kinds = {piece.kind: piece for piece in reversed(nodes)}
    first = _both_ways(context, "kinds", [p for p in nodes if kinds[p.kind] is p], model_runs)
    failing = {node.op for bad in first.bad for node in (bad.node, bad.poisoner) if node}
    again = [piece for piece in nodes if piece.op in failing or not (model_runs or failing)]
    if all(kinds[piece.kind] is piece for piece in again):
        return first
    return first + _both_ways(context, "nodes", again, model_runs)


def _both_ways(context: CheckContext, name: str, nodes: Sequence[Piece], model_runs: bool) -> Tried:
    """Through one cache, and then backwards where they share keys, which puts each pair in both orders."""
    tried, done = Tried([], []), 0
    for number, chunk in enumerate(chunks(sorted(nodes, key=lambda piece: piece.op))):
        context.progress("running its nodes one by one", done, len(nodes))
        title = f"{nodes[0].flat.name} {name} {number}"
        forward = context.examiner.results(modes.sampled(title, chunk))
        users = Counter(key for result in forward for key in _keys(result))
        sharing = [r.case for r in reversed(forward) if any(users[key] > 1 for key in _keys(r))]
        backward = context.examiner.results(modes.sampled(f"{title} reversed", sharing)) if sharing else []
        tried += _sifted(forward, model_runs) + _sifted(backward, model_runs)
        done += len(chunk)
        context.oracle.forget()
    return tried


def chunks(pieces: Iterable[Piece]) -> Iterator[list[Piece]]:
    """Few enough bytes to hold at once."""
    chunk: list[Piece] = []
    held = 0
    for piece in pieces:
        if chunk and held + piece.nbytes > _TRIAL_BYTES:
            yield chunk
            chunk, held = [], 0
        chunk.append(piece)
        held += piece.nbytes
    if chunk:
        yield chunk


def _keys(result: Result) -> set[str]:
    return {shader.key for shader in result.observation.shaders}


def _sifted(results: Sequence[Result], model_runs: bool) -> Tried:
    """Without the failures that cannot happen in the model, and without the outputs of what passed."""
    kept, bad = [], []
    for result in results:
        if result.status is Status.PASS:
            kept.append(replace(result, observation=replace(result.observation, outputs=None)))
        elif not result.status.fails or (model_runs and result.observation.outputs is None):
            continue
        elif node := _bad_node(result, results):
            kept.append(result)
            bad.append(node)
    return Tried(kept, bad)


def _bad_node(result: Result, trial: Sequence[Result]) -> BadNode | None:
    victim = piece_of(result)
    node = victim.node
    if result.alone and result.alone.status.fails:
        return BadNode(node, Why.ALONE, result.alone.verdict, result.alone)
    if not result.clash:
        return BadNode(node, Why.POISONED, result.verdict, result)
    poisoner = piece_of(next((r for r in trial if result.clash[0].key in _keys(r)), result))
    [place] = poisoner.places
    if poisoner.flat is victim.flat and victim.places[0] in victim.flat.leading_to(place)[:-1]:
        return None
    return BadNode(node, Why.POISONED, result.verdict, result, poisoner.node)


def piece_of(result: Result) -> Piece:
    assert isinstance(result.case, Piece)
    return result.case


def ending_at(flat: FlatRun, place: int) -> Iterator[Piece]:
    """A node, and then with ever more of the nodes before it."""
    lengths = (1 << n for n in range(min(2 * place + 1, 2 * _WINDOW).bit_length()))
    return (Piece(flat, range(max(0, place + 1 - length), place + 1)) for length in lengths)


def windows(flat: FlatRun) -> Iterator[Piece]:
    """Overlapping runs of nodes, each long enough for a fusion and short enough for a tight bound."""
    count, half = len(flat.nodes), _WINDOW // 2
    starts = range(0, max(count - half, 1), half) if count else ()
    return (Piece(flat, range(start, min(start + _WINDOW, count))) for start in starts)


def least_failing(context: CheckContext, candidates: Iterable[Piece], status: Status) -> Result | None:
    """The first that has this status, cut down for as long as it does."""

    def fails(piece: Piece) -> Result | None:
        if piece.nbytes > evidence.MAX_BYTES:
            return None
        context.progress(f"running nodes {piece.places[0]} to {piece.places[-1]} together")
        [result] = context.examiner.results(Trial.of(Step.of(piece)))
        context.oracle.forget()
        return result if result.status is status else None

    first = next(filter(None, map(fails, candidates)), None)
    return first and shrink(first, lambda result: piece_of(result).simpler(), fails)
