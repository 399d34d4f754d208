"""Fetches what the judge needs, and gives its verdict as a result. It runs nothing on a target."""

from dataclasses import replace

from gpuconform.core.configuration import Precision
from gpuconform.core.observation import Ending, Observation
from gpuconform.core.status import Status
from gpuconform.core.trial import Step, Trial
from gpuconform.core.verdict import Result, Truth
from gpuconform.execution import judge
from gpuconform.oracle.client import Oracle
from gpuconform.planning.programs import feeds_of, source_of
from gpuconform_cases.case import Case


class Grader:
    def __init__(self, oracle: Oracle, promised: Precision) -> None:
        self._oracle, self._promised = oracle, promised

    def truth(self, step: Step) -> Truth:
        return Truth() if step.case.must_reject else self._oracle.truth(step.case, step.draw, self._promised)

    def against_oracle(self, trial: Trial, index: int, case: Case, seen: Observation) -> Result:
        """`seen` is of the whole step, which may hold other cases too."""
        if seen.outputs is not None:
            seen = replace(seen, outputs=trial.steps[index].share_of(case, seen.outputs))
        return self.share_against_oracle(trial, index, case, seen)

    def share_against_oracle(self, trial: Trial, index: int, case: Case, seen: Observation) -> Result:
        """`seen` has only this case's outputs, as a result's own observation does."""
        step, is_error = trial.steps[index].only(case), seen.failure is Status.ERROR
        if step.dynamic and is_error and self._oracle.refuses(source_of(step), feeds_of(step)):
            message = f"the op needs fixed extents: {seen.message}"
            seen = replace(seen, ending=Ending.UNSUPPORTED, message=message, lacks="symbolic extents")
        truth = self.truth(step) if is_error or not seen.failure else Truth()
        answer = judge.Answer(seen, truth, case.must_reject)
        return Result(trial, index, case, seen, judge.decide(judge.AGAINST_THE_ORACLE, answer))

    def against_cold(self, result: Result, cold: Result, cold_again: Observation | None = None) -> Result:
        """A second cold run tells whether the step varies by itself."""
        difference = self.difference(result.observation, cold)
        variation = self.difference(cold_again, cold) if cold_again else ""
        history = judge.History(result.verdict, cold.verdict, difference, variation)
        return replace(
            result,
            verdict=judge.decide(judge.AFTER_OTHER_WORK, history),
            alone=cold,
            differs=bool(difference),
            clash=judge.clash(result.observation, cold.observation) if difference else None,
        )

    def difference(self, seen: Observation, cold: Result) -> str:
        """How an observation differs from the cold result of its step, if it does."""
        has_outputs = not (seen.failure or cold.observation.failure)
        if has_outputs and cold.case.must_reject:
            return ""
        return judge.difference(seen, cold.observation, self.truth(cold.step) if has_outputs else Truth())
