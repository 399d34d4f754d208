"""Brings a run's known faults together with its examiners. Only this part of a run knows what is expected."""

import functools
from collections.abc import Mapping

from gpuconform.analysis import known
from gpuconform.analysis.assessor import Assessor
from gpuconform.analysis.expectations import Expectations
from gpuconform.core import signatures
from gpuconform.core.configuration import DEFAULT, Description, Toggle
from gpuconform.core.errors import BadInput
from gpuconform.core.sameness import is_same
from gpuconform.core.status import Status
from gpuconform.core.trial import Step, Trial
from gpuconform.core.verdict import Result
from gpuconform.execution.examiner import Examiner
from gpuconform.execution.examiners import Examiners
from gpuconform.planning.plan import Batch, Plan
from gpuconform.targets import registry
from gpuconform_cases.case import Case
from gpuconform_cases.errors import BadCase


class Assessors:
    def __init__(self, plan: Plan, found: Mapping[str, Description], examiners: Examiners) -> None:
        self._plan, self._found, self._examiners = plan, found, examiners
        self.known = {name: self._expectations(name) for name in plan.targets}
        self._in_effect = functools.cache(self._toggles_in_effect)

    def of(self, batch: Batch) -> Assessor:
        return Assessor(
            self.known[batch.target],
            self._plan.targets[batch.target].kind,
            self._in_effect(batch.target, batch.toggle),
            self._examiner(batch.target, batch.toggle).alone,
            self._examiner(batch.target, DEFAULT).alone,
            lambda result: self._needed_toggle(batch, result),
            self._due_faults(batch),
            self._plan.settings.hunt_only,
        )

    def witnesses(self, batch: Batch) -> dict[known.Fault, Trial]:
        """Also of faults that this version should not have, to guard against their return."""
        if self._plan.source.name:
            return {}
        # The op is read off the id, so that only this op's witnesses are built.
        prefix = f"{batch.op}/"
        return {
            fault: self.witness_of(fault)
            for fault in self.known[batch.target].faults.values()
            if fault.witness and fault.witness[-1].startswith(prefix) and fault.toggle == batch.toggle
        }

    def witness_of(self, fault: known.Fault) -> Trial:
        try:
            return Trial.of(*(Step.parse(text, self._plan.source.find) for text in fault.witness))
        except BadCase as error:
            raise BadInput(f"the witness of {fault.name}: {error}") from None

    def is_clean(self, batch: Batch, case: Case) -> bool:
        """True if a case, run alone, has no known fault and does not fail on the baseline."""
        if self.known[batch.target].striking(case.op, case.id, self._in_effect(batch.target, batch.toggle)):
            return False
        baseline = self._plan.settings.baseline and registry.resolve(self._plan.settings.baseline).name
        if not baseline or baseline == batch.target or batch.toggle not in self._plan.toggles[baseline]:
            return True
        return not self._examiner(baseline, batch.toggle).alone(Step.of(case)).status.fails

    def blames(self, target: str, case: Case) -> list[str]:
        """Of the known faults that should strike a case when it runs alone, under no toggle."""
        faults = self.known[target].striking(case.op, case.id, self._in_effect(target, DEFAULT))
        return [fault.blame for fault in faults]

    def _expectations(self, target: str) -> Expectations:
        settings = self._plan.settings
        own = list(map(known.read, settings.expectations))
        # The shipped files name catalogue cases, which a user's folders may happen to resemble.
        is_catalogue = not self._plan.source.name
        shipped = list(
            map(known.read, self._plan.targets[target].expectations() if is_catalogue or own else [])
        )
        if not is_catalogue:
            # But the user's own entries may still name a shipped fault.
            shipped = [known.KnownFile(fault=file.fault) for file in shipped]
        is_heeded = settings.shipped_expectations and is_catalogue
        heeded, others = ([*own, *shipped], []) if is_heeded else (own, shipped)
        return Expectations(heeded, others, target, self._found[target])

    def _examiner(self, target: str, toggle: str) -> Examiner:
        return self._examiners.of(self._plan.targets[target], self._plan.toggles[target][toggle])

    def _due_faults(self, batch: Batch) -> dict[str, known.Fault]:
        """Those that must show, by the id of their witness. A user's options may be the workaround."""
        expectations, options = self.known[batch.target], self._in_effect(batch.target, batch.toggle)
        own = {f"{key}={value}" for key, value in self._plan.settings.options}
        return {
            trial.id: fault
            for fault, trial in self.witnesses(batch).items()
            if expectations.is_due(fault, options) and own.issubset(fault.options)
        }

    def _toggles_in_effect(self, target: str, toggle: str) -> frozenset[str]:
        driver = Toggle(environment=self._found[target].variables)
        both = driver.plus(self._plan.toggles[target][toggle])
        names = (t.name for t in self._plan.targets[target].toggles() if t.switches <= both.switches)
        return frozenset({*names, *(f"{key}={value}" for key, value in both.options.items())})

    def _needed_toggle(self, batch: Batch, result: Result) -> str:
        """The least of this batch's toggle under which a case fails as it does, when cold."""
        if batch.toggle == DEFAULT or result.clash or result.status is Status.HAZARD:
            return ""
        step, signature = result.step.only(result.case), signatures.of(result)
        if signatures.of(self._examiner(batch.target, batch.toggle).alone(step)) != signature:
            return ""
        in_effect = self._in_effect(batch.target, batch.toggle) - {batch.toggle}
        parts = [
            n for n, t in self._plan.toggles[batch.target].items() if n in in_effect and t.affects(step.case)
        ]
        for name in (DEFAULT, *parts):
            without = signatures.of(self._examiner(batch.target, name).alone(step))
            if without == signature and is_same(without, signature):
                return "" if name == DEFAULT else name
        return batch.toggle
