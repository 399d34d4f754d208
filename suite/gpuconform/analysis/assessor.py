"""Says what each result means for a run: whether it turns the run red, and which finding it belongs to."""

import functools
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

from gpuconform.analysis import triggers
from gpuconform.analysis.expectations import Expectations, Match
from gpuconform.analysis.known import Fault
from gpuconform.core import signatures
from gpuconform.core.finding import Assessment, Blame, Cause, Signature, Symptom, Trigger
from gpuconform.core.hashing import short_hash
from gpuconform.core.observation import Ending
from gpuconform.core.sameness import OF_A_SHADER, is_same
from gpuconform.core.status import Mode, Status
from gpuconform.core.trial import Step
from gpuconform.core.verdict import Result

_LISTED = (
    "A `[[failure]]` lists the same failure of that case or, for a drawn case, of each of its "
    "[triggers](#drawn-cases)."
)
NOT_RED: Mapping[str, Callable[["_Inquiry"], object]] = {
    "It is `unjudged`. Only the case's own inputs and bounds make it so, and never the target's output.": (
        lambda it: it.result.status is Status.UNJUDGED
    ),
    "The command is `hunt`, which looks only for collisions, and it is another failure.": (
        lambda it: it.run.hunt_only and not it.result.clash
    ),
    "It is `unsupported` or `oracle_suspect`, and no list could say whether it should run: the case is "
    "drawn, is your own, or shares a graph with another.": (
        lambda it: not (it.result.status.is_judged or it.is_fixed_case)
    ),
    "It is `unsupported` or `oracle_suspect`, and no file has an `[[unsupported]]` entry for this target.": (
        lambda it: not (it.result.status.is_judged or it.run.known.lists_support)
    ),
    "It is `unsupported` because the device or the mode lacks something, such as f16. But if the target no "
    "longer has an option, the run is red.": lambda it: it.is_unsupported and it.lacks_a_capability,
    "It is `unsupported`, and an `[[unsupported]]` entry lists it.": (
        lambda it: it.is_unsupported and it.run.known.allows_unsupported(it.symptom, it.run.toggles)
    ),
    _LISTED: lambda it: it.match and it.match.excuses,
}
"""Every way in which a result that is no pass leaves a run green. docs/expectations.md shows this table."""


@dataclass(frozen=True)
class Assessor:
    known: Expectations
    target_kind: str
    toggles: frozenset[str]
    """The toggles and KEY=VALUE options that are in effect, by name, by the user's wish or in the driver."""
    run_alone: triggers.RunAlone
    run_by_default: triggers.RunAlone
    """The same without the toggle."""
    needed_toggle: Callable[[Result], str]
    witnesses: Mapping[str, Fault]
    """The faults that must show, by the id of the trial that shows each."""
    hunt_only: bool = False

    def assess(self, results: Sequence[Result]) -> list[Assessment]:
        """The results are those of one trial."""
        # In a graph of two cases, the fault may strike either.
        not_passed = {result.index for result in results if result.status is not Status.PASS}
        return [
            _Inquiry(self, result).assessment()
            if result.status is not Status.PASS
            else self._passed(result, is_whole_step=result.index not in not_passed)
            for result in results
        ]

    def _passed(self, result: Result, *, is_whole_step: bool) -> Assessment:
        case, trial, fixed = result.case, result.trial, None
        if is_whole_step and result.index == len(trial.steps) - 1:
            fixed = self.witnesses.get(trial.id)
        if trial.mode is Mode.COLD and case.cold_draws == 1 and not result.observation.is_simulated:
            fixed = fixed or self.known.shown_by_cold(case.id, case.op, self.toggles)
        return Assessment(result, expected=False, fixes=fixed.cause) if fixed else Assessment(result)


