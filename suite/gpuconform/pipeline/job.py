"""What one process of a run holds while it works through batches."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass

from gpuconform.analysis.assessor import Assessor
from gpuconform.analysis.graphs.assessor import GraphAssessor
from gpuconform.core.configuration import DEFAULT, SIMULATED, Description
from gpuconform.core.settings import Settings
from gpuconform.execution.examiner import Examiner
from gpuconform.execution.examiners import Examiners
from gpuconform.execution.survey import Survey
from gpuconform.pipeline.assessors import Assessors
from gpuconform.pipeline.graph_job import GraphJob
from gpuconform.planning.plan import Batch, Plan
from gpuconform.store.files import Row, Store, origin_name
from gpuconform.store.writer import ResultsWriter
from gpuconform_cases.graphs.case import GRAPH

# A kernel that never ends can hang thousands of cases, and each would cost the whole step timeout.
MOST_NEW_HANGS = 5


@dataclass(frozen=True)
class Identity:
    """What every process of a run has to agree on."""

    settings: Settings
    run_id: str
    found: Mapping[str, Description]

    def origin(self, target: str) -> Row:
        shard = "/".join(map(str, self.settings.shard))
        environment = self.found[target].environment
        return {"run_id": self.run_id, "target": target, "environment": environment, "shard": shard}


class Job:
    def __init__(self, plan: Plan, identity: Identity, examiners: Examiners) -> None:
        self.plan, self.identity, self.examiners = plan, identity, examiners
        self.assessors = Assessors(plan, identity.found, examiners)
        self.graphs = GraphJob(examiners)
        self.new_hangs: set[str] = set()
        """The ids of the cases that hung, though no expectation says so."""
        self._op, self._had_real_size = "", False
        self._surveys: dict[tuple[str, str], Survey] = {}

    @functools.cached_property
    def writers(self) -> dict[str, ResultsWriter]:
        store, identity = Store(self.plan.settings.store), self.identity
        return {
            name: ResultsWriter(store, identity.run_id, origin_name(identity.origin(name)))
            for name in self.plan.targets
        }

    @property
    def has_given_up(self) -> bool:
        return len(self.new_hangs) >= MOST_NEW_HANGS

    def turn_to(self, batch: Batch) -> None:
        """Answers and cold results serve the batches of one op, so memory follows the largest op."""
        if batch.op != self._op:
            self.examiners.forget()
            for survey in self._surveys.values():
                survey.forget()
        if batch.real_size and not self._had_real_size:
            # The pipelines that the workers have kept would only add to the run's peak of memory.
            self.examiners.workers.close()
        self._had_real_size = batch.real_size
        self._op = batch.op

    def examiner(self, target: str, toggle: str = DEFAULT) -> Examiner:
        return self.examiners.of(self.plan.targets[target], self.plan.toggles[target][toggle])

    def survey(self, target: str, toggle: str) -> Survey:
        """The simulator changes no trace, so it shares those of the default toggle."""
        found, toggle = self.identity.found[target], DEFAULT if toggle == SIMULATED else toggle
        if (key := (target, toggle)) not in self._surveys:
            circumstances = f"{found.environment} {sorted(found.versions.items())}"
            self._surveys[key] = Survey(self.examiner(*key).executor, circumstances, self.identity.run_id)
        return self._surveys[key]

    def assessor(self, batch: Batch) -> Assessor | GraphAssessor:
        assessor = self.assessors.of(batch)
        if batch.op == GRAPH:
            return GraphAssessor(assessor, self.graphs.attributor(self.examiner(batch.target, batch.toggle)))
        return assessor

    def close(self) -> None:
        self.graphs.close()
        self.examiners.close()
        for writer in self.writers.values():
            writer.flush()
