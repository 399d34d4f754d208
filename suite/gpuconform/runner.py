"""Runs batches in one process: trials, the hunt among them, findings, and the rows that record it all."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from gpuconform import findings, hunt, rows, targets
from gpuconform.expectations import Expectations, KnownFault
from gpuconform.judge import Judge, Result
from gpuconform.oracle.client import Oracle
from gpuconform.plan import Batch, Plan
from gpuconform.rig import Rig, Workers
from gpuconform.settings import Settings
from gpuconform.status import Mode, Status
from gpuconform.store.files import Row, Store, origin_name
from gpuconform.store.writer import ResultsWriter
from gpuconform.targets.base import DEFAULT, Description, Outcome, Toggle
from gpuconform.trial import Trial
from gpuconform.verdicts.compare import Verdict
from gpuconform_cases.case import Case


@dataclass(frozen=True)
class Identity:
    """What every process of a run has to agree on."""

    settings: Settings
    run_id: str
    found: Mapping[str, Description]

    def origin(self, target: str) -> Row:
        shard = "/".join(map(str, self.settings.shard))
        return {
            "run_id": self.run_id,
            "target": target,
            "environment": self.found[target].environment,
            "shard": shard,
        }

    def piece(self, target: str) -> str:
        """The name of this origin's files."""
        return origin_name(self.origin(target))


@dataclass
class Report:
    """What a batch came to."""

    target: str
    counts: Counter[Status] = field(default_factory=Counter)
    unexpected: int = 0
    open_results: int = 0
    saw_keys: bool = False
    findings: list[Row] = field(default_factory=list)
    unexpected_passes: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    refusal: str = ""
    """The first reason why a step gave nothing to judge."""

    @property
    def judged_any(self) -> bool:
        return any(status.is_judged for status in self.counts)


