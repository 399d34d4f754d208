"""Gathers what the judge needs for each step of a trial: its observation, the truth, and cold runs."""

from collections.abc import Sequence
from dataclasses import replace

from gpuconform.core.observation import Ending, Observation
from gpuconform.core.status import Mode, Status
from gpuconform.core.trial import Step, Trial
from gpuconform.core.verdict import Result, Truth, Verdict
from gpuconform.execution import judge
from gpuconform.execution.executor import Executor
from gpuconform.numerics.compare import are_tensors
from gpuconform.oracle.client import Oracle
from gpuconform.planning import modes
from gpuconform.planning.programs import can_be_captured, feeds_of, source_of
from gpuconform_cases.case import Case


class Examiner:
    def __init__(self, executor: Executor, oracle: Oracle) -> None:
        self.executor, self._oracle = executor, oracle
        self.promised = executor.target.precision(executor.toggle.options)
        self._alone: dict[Step, Result] = {}
        self._deaths_reported: set[Case] = set()

    def truth(self, step: Step) -> Truth:
        return Truth() if step.case.must_reject else self._oracle.truth(step.case, step.draw, self.promised)

    def second_opinion(self, step: Step) -> Truth:
        return self._oracle.in_numpy(step.case, step.draw)

    def alone(self, step: Step) -> Result:
        """One case from a cold cache. Under capture that takes several runs, and gives the first to fail."""
        if step.captured:
            results = self.results(Trial.of(*modes.under_capture(step.case)))
            return next(
                (r for r in results if r.status.fails),
                results[-1] if results else self.alone(step.uncaptured),
            )
        if step not in self._alone:
            seen = self.executor.cold(step)
            self._alone[step] = Result(Trial.of(step), 0, step.case, *self._against_oracle(step, seen))
        return self._alone[step]

    def results(self, trial: Trial) -> list[Result]:
        if trial.mode is Mode.COLD:
            self._deaths_reported |= trial.cases
            return [self.alone(*trial.steps)]
        places = [n for n, step in enumerate(trial.steps) if self._can_run(step, trial)]
        observed = dict(zip(places, self.executor.run([trial.steps[n] for n in places]), strict=True))
        results = []
        for index, step in enumerate(trial.steps):
            for case in step.cases:
                if index in observed:
                    results.append(self._after_other_work(trial, index, case, observed[index]))
                elif not step.captured and self._stands_in(cold := self.alone(Step.of(case))):
                    results.append(replace(cold, trial=trial, index=index, alone=cold))
        return results

    def last_of(self, steps: Sequence[Step], case: Case) -> Result | None:
        """The result for `case` in the last of `steps`, run as a trial of their own."""
        results = self.results(replace(Trial.of(*steps), against_cold=len(steps) <= 2))
        return next((r for r in results if r.index == len(steps) - 1 and r.case == case), None)

    def _can_run(self, step: Step, trial: Trial) -> bool:
        """A case that kills its worker has its one row, and would only cut the history short."""
        if step.captured:
            outputs = self.executor.cold(Step.of(step.case)).outputs
            return outputs is not None and are_tensors(outputs) and can_be_captured(step.case, outputs)
        if not trial.against_cold:
            return True
        colds = [self.executor.cold(Step.of(case)) for case in step.cases]
        if len(colds) > 1:
            return all(cold.ending is Ending.RESULT for cold in colds)
        return colds[0].failure in (None, Status.ERROR)

    def _stands_in(self, cold: Result) -> bool:
        """Whether the cold result takes the place of a step that was left out."""
        if cold.status.kills_worker and cold.case not in self._deaths_reported:
            self._deaths_reported.add(cold.case)
            return True
        return cold.status is Status.UNSUPPORTED

    def _against_oracle(self, step: Step, seen: Observation) -> tuple[Observation, Verdict]:
        is_error = seen.failure is Status.ERROR
        if step.dynamic and is_error and self._oracle.refuses(source_of(step), feeds_of(step)):
            message = f"the op needs fixed extents: {seen.message}"
            seen = replace(seen, ending=Ending.UNSUPPORTED, message=message, lacks="symbolic extents")
        truth = self.truth(step) if is_error or not seen.failure else Truth()
        answer = judge.Answer(seen, truth, step.case.must_reject)
        verdict = judge.decide(judge.AGAINST_THE_ORACLE, answer)
        return seen, verdict

    def _after_other_work(self, trial: Trial, index: int, case: Case, seen: Observation) -> Result:
        whole = trial.steps[index]
        step = whole.only(case)
        if seen.outputs is not None:
            seen = replace(seen, outputs=whole.share_of(case, seen.outputs))
        result = Result(trial, index, case, *self._against_oracle(step, seen))
        has_cold_result = trial.against_cold and step.draw < case.cold_draws and not step.dynamic
        # A graph of two cases may be placed otherwise than either alone, so its refusal says nothing.
        is_comparable = has_cold_result and (seen.outputs is not None or step == whole) and not seen.lacks
        return self._held_to_cold(result) if is_comparable or result.status.fails else result

    def _held_to_cold(self, result: Result) -> Result:
        step = result.step.only(result.case).uncaptured
        alone = self.alone(step)
        history = judge.History(result.verdict, alone.verdict, self._difference(result.observation, alone))
        if history.difference and history.is_right_when_cold:
            history = replace(history, cold_variation=self._difference(self.executor.cold(step, 1), alone))
        clash = judge.clash(result.observation, alone.observation) if history.difference else None
        return replace(
            result, verdict=judge.decide(judge.AFTER_OTHER_WORK, history), alone=alone, clash=clash
        )

    def _difference(self, seen: Observation, alone: Result) -> str:
        cold, has_outputs = alone.observation, not (seen.failure or alone.observation.failure)
        if has_outputs and alone.case.must_reject:
            return ""
        return judge.difference(seen, cold, self.truth(alone.step) if has_outputs else Truth())
