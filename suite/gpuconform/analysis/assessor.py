"""Says what each result means for a run: whether it is expected, and which finding it belongs to."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

from gpuconform.analysis import signatures, triggers
from gpuconform.analysis.expectations import Expectations
from gpuconform.analysis.known import Fault
from gpuconform.core.finding import COLLISION, Assessment, Blame, Cause, Signature, Symptom, Trigger
from gpuconform.core.hashing import short_hash
from gpuconform.core.observation import Ending
from gpuconform.core.status import Mode, Status
from gpuconform.core.trial import Step
from gpuconform.core.verdict import Result


@dataclass(frozen=True)
class Assessor:
    known: Expectations
    target_kind: str
    toggles: frozenset[str]
    """Those that are in effect, whether by name, through the user's options or by the driver's state."""
    run_alone: triggers.RunAlone
    run_by_default: triggers.RunAlone
    """The same without the toggle."""
    needed_toggle: Callable[[Result], str]
    witnesses: Mapping[str, Fault]
    """The faults that must show, by the id of the trial that shows each."""
    hunt_only: bool = False

    def assess(self, results: Sequence[Result]) -> list[Assessment]:
        """Of one trial."""
        # In a graph of two cases, the fault may strike either.
        not_passed = {result.index for result in results if result.status is not Status.PASS}
        return [
            self._passed(result) if result.index not in not_passed else self._not_passed(result)
            for result in results
        ]

    def _passed(self, result: Result) -> Assessment:
        case, trial, fixed = result.case, result.trial, None
        if result.index == len(trial.steps) - 1:
            fixed = self.witnesses.get(trial.id)
        if trial.mode is Mode.COLD and case.cold_draws == 1:
            fixed = fixed or self.known.shown_by_cold(case.id, case.op, self.toggles)
        return Assessment(result, expected=False, fixes=fixed.cause) if fixed else Assessment(result)

    def _not_passed(self, result: Result) -> Assessment:
        # What is unjudged is so by its case alone, so no change in a target can hide there.
        if result.status in (Status.PASS, Status.UNJUDGED) or (self.hunt_only and not result.clash):
            return Assessment(result)
        symptom = Symptom(result.case.id, signatures.of(result))
        if result.status is Status.UNSUPPORTED:
            return self._unsupported(result, symptom)
        symptom = replace(symptom, signature=replace(symptom.signature, needs=self.needed_toggle(result)))
        if not self.known.excuse(symptom, self.toggles):
            symptom = self._with_triggers(symptom, result)
        if fault := self.known.excuse(symptom, self.toggles):
            return Assessment(result, True, symptom, fault.cause)
        if result.status is Status.ORACLE_SUSPECT and not self._is_listed_in_full(result):
            return Assessment(result, True, symptom)
        fault = self.known.name(symptom, self.toggles)
        return Assessment(result, False, symptom, fault.cause if fault else self._new_cause(result, symptom))

    def _unsupported(self, result: Result, symptom: Symptom) -> Assessment:
        lacks = result.observation.lacks
        # A drawn case has no earlier status to lose, and the fixed ones show any loss that it could.
        # The same goes for a graph of two, as the seed picks the pair.
        is_fixed = result.case.in_catalogue and not result.case.is_drawn and len(result.step.cases) == 1
        if not is_fixed or (lacks and lacks not in self.known.offers):
            return Assessment(result)
        if not lacks and self.known.allows_unsupported(symptom, self.toggles):
            return Assessment(result, True, symptom)
        return Assessment(result, False, symptom, self._new_cause(result, symptom))

    def _is_listed_in_full(self, result: Result) -> bool:
        return self.known.is_complete and result.case.in_catalogue and not result.case.is_drawn

    def _with_triggers(self, symptom: Symptom, result: Result) -> Symptom:
        if not result.case.is_drawn or result.clash:
            return symptom
        if alone := self._failing_alone(result):
            found = tuple(triggers.of(*alone))
        else:
            found = (Trigger(result.case.id, symptom.signature),)
        return replace(symptom, triggers=found)

    def _failing_alone(self, result: Result) -> tuple[Result, triggers.RunAlone] | None:
        """As plainly as it will, since the resets of a plain step are mostly cases that have run already."""
        for run in (self.run_by_default, self.run_alone):
            if signatures.of(plain := run(Step.of(result.case))) == signatures.of(result):
                return plain, run
        step = result.step.only(result.case)
        alone = (self.run_alone(each) for each in dict.fromkeys([step.uncaptured, step]))
        return next(((again, self.run_alone) for again in alone if again.status is result.status), None)

    def _new_cause(self, result: Result, symptom: Symptom) -> Cause:
        """Its id holds nothing that changes with a version, a run or an extent."""
        trigger = self.known.unexplained(symptom, self.toggles)
        signature = (
            replace(trigger.signature, needs=symptom.signature.needs) if trigger else symptom.signature
        )
        parts = [self.target_kind, signature.op, signature.kind, signature.needs]
        parts += self._identity(signature, result, trigger)
        finding_id = f"{re.sub('[^A-Za-z0-9]+', '_', signature.op)}-{short_hash(repr(parts))[:8]}"
        return Cause(finding_id, _blame(result))

    def _identity(self, signature: Signature, result: Result, trigger: Trigger | None) -> Sequence[str]:
        if signature.kind == Status.UNSUPPORTED:
            return ()
        if signature.kind == COLLISION:
            return signature.kernels
        errs_after_other_work = signature.kind == Status.STATE_DEPENDENT and result.observation.failure
        if signature.kind == Status.ERROR or errs_after_other_work:
            return signature.detail
        # Wrong numbers and crashes look alike whatever their cause, so the parameters that they need tell.
        if trigger is None and (alone := self._failing_alone(result)):
            trigger = Trigger(triggers.minimal(*alone).case.id, signature)
        return [re.sub("=[^,]*", "", trigger.case_id) if trigger else result.case.family]


def _blame(result: Result) -> Blame:
    if result.status is Status.ORACLE_SUSPECT:
        return Blame.ORACLE
    return Blame.LIMIT if result.observation.ending is Ending.LIMIT else Blame.PROVIDER
