"""The graph generator as a source of cases."""

from collections.abc import Container

from gpuconform.planning import profiles
from gpuconform.planning.sources import Source
from gpuconform_cases import catalogue
from gpuconform_cases.case import Case
from gpuconform_cases.generator.draft import Evaluate
from gpuconform_cases.generator.drawing import drawn
from gpuconform_cases.graphs.case import GRAPH, GraphCase


class Generated(Source):
    """It has no end, so it lists no case, and its graphs are asked for by number."""

    def __init__(self, seed: int) -> None:
        # The shipped expectations speak of its graphs, as of the catalogue's cases.
        self.name, self.profile, self._seed = "", profiles.EVERYTHING, seed

    def ops(self) -> list[str]:
        return [GRAPH]

    def cases_of(self, op: str) -> list[Case]:
        return []

    def find(self, case_id: str) -> Case:
        return catalogue.find(case_id)

    def graph(self, number: int, evaluate: Evaluate, avoided: Container[str]) -> GraphCase:
        return drawn(self._seed, number, evaluate, avoided)
