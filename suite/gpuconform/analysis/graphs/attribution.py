"""Finds each fault in a failing graph: the rewrite that first makes it wrong, or else the kernel that is."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

from gpuconform.analysis import shrinking
from gpuconform.analysis.graphs.probes import Probes, signature_of
from gpuconform.analysis.graphs.reduction import Reduced, Reducer
from gpuconform.analysis.localising.records import BadNode
from gpuconform.core.finding import Signature
from gpuconform.core.trial import Step
from gpuconform.core.verdict import Result
from gpuconform_cases.graphs import edits
from gpuconform_cases.graphs.case import GraphCase

# One rewrite may undo what another did, so the steps from one to the next are counted.
_MOST_SET_UPS = 4


@dataclass(frozen=True)
class GraphFault:
    """One fault, in the smallest graph that shows it on the target."""

    case: GraphCase
    result: Result
    signature: Signature
    cure: str = ""
    """The rewrite without which the graph is right, if there is one."""
    is_optimizers: bool = False
    """After that rewrite the graph is wrong on the CPU too, so no kernel has a part in it."""


class Attributor:
    def __init__(
        self, probes: Probes, localise: Callable[[Result], Sequence[BadNode]], cures_of_crashes: list[str]
    ) -> None:
        self.probes, self.localise = probes, localise
        self.on_cpu = Reducer(probes.on_cpu, probes.rewrites, probes.values, cures_of_crashes)
        self._on_target = Reducer(probes.on_target, probes.rewrites, probes.values, cures_of_crashes)

    def faults(self, case: GraphCase) -> Iterator[GraphFault]:
        """What still fails once the nodes of one fault are gone is another, which it must not hide."""
        rest: GraphCase | None = case
        while rest and (found := self._reduced(rest)):
            yield self._past_set_ups(found)
            rest = self._remainder(rest, found.case)

    def after_others(self, result: Result) -> GraphFault:
        """Of a graph that is right when cold. Its history shrinks first, and then the graph itself."""
        last_of = self.probes.examiner.last_of
        shortest = shrinking.shrunk(result, last_of)
        assert isinstance(shortest.case, GraphCase)
        results = {shortest.case: shortest}

        def probe(victim: GraphCase, disabled: tuple[str, ...]) -> Signature | None:
            if victim not in results and (again := last_of([*shortest.steps[:-1], Step.of(victim)], victim)):
                results[victim] = again
            return signature_of(results[victim]) if victim in results else None

        found = Reducer(probe, (), self.probes.values).reduced(shortest.case)
        assert found
        return GraphFault(found.case, results[found.case], found.signature)

    def _reduced(self, case: GraphCase) -> Reduced | None:
        """On the CPU if the screen shows the fault, as that is quicker."""
        on_target = self.probes.on_target
        if on_target(case, ()) is None:
            return None
        suspect = self.on_cpu.reduced(case)
        # Without the rewrite it may still fail, in another way, through the kernels that then run.
        if suspect and on_target(suspect.case, ()) not in (None, on_target(suspect.case, (suspect.cure,))):
            return suspect
        found = self._on_target.reduced(self._around_bad_nodes(case)) or self._on_target.reduced(case)
        return self._upstream(found) if found and not found.cure else found

    def _upstream(self, found: Reduced) -> Reduced:
        """A node that fails by itself makes its readers fail in any way, so it is the one to name."""
        sketch = found.case.sketch
        endings = (replace(sketch, outputs=(name,)).pruned() for name in sketch.computed)
        shorter = (GraphCase(each) for each in endings if len(each.nodes) < len(sketch.nodes))
        return next(filter(None, map(self._on_target.reduced, shorter)), found)

    def _around_bad_nodes(self, case: GraphCase) -> GraphCase:
        """Only the nodes of the ops that the localiser blames, which spares most of the shrinking."""
        sketch, values = case.sketch, self.probes.values(case)
        bad = self.localise(self._cold(case)) if len(sketch.nodes) > 2 else ()
        ops = {node.op for each in bad for node in (each.node, each.poisoner) if node}
        kept = [node for node in sketch.nodes if node.op.rpartition(".")[2] in ops]
        part = GraphCase(edits.only(sketch, kept, values)) if kept and values else case
        return part if self.probes.values(part) else case

    def _past_set_ups(self, found: Reduced) -> GraphFault:
        """A rewrite whose result is right on the CPU only sets a fault up, so go on from its result."""
        for _ in range(_MOST_SET_UPS):
            if (later := next(filter(None, map(self._reduced, self._set_ups(found))), None)) is None:
                break
            found = later
        result = self._cold(found.case)
        is_optimizers = self.probes.on_cpu(found.case, ()) and not self.probes.on_cpu(
            found.case, (found.cure,)
        )
        signature = signature_of(result) or found.signature
        return GraphFault(found.case, result, signature, found.cure, bool(is_optimizers))

    def _set_ups(self, found: Reduced) -> Iterator[GraphCase]:
        """The graph after each rewrite that may have prepared the ground."""
        if found.cure and (screen := self.probes.screen):
            for rewrite in (found.cure, *screen.fired(found.case, (found.cure,))):
                if after := self.probes.rewritten(found.case, rewrite):
                    yield after

    def _remainder(self, whole: GraphCase, part: GraphCase) -> GraphCase | None:
        """The whole without the part's nodes. What the part takes from the rest becomes an output."""
        if (values := self.probes.values(whole)) is None:
            return None
        inner = [name for node in part.sketch.every_node() for name in node.outputs]
        feeding = [name for name in whole.sketch.computed if name in part.sketch.tensors]
        exposed = replace(whole.sketch, outputs=tuple(dict.fromkeys([*whole.outputs, *feeding])))
        rest = GraphCase(edits.without(exposed, inner, values))
        is_smaller = 0 < len(rest.sketch.nodes) < len(whole.sketch.nodes)
        return rest if is_smaller and self.probes.values(rest) else None

    def _cold(self, case: GraphCase) -> Result:
        return self.probes.examiner.alone(Step.of(case))
