"""The graph generator as a source of cases."""

from gpuconform.planning import profiles
from gpuconform.planning.sources import Source
from gpuconform_cases import catalogue
from gpuconform_cases.case import Case
from gpuconform_cases.graphs.case import GRAPH


class Generated(Source):
    """It has no end, so it lists no case. A search gives its trials, by the results so far."""

    # It has no name, since the shipped expectations speak of its graphs as of the catalogue's cases.
    name, profile = "", profiles.EVERYTHING

    def ops(self) -> list[str]:
        return [GRAPH]

    def cases_of(self, op: str) -> list[Case]:
        return []

    def find(self, case_id: str) -> Case:
        return catalogue.find(case_id)
