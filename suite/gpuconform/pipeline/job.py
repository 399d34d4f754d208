"""What one process of a run holds while it works through batches."""

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

from gpuconform.analysis import known, signatures
from gpuconform.analysis.assessor import Assessor
from gpuconform.analysis.expectations import Expectations
from gpuconform.analysis.graphs.assessor import GraphAssessor
from gpuconform.core.configuration import DEFAULT, Description, Toggle
from gpuconform.core.errors import BadInput
from gpuconform.core.finding import Symptom
from gpuconform.core.settings import Settings
from gpuconform.core.trial import Step, Trial
from gpuconform.core.verdict import Result
from gpuconform.execution.examiner import Examiner
from gpuconform.execution.executor import Executor
from gpuconform.execution.packing import Packer
from gpuconform.execution.workers import Workers
from gpuconform.oracle.client import Oracle
from gpuconform.pipeline.graph_job import GraphJob
from gpuconform.pipeline.sharing import Sharing
from gpuconform.planning.plan import Batch, Plan
from gpuconform.store.files import Row, Store, origin_name
from gpuconform.store.writer import ResultsWriter
from gpuconform.targets import registry
from gpuconform.targets.target import Target
from gpuconform_cases import catalogue
from gpuconform_cases.errors import BadCase
from gpuconform_cases.graphs.case import GRAPH


@dataclass(frozen=True)
class Identity:
    """What every process of a run has to agree on."""

    settings: Settings
    run_id: str
    found: Mapping[str, Description]
    bundles: Sequence[Sequence[Batch]] = ()
    """The batches of each run in one process, in order."""

    def origin(self, target: str) -> Row:
        shard = "/".join(map(str, self.settings.shard))
        environment = self.found[target].environment
        return {"run_id": self.run_id, "target": target, "environment": environment, "shard": shard}

    def bundle_of(self, batch: Batch) -> Sequence[Batch]:
        return next((bundle for bundle in self.bundles if batch in bundle), [batch])


