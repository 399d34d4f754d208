"""Takes a trial through the stages execute, judge and confirm. It remembers each step's cold result."""

from collections.abc import Sequence
from dataclasses import replace

from gpuconform.core.observation import Ending, Observation
from gpuconform.core.program import Program
from gpuconform.core.status import Mode, Status
from gpuconform.core.trace import Shader
from gpuconform.core.trial import Step, Trial
from gpuconform.core.verdict import Result, Truth
from gpuconform.execution.confirm import Confirmer
from gpuconform.execution.executor import Executor
from gpuconform.execution.grader import Grader
from gpuconform.numerics.compare import are_tensors
from gpuconform.oracle.client import Oracle
from gpuconform.planning import modes
from gpuconform.planning.programs import can_be_captured
from gpuconform_cases.case import Array, Case


class Examiner:
    def __init__(self, executor: Executor, oracle: Oracle) -> None:
        self.executor, self._oracle = executor, oracle
        self.promised = executor.target.precision(executor.toggle.options)
        self._grader = Grader(oracle, self.promised)
        self._confirm = Confirmer(executor, self._grader)
        self._alone: dict[Step, Result] = {}
        self._deaths_reported: set[Case] = set()
        self._last_trial = ""

    def results(self, trial: Trial) -> list[Result]:
        if trial.mode is Mode.COLD:
            self._deaths_reported |= trial.cases
            return [self.alone(*trial.steps)]
        steps = {n: step for n, step in enumerate(trial.steps) if self._can_run(step, trial)}
        observed = self.executor.run(list(steps.values()), self._cold_outputs)
        self._last_trial = trial.id
        judged = [
            self._after_other_work(trial, index, case, seen)
            for index, seen in zip(steps, observed, strict=True)
            for case in steps[index].cases
        ]
        results = [*self._confirm.after_other_work(judged, steps), *self._stand_ins(trial, steps)]
        return sorted(results, key=lambda result: result.index)

    def alone(self, step: Step) -> Result:
        """One case from a cold cache. Under capture that takes several runs, and gives the first to fail."""
        if step not in self._alone:
            self._alone[step] = self._under_capture(step) if step.captured else self._cold(step)
        return self._alone[step]

    def shaders_seen(self) -> dict[Case, tuple[Shader, ...]]:
        """Those of each case that has run cold so far."""
        plain = (result for step, result in self._alone.items() if step == Step.of(result.case))
        return {result.case: result.observation.shaders for result in plain}

    def last_of(self, steps: Sequence[Step], case: Case) -> Result | None:
        """The result for `case` in the last of `steps`, run as a trial of their own."""
        results = self.results(replace(Trial.of(*steps), against_cold=len(steps) <= 2))
        return next((r for r in results if r.index == len(steps) - 1 and r.case == case), None)

    def truth(self, step: Step) -> Truth:
        return self._grader.truth(step)

    def second_opinion(self, step: Step) -> Truth:
        return self._oracle.in_numpy(step.case, step.draw, self.promised.rotary_offset)

    def program(self, steps: Sequence[Step]) -> Program:
        return self.executor.program(steps, self._cold_outputs)

    def can_capture(self, case: Case) -> bool:
        outputs = self.alone(Step.of(case)).observation.outputs
        return outputs is not None and are_tensors(outputs) and can_be_captured(case, outputs)

    def _cold(self, step: Step) -> Result:
        trial, [seen] = Trial.of(step), self.executor.run([step])
        before, self._last_trial = self._last_trial, trial.id
        return self._confirm.cold(self._grader.against_oracle(trial, 0, step.case, seen), before)

    def _cold_outputs(self, case: Case) -> list[Array]:
        return self.alone(Step.of(case)).observation.outputs or []

    def _under_capture(self, step: Step) -> Result:
        results = self.results(Trial.of(*modes.under_capture(step.case))) or [self.alone(step.uncaptured)]
        return next((result for result in results if result.status.fails), results[-1])

    def _after_other_work(self, trial: Trial, index: int, case: Case, seen: Observation) -> Result:
        whole = trial.steps[index]
        step = whole.only(case)
        has_cold_result = trial.against_cold and step.draw < case.cold_draws and not step.dynamic
        if (
            has_cold_result
            and step == whole
            and _has_the_outputs_of(seen, cold := self.alone(step.uncaptured))
        ):
            return Result(trial, index, case, seen, cold.verdict, cold)
        result = self._grader.against_oracle(trial, index, case, seen)
        # A graph of two cases may be placed otherwise than either alone, so its refusal says nothing.
        is_comparable = (seen.outputs is not None or step == whole) and not result.observation.lacks
        if (has_cold_result and is_comparable) or result.status.fails:
            return self._grader.against_cold(result, self.alone(step.uncaptured))
        return result

    def _can_run(self, step: Step, trial: Trial) -> bool:
        """A case that kills its worker has its one row, and would only cut the history short."""
        if step.captured:
            return self.can_capture(step.case)
        if not trial.against_cold:
            return True
        colds = [self.alone(Step.of(case)).observation for case in step.cases]
        if len(colds) > 1:
            return all(cold.ending is Ending.RESULT for cold in colds)
        return colds[0].failure in (None, Status.ERROR)

    def _stand_ins(self, trial: Trial, ran: dict[int, Step]) -> list[Result]:
        """The cold results that take the place of steps which were left out."""
        found = []
        for index, step in enumerate(trial.steps):
            for case in step.cases if index not in ran and not step.captured else ():
                cold = self.alone(Step.of(case))
                is_first_death = cold.observation.killed_worker and case not in self._deaths_reported
                if is_first_death or cold.status is Status.UNSUPPORTED:
                    self._deaths_reported.add(case)
                    found.append(replace(cold, trial=trial, index=index, alone=cold, again=None))
        return found


def _has_the_outputs_of(seen: Observation, cold: Result) -> bool:
    """Most steps repeat their cold result bit for bit, and need not be held to the oracle again."""
    own, earlier = seen.outputs, cold.observation.outputs
    if not (own and earlier and len(own) == len(earlier) and are_tensors(own) and are_tensors(earlier)):
        return False
    pairs = zip(own, earlier, strict=True)
    return seen.hazards == cold.observation.hazards and all(
        (a.dtype, a.shape, a.tobytes()) == (b.dtype, b.shape, b.tobytes()) for a, b in pairs
    )
