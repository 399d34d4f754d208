"""Runs trials, and holds each step to the oracle and to the target's own cold result."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gpuconform.oracle.client import Oracle, Truth
from gpuconform.rig import Rig
from gpuconform.status import Mode, Status
from gpuconform.targets.base import Outcome
from gpuconform.trial import Step, Trial
from gpuconform.verdicts.compare import Verdict, are_tensors, compare, judge
from gpuconform_cases.case import Case


@dataclass(frozen=True)
class Observation:
    outcome: Outcome
    verdict: Verdict


@dataclass(frozen=True)
class Result:
    trial: Trial
    index: int
    case: Case
    outcome: Outcome
    verdict: Verdict

    @property
    def step(self) -> Step:
        return self.trial.steps[self.index]

    @property
    def status(self) -> Status:
        return self.verdict.status


class Judge:
    def __init__(self, rig: Rig, oracle: Oracle) -> None:
        self.rig = rig
        self._oracle = oracle
        self._cold: dict[Step, Observation] = {}
        self._repeated: set[Step] = set()
        self._reported: set[Case] = set()

    def truth(self, step: Step) -> Truth:
        return self._oracle.truth(step.cases[0], step.draw)

    def run(self, trial: Trial) -> list[Result]:
        if trial.mode is Mode.COLD:
            [step] = trial.steps
            cold = self.cold(step)
            self._reported.add(step.cases[0])
            return [Result(trial, 0, step.cases[0], cold.outcome, cold.verdict)]
        places = [
            n for n, step in enumerate(trial.steps) if not trial.against_cold or self._worth_running(step)
        ]
        outcomes = dict(zip(places, self.rig.run([trial.steps[n] for n in places]), strict=True))
        results = []
        for index, step in enumerate(trial.steps):
            for case in step.cases:
                if index in outcomes:
                    seen = self._after_other_work(step, case, outcomes[index], trial.against_cold)
                elif not self._stands_in(case, seen := self.cold(Step.of(case))):
                    continue
                results.append(Result(trial, index, case, seen.outcome, seen.verdict))
        return results

    def _worth_running(self, step: Step) -> bool:
        """A case that kills its worker has its one row, and would only cut the history short."""
        colds = [self.cold(Step.of(case)).outcome for case in step.cases]
        if len(colds) > 1:
            return all(cold.outputs is not None for cold in colds)
        return colds[0].failure in (None, Status.ERROR)

    def _stands_in(self, case: Case, cold: Observation) -> bool:
        """Whether the cold result takes the place of a step that was left out."""
        if cold.verdict.status.kills_worker and case not in self._reported:
            self._reported.add(case)
            return True
        return cold.verdict.status is Status.UNSUPPORTED

    def cold(self, step: Step) -> Observation:
        """One case alone. It runs once, and again only after a disagreement."""
        if step not in self._cold:
            [outcome] = self.rig.run([step])
            if not step.cases[0].must_reject:
                outcome = self.rig.explain(step, outcome)
            self._cold[step] = Observation(outcome, self._verdict(step, outcome))
            if self._cold[step].verdict.status is Status.MISMATCH:
                return self._cold_twice(step)
        return self._cold[step]

    def _cold_twice(self, step: Step) -> Observation:
        first = self.cold(step)
        if step not in self._repeated:
            self._repeated.add(step)
            [again] = self.rig.run([step])
            if difference := self.difference(step, again, first.outcome):
                message = f"two cold runs differ: {difference}"
                flaky = dataclasses.replace(first.verdict, status=Status.FLAKY, message=message)
                self._cold[step] = Observation(first.outcome, flaky)
        return self._cold[step]

    def _after_other_work(self, whole: Step, case: Case, outcome: Outcome, against_cold: bool) -> Observation:
        step = whole.only(case)
        if outcome.outputs is not None:
            outcome = dataclasses.replace(outcome, outputs=whole.share_of(case, outcome.outputs))
        verdict = self._verdict(step, outcome)
        has_cold_result = against_cold and step.draw < case.cold_draws and not step.dynamic
        # A graph of two cases may be placed otherwise than either alone, so its refusal says nothing.
        is_comparable = has_cold_result and (outcome.outputs is not None or step == whole)
        if not verdict.status.fails and not is_comparable:
            return Observation(outcome, verdict)
        difference = self.difference(step, outcome, self.cold(step).outcome)
        if not difference:
            return Observation(outcome, self.cold(step).verdict)
        cold = self._cold_twice(step).verdict
        if cold.status is Status.FLAKY:
            return Observation(outcome, cold)
        # Where only the oracle's numbers are in doubt, the target can still be held to its own.
        if cold.status is not Status.PASS and not (cold.status is Status.ORACLE_SUSPECT and cold.oracle):
            return Observation(outcome, verdict)
        detail = verdict.message if verdict.status.fails else f"not bit for bit the same: {difference}"
        message = f"right when cold, but not after other work: {detail}"
        return Observation(
            outcome, dataclasses.replace(verdict, status=Status.STATE_DEPENDENT, message=message)
        )

    def _verdict(self, step: Step, outcome: Outcome) -> Verdict:
        if (
            step.dynamic
            and outcome.failure is Status.ERROR
            and self._oracle.refuses(step.source(), step.feeds())
        ):
            return Verdict(Status.UNSUPPORTED, f"the op needs fixed extents: {outcome.message}")
        must_reject, wide_sums = step.cases[0].must_reject, self.rig.target.wide_sums
        return judge(outcome, self.truth(step), must_reject=must_reject, wide_sums=wide_sums)

    def difference(self, step: Step, outcome: Outcome, baseline: Outcome) -> str:
        """How two runs of one step differ, if they do anywhere that the result is specified."""
        if outcome.outputs is None or baseline.outputs is None:
            endings = [run.failure or "a result" for run in (outcome, baseline)]
            return "" if endings[0] == endings[1] else f"{endings[0]} in place of {endings[1]}"
        if step.cases[0].must_reject or not are_tensors(outcome.outputs):
            return ""
        verdict = compare(outcome.outputs, baseline.outputs, [0.0] * len(baseline.outputs))
        if verdict.status is Status.MISMATCH:
            bounds = self.truth(step).bounds(self.rig.target.wide_sums)
            if not isinstance(bounds, str):
                open_only = [np.where(np.isinf(bound), np.inf, 0.0) for bound in bounds]
                verdict = compare(outcome.outputs, baseline.outputs, open_only)
        return verdict.message if verdict.status is Status.MISMATCH else ""

    def last_of(self, steps: Sequence[Step], case: Case) -> Result | None:
        """The result for `case` in the last of `steps`, run as a trial of their own."""
        trial = dataclasses.replace(Trial.of(*steps), against_cold=len(steps) <= 2)
        return next((r for r in self.run(trial) if r.index == len(steps) - 1 and r.case == case), None)