@dataclass(frozen=True)
class _Inquiry:
    """The facts about one result that is no pass. Those that take further trials are found when asked for."""

    run: Assessor
    result: Result

    def assessment(self) -> Assessment:
        excuse = next((words for words, holds in NOT_RED.items() if holds(self)), None)
        if excuse not in (None, _LISTED):
            return Assessment(self.result)
        if match := self.match:
            return Assessment(
                self.result, match.excuses, self.symptom, match.fault.cause, differs=match.differs
            )
        return Assessment(self.result, False, self.symptom, self._new_cause())

    @property
    def is_unsupported(self) -> bool:
        return self.result.status is Status.UNSUPPORTED

    @property
    def is_fixed_case(self) -> bool:
        case = self.result.case
        return case.in_catalogue and not case.is_drawn and len(self.result.step.cases) == 1

    @property
    def lacks_a_capability(self) -> bool:
        lacks = self.result.observation.lacks
        return bool(lacks) and not any(option.startswith(f"{lacks}=") for option in self.run.toggles)

    @functools.cached_property
    def match(self) -> Match | None:
        return self.run.known.match(self.symptom, self.run.toggles)

    @functools.cached_property
    def symptom(self) -> Symptom:
        result, known, options = self.result, self.run.known, self.run.toggles
        signature = signatures.of(result)
        if self.is_unsupported:
            return Symptom(result.case.id, signature)
        symptom = Symptom(result.case.id, replace(signature, needs=self.run.needed_toggle(result)))
        if not result.case.is_drawn or signature.kind in OF_A_SHADER or known.excuse(symptom, options):
            return symptom
        alone = self._failing_alone
        found = list(triggers.of(*alone)) if alone else [Trigger(result.case.id, signature)]
        # A known fault in the same case is no part of a new one.
        matches = [known.match_trigger(trigger, options) for trigger in found]
        unknown = [t for t, match in zip(found, matches, strict=True) if not match]
        unexcused = [t for t, match in zip(found, matches, strict=True) if match and not match.excuses]
        return replace(symptom, triggers=(*unknown, *unexcused) or tuple(found))

    @functools.cached_property
    def _failing_alone(self) -> tuple[Result, triggers.RunAlone] | None:
        """Rerun without the toggle or capture, if it still fails. Such cases have mostly run already."""
        result, run_alone = self.result, self.run.run_alone
        for run in (self.run.run_by_default, run_alone):
            if signatures.of(plain := run(Step.of(result.case))) == signatures.of(result):
                return plain, run
        step = result.step.only(result.case)
        alone = (run_alone(each) for each in dict.fromkeys([step.uncaptured, step]))
        return next(((again, run_alone) for again in alone if _is_alike(again, result)), None)

    def _new_cause(self) -> Cause:
        """Its id holds nothing that changes with a version, a run or an extent."""
        trigger = next(iter(self.symptom.triggers), None)
        signature = trigger.signature if trigger else self.symptom.signature
        parts = [self.run.target_kind, signature.op, signature.kind, self.symptom.signature.needs]
        parts += self._identity(signature, trigger)
        finding_id = f"{re.sub('[^A-Za-z0-9]+', '_', signature.op)}-{short_hash(repr(parts))[:8]}"
        return Cause(finding_id, _blame(self.result))

    def _identity(self, signature: Signature, trigger: Trigger | None) -> Sequence[str]:
        if self.is_unsupported:
            return ()
        if signature.kind in OF_A_SHADER:
            return signature.kernels
        if signature.has_message and signature.kind != Status.CRASH:
            return signature.detail
        # Wrong numbers and crashes look alike whatever their cause, so the parameters that they need tell.
        if trigger is None and (alone := self._failing_alone):
            trigger = Trigger(triggers.minimal(*alone).case.id, signature)
        return [re.sub("=[^,]*", "", trigger.case_id) if trigger else self.result.case.family]


def _is_alike(one: Result, other: Result) -> bool:
    return is_same(signatures.of(one), signatures.of(other), one_case=False)


def _blame(result: Result) -> Blame:
    if result.status is Status.ORACLE_SUSPECT:
        return Blame.ORACLE
    return Blame.LIMIT if result.observation.ending is Ending.LIMIT else Blame.PROVIDER