class Job:
    def __init__(
        self, plan: Plan, identity: Identity, workers: Workers, oracle: Oracle | None = None
    ) -> None:
        self.plan, self.identity, self._workers = plan, identity, workers
        self.oracle = oracle or Oracle(max(plan.settings.step_timeout, Settings.step_timeout))
        store = Store(plan.settings.store)
        self.writers = {
            name: ResultsWriter(store, identity.run_id, origin_name(identity.origin(name)))
            for name in plan.targets
        }
        self.known = {name: self._expectations(name) for name in plan.targets}
        self.on_results: Callable[[int], object] = lambda count: None
        self._counted_ahead = 0
        self._bundle: Sequence[Batch] = ()
        self._op = ""
        self._foreseen: set[tuple[str, str]] = set()
        self._sharing = {
            name: Sharing(f"{target.kind} {identity.found[name].version} {identity.found[name].environment}")
            for name, target in plan.targets.items()
            if target.packs and plan.settings.packing
        }
        self.graphs = GraphJob(workers, self.oracle)
        self._examiners: dict[tuple[str, str], Examiner] = {}
        self.concluded: dict[tuple[str, str], Row] = {}
        """The current op's findings, by target and id."""

    def _expectations(self, target: str) -> Expectations:
        settings = self.plan.settings
        own = list(map(known.read, settings.expectations))
        # The shipped files name catalogue cases, which a user's folders may happen to resemble.
        shipped = (
            [] if self.plan.source.name else list(map(known.read, self.plan.targets[target].expectations()))
        )
        heeded, others = ([*own, *shipped], []) if settings.shipped_expectations else (own, shipped)
        return Expectations(heeded, others, target, self.identity.found[target])

    def turn_to(self, batch: Batch) -> None:
        """Answers and cold results serve one bundle's batches, so memory follows the largest bundle."""
        if batch not in self._bundle:
            self._end_bundle()
            self._bundle = self.identity.bundle_of(batch)
        elif batch.real_size and batch.op != self._op:
            self.forget()
        if batch.op != self._op:
            self.concluded.clear()
        self._op = batch.op
        configuration = batch.target, batch.toggle
        if batch.target in self._sharing and configuration not in self._foreseen:
            self._foreseen.add(configuration)
            alike = (other for other in self._bundle if (other.target, other.toggle) == configuration)
            self.examiner(*configuration).expect([trial for other in alike for trial in self.trials(other)])

    def ends_a_bundle(self, batch: Batch) -> bool:
        return batch not in self._bundle[:-1]

    def forget(self) -> None:
        self._foreseen.clear()
        self.oracle.forget()
        self._examiners.clear()
        self.concluded.clear()

    def _end_bundle(self) -> None:
        self.forget()
        for sharing in self._sharing.values():
            sharing.end_bundle()

    def trials(self, batch: Batch) -> list[Trial]:
        return self.plan.trials(batch, sorted(self.witnesses(batch).values(), key=lambda trial: trial.id))

    def examiner(self, target: str, toggle: str = DEFAULT) -> Examiner:
        """A target outside the plan runs as it comes."""
        if (target, toggle) not in self._examiners:
            configuration = self.plan.toggles.get(target, {DEFAULT: Toggle()})[toggle]
            if sharing := self._sharing.get(target):
                shared = Packer(sharing.seen_keys, self._count_ahead), sharing.explanations
                executor = Executor(self._workers, self.plan.targets[target], configuration, *shared)
                examiner = Examiner(executor, self.oracle, functools.partial(self._is_known, target, toggle))
            else:
                examiner = self.examiner_under(registry.resolve(target), configuration)
            self._examiners[target, toggle] = examiner
        return self._examiners[target, toggle]

    def _is_known(self, target: str, toggle: str, result: Result) -> bool:
        """Whether a failure is listed just so, or only repeats that of its case's plain cold run."""
        signature, plain = signatures.of(result), Step.of(result.case)
        fault = self.known[target].excuse(Symptom(result.case.id, signature), self._in_effect(target, toggle))
        if fault:
            return True
        is_plain = (result.step.only(result.case), toggle) == (plain, DEFAULT)
        return not is_plain and signatures.of(self.examiner(target).alone(plain)) == signature

    def _count_ahead(self, steps: int) -> None:
        """Packed steps run long before their batch stores them, and progress would seem to stand still."""
        self._counted_ahead += steps
        self.on_results(steps)

    def count_stored(self, results: int) -> None:
        counted = min(results, self._counted_ahead)
        self._counted_ahead -= counted
        self.on_results(results - counted)

    def examiner_under(self, target: Target, toggle: Toggle) -> Examiner:
        """For a configuration that is not in the plan."""
        return Examiner(Executor(self._workers, target, toggle), self.oracle)

    def witnesses(self, batch: Batch) -> dict[known.Fault, Trial]:
        """Also of faults that this version should not have, to guard against their return."""
        if self.plan.source.name:
            return {}
        # The op is read off the id, so that only this op's witnesses are built.
        return {
            fault: witness_of(fault)
            for fault in self.known[batch.target].faults.values()
            if fault.witness
            and (fault.witness[-1].partition("/")[0], fault.toggle) == (batch.op, batch.toggle)
        }

    def due_faults(self, batch: Batch) -> dict[str, known.Fault]:
        """Those that must show, by the id of their witness. A user's options may be the workaround."""
        expectations, options = self.known[batch.target], self._in_effect(batch.target, batch.toggle)
        own = {f"{key}={value}" for key, value in self.plan.settings.options}
        return {
            trial.id: fault
            for fault, trial in self.witnesses(batch).items()
            if expectations.is_due(fault, options) and own.issubset(fault.options)
        }

    def assessor(self, batch: Batch) -> Assessor | GraphAssessor:
        assessor = Assessor(
            self.known[batch.target],
            self.plan.targets[batch.target].kind,
            self._in_effect(batch.target, batch.toggle),
            self.examiner(batch.target, batch.toggle).alone,
            self.examiner(batch.target).alone,
            lambda result: self._needed_toggle(batch, result),
            self.due_faults(batch),
            self.plan.settings.hunt_only,
        )
        if batch.op == GRAPH:
            return GraphAssessor(assessor, self.graphs.tracer(self.examiner(batch.target, batch.toggle)))
        return assessor

    def _in_effect(self, target: str, toggle: str) -> frozenset[str]:
        driver = Toggle(environment=self.identity.found[target].variables)
        both = driver.plus(self.plan.toggles[target][toggle])
        names = (t.name for t in self.plan.targets[target].toggles() if t.switches <= both.switches)
        return frozenset({*names, *(f"{key}={value}" for key, value in both.options.items())})

    def _needed_toggle(self, batch: Batch, result: Result) -> str:
        """The least of this batch's toggle under which a case fails as it does, when cold."""
        if batch.toggle == DEFAULT or result.clash:
            return ""
        step, signature = result.step.only(result.case), signatures.of(result)
        if signatures.of(self.examiner(batch.target, batch.toggle).alone(step)) != signature:
            return ""
        in_effect = self._in_effect(batch.target, batch.toggle) - {batch.toggle}
        parts = [
            n for n, t in self.plan.toggles[batch.target].items() if n in in_effect and t.affects(step.case)
        ]
        for name in (DEFAULT, *parts):
            if replace(signatures.of(self.examiner(batch.target, name).alone(step)), needs="") == signature:
                return "" if name == DEFAULT else name
        return batch.toggle

    def close(self) -> None:
        self._end_bundle()
        self.graphs.close()
        self.oracle.close()
        self._workers.close()
        for writer in self.writers.values():
            writer.flush()


def witness_of(fault: known.Fault) -> Trial:
    try:
        return Trial.of(*(Step.parse(text, catalogue.find) for text in fault.witness))
    except BadCase as error:
        raise BadInput(f"the witness of {fault.name}: {error}") from None
