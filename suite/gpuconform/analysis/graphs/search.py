"""Draws graphs in rounds, and chooses those that are worth a run on the target."""

from collections import Counter
from collections.abc import Container, Hashable, Iterable, Iterator

import onnx

from gpuconform.analysis.graphs.attribution import Attributor
from gpuconform.analysis.graphs.probes import Probes
from gpuconform.core.trial import Step, Trial
from gpuconform.core.verdict import Result
from gpuconform.planning import modes
from gpuconform_cases.case import Case
from gpuconform_cases.generator.draft import Evaluate
from gpuconform_cases.generator.drawing import drawn
from gpuconform_cases.generator.steering import Steering
from gpuconform_cases.graphs.case import GRAPH, GraphCase

_RUN_IN_A_ROUND = 12
_SCREENED_IN_A_ROUND = 48


class Search:
    def __init__(self, seed: int, evaluate: Evaluate, avoided: Container[str]) -> None:
        """No case of the catalogue whose id is `avoided` becomes a part of a graph."""
        self._seed, self._evaluate, self._avoided = seed, evaluate, avoided
        self._steering, self._drawn = Steering(), 0
        self._parts: dict[Case, list[str]] = {}
        self._suspects: Counter[Hashable] = Counter()
        self._runs_of: Counter[str] = Counter()
        self._shaders: set[int] = set()

    def round(self, attributor: Attributor) -> Iterator[Trial]:
        """Suspects run alone, and then a sample of the other graphs runs through one cache."""
        probes, cleared = attributor.probes, {}
        self._parts.clear()
        for _ in range(_SCREENED_IN_A_ROUND if probes.screen else _RUN_IN_A_ROUND):
            case, parts = drawn(self._seed, self._drawn, self._evaluate, self._avoided, self._steering)
            self._drawn += 1
            self._parts[case] = parts
            signature = probes.on_cpu(case, ())
            fired = probes.screen.fired(case) if probes.screen and not signature else []
            if signature:
                fired = [cure] if (cure := attributor.on_cpu.cure(case, signature)) else []
                self._suspects[cure, signature] += 1
                # A common fault would take up all the time, so its 1st, 2nd, 4th, 8th... graph is shrunk.
                if self._suspects[cure, signature].bit_count() == 1:
                    yield Trial.of(Step.of(case))
            else:
                cleared[case] = [*parts, *fired, *_ops_that_run(probes, case)]
            self._steering.fired(parts, fired)
        yield modes.sampled(f"{GRAPH} {self._drawn}", list(self._rarest(cleared)))

    def _rarest(self, traits: dict[GraphCase, list[str]]) -> Iterator[GraphCase]:
        """The graphs with a part, a rewrite or an op that has run least."""
        for _ in range(min(_RUN_IN_A_ROUND, len(traits))):
            case = min(traits, key=lambda each: min(self._runs_of[trait] for trait in traits[each]))
            self._runs_of.update(traits.pop(case))
            yield case

    def see(self, results: Iterable[Result]) -> None:
        for result in results:
            shaders = {hash(shader.source) for shader in result.observation.shaders}
            self._shaders |= shaders
            self._steering.reached(self._parts.get(result.case, ()), sorted(shaders))

    def summary(self) -> str:
        reached = f"{len(self._shaders)} distinct shaders"
        if fired := self._steering.rewrites:
            reached += f", {len(fired)} rewrites and {len(self._steering.pairs)} pairs of rewrites"
        return f"{self._drawn} graphs were drawn, and reached {reached}"


def _ops_that_run(probes: Probes, case: GraphCase) -> list[str]:
    if probes.look and (optimized := probes.look(case, ()).optimized):
        return [node.op_type for node in onnx.load_model_from_string(optimized).graph.node]
    return case.sketch.op_types