class Runner:
    def __init__(self, plan: Plan, identity: Identity, workers: Workers) -> None:
        self._plan, self._identity, self._workers = plan, identity, workers
        settings, store = plan.settings, Store(plan.settings.store)
        self._oracle = Oracle(max(settings.step_timeout, Settings.step_timeout))
        self._writers = {
            name: ResultsWriter(store, identity.run_id, identity.piece(name)) for name in plan.targets
        }
        self.known = {
            name: Expectations.load(settings, target, identity.found[name])
            for name, target in plan.targets.items()
        }
        self._op = ""
        self._judges: dict[tuple[str, str], Judge] = {}

    def close(self) -> None:
        self._oracle.close()
        self._workers.close()

    def judge(self, target: str, toggle: str = DEFAULT) -> Judge:
        """A target outside the plan runs as it comes."""
        if (target, toggle) not in self._judges:
            configuration = self._plan.toggles.get(target, {DEFAULT: Toggle()})[toggle]
            self._judges[target, toggle] = Judge(
                Rig(self._workers, targets.resolve(target), configuration), self._oracle
            )
        return self._judges[target, toggle]

    def run(self, batch: Batch) -> Report:
        if batch.op != self._op:
            # Answers and cold results serve one op's batches, so memory follows the largest op.
            self._op = batch.op
            self._oracle.forget()
            self._judges.clear()
        self._oracle.start()
        witnessed = (
            self.known[batch.target].witnessed(batch.op, batch.toggle) if self._plan.own_cases is None else {}
        )
        trials = self._plan.trials(batch, sorted(witnessed.values(), key=lambda trial: trial.id))
        report, judge = Report(batch.target), self.judge(batch.target, batch.toggle)
        if lacking := judge.rig.toggle.needs - self._identity.found[batch.target].capabilities:
            reason = f"{batch.target} does not offer {', '.join(sorted(lacking))} here"
            self._record(
                batch, report, [result for trial in trials for result in _unsupported(trial, reason)], {}
            )
            return report
        results: list[Result] = []
        for trial in trials:
            results += self._record(batch, report, judge.run(trial), witnessed)
        cold = [result for result in results if result.trial.mode is Mode.COLD]
        suspects = hunt.suspects(hunt.sightings_in(cold)) if self._plan.hunts else {}
        results += self._confirm(batch, report, suspects, {trial.id for trial in trials})
        self._conclude(batch, report, results)
        return report

    def report(self, batch: Batch, results: list[Result], smallest: Iterable[Result]) -> Report:
        """Record results that were judged elsewhere. Only the failures among `smallest` become findings."""
        report = Report(batch.target)
        self._record(batch, report, results, {})
        self._conclude(batch, report, smallest)
        return report

    def run_suspects(self, batch: Batch, suspects: Mapping[str, Sequence[tuple[Case, Case]]]) -> Report:
        report = Report(batch.target)
        self._conclude(batch, report, self._confirm(batch, report, suspects, set()))
        return report

    def _confirm(
        self,
        batch: Batch,
        report: Report,
        suspects: Mapping[str, Sequence[tuple[Case, Case]]],
        done: set[str],
    ) -> list[Result]:
        results = []
        for kernel, pairs in suspects.items():
            tried, confirmed = hunt.confirm(self.judge(batch.target, batch.toggle), pairs)
            results += self._record(
                batch, report, [result for result in tried if result.trial.id not in done], {}
            )
            done |= {result.trial.id for result in tried}
            if not confirmed:
                a, b = pairs[0]
                report.notes.append(
                    f"{kernel} has one key for two shaders ({a.id}, {b.id}), but no output was wrong"
                )
        return results

    def _record(
        self, batch: Batch, report: Report, results: list[Result], witnessed: Mapping[KnownFault, Trial]
    ) -> list[Result]:
        toggle, origin, recorded = self._toggle_name(batch), self._identity.origin(batch.target), []
        # In a graph of two cases, the fault may strike either.
        not_passed = {(r.trial.id, r.index) for r in results if r.status is not Status.PASS}
        for result in results:
            step_passed = (result.trial.id, result.index) not in not_passed
            fixed = self._should_have_failed(batch, result, witnessed) if step_passed else None
            expected = not fixed and (
                not self._is_fault(batch, result) or self._covering(batch, result) is not None
            )
            row = origin | rows.result_row(result, toggle, expected=expected)
            if fixed:
                row["message"] = f"{rows.UNEXPECTED_PASS}: {fixed.reason}"
                report.unexpected_passes.append(
                    f"{result.trial.id} passes, but is listed as a known fault: {fixed.reason}"
                )
            if result.outcome.failure or not result.status.is_judged:
                report.refusal = report.refusal or result.verdict.message
            report.counts[result.status] += 1
            report.saw_keys |= any(shader.key for shader in result.outcome.shaders)
            report.unexpected += not expected
            report.open_results += bool(result.verdict.open_elements)
            recorded.append(row)
        self._writers[batch.target].add(recorded)
        return results

    def _should_have_failed(
        self, batch: Batch, result: Result, witnessed: Mapping[KnownFault, Trial]
    ) -> KnownFault | None:
        if result.index < len(result.trial.steps) - 1:
            return None
        is_only_cold_run = result.trial.mode is Mode.COLD and result.case.cold_draws == 1
        for fault in self.known[batch.target].faults:
            if fault in witnessed:
                if witnessed[fault].id == result.trial.id and not self._plan.settings.options:
                    return fault
            elif is_only_cold_run and fault.is_shown_by_cold(result.case.id, self._toggle_name(batch)):
                return fault
        return None

    def _is_fault(self, batch: Batch, result: Result) -> bool:
        if self._plan.settings.hunt_only:
            return hunt.wrong_hit(self.judge(batch.target, batch.toggle), result) is not None
        return result.status.fails or (result.outcome.is_gap and self._plan.own_cases is None)

    def _covering(self, batch: Batch, result: Result) -> KnownFault | None:
        """An entry also covers the cases that shrink to one of its own, such as those that a seed draws."""
        known, toggle = self.known[batch.target], self._toggle_name(batch)
        if (named := known.covering(result.case.id, toggle, result.verdict)) or not known.faults:
            return named
        judge = self.judge(batch.target, batch.toggle)
        # The victim of a collision may be wrong on its own as well, and then its status does not say so.
        if hunt.wrong_hit(judge, result):
            return known.covering(
                result.case.id, toggle, replace(result.verdict, status=Status.STATE_DEPENDENT)
            )
        smallest = findings.shrunk_alone(judge, result)
        return known.covering(smallest.case.id, toggle, result.verdict) if smallest else None

    def _toggle_name(self, batch: Batch) -> str:
        return self._plan.toggles[batch.target][batch.toggle].name

    def _conclude(self, batch: Batch, report: Report, results: Iterable[Result]) -> None:
        self._writers[batch.target].flush()
        judge = self.judge(batch.target, batch.toggle)
        for finding in findings.group(
            judge, self.judge(batch.target), (r for r in results if self._is_fault(batch, r))
        ):
            known = [self._covering(batch, result) for result in finding.results]
            row = rows.finding_row(judge, finding, known, self._identity.found[batch.target])
            row["replay"] = rows.replay_command(
                self._plan.settings, batch.target, batch.toggle, finding.steps
            )
            if batch.target != "reference":
                on_reference = self.judge("reference").last_of(finding.steps, finding.trigger.case)
                row["reference_status"] = on_reference.status.value if on_reference else ""
            report.findings.append(self._identity.origin(batch.target) | row)


def _unsupported(trial: Trial, reason: str) -> list[Result]:
    outcome, verdict = Outcome(failure=Status.UNSUPPORTED), Verdict(Status.UNSUPPORTED, reason)
    return [
        Result(trial, n, case, outcome, verdict) for n, step in enumerate(trial.steps) for case in step.cases
    ]
