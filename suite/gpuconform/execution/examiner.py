"""Gathers what the judge needs for each step of a trial: its observation, the truth, and cold runs."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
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
    def __init__(
        self, executor: Executor, oracle: Oracle, is_known: Callable[[Result], bool] | None = None
    ) -> None:
        """A failure that `is_known` needs no context of its own to be believed."""
        self.executor, self._oracle, self._is_known = executor, oracle, is_known
        self.promised = executor.target.precision(executor.toggle.options)
        self._alone: dict[Step, Result] = {}
        self._captured: dict[Case, list[Result]] = {}
        self._expected: list[Trial] = []
        self._strays: list[list[Step]] = []
        self._deaths_reported: set[Case] = set()

    def truth(self, step: Step) -> Truth:
        return Truth() if step.case.must_reject else self._oracle.truth(step.case, step.draw, self.promised)

    def second_opinion(self, step: Step) -> Truth:
        return self._oracle.in_numpy(step.case, step.draw, self.promised.rotary_offset)

    def alone(self, step: Step) -> Result:
        """One case from a cold cache. Under capture that takes several runs, and gives the first to fail."""
        if step.captured:
            return self._under_capture(step.case) or self.alone(step.uncaptured)
        if step not in self._alone:
            result = self._cold_result(step, self.executor.cold(step))
            if _casts_doubt(result):
                result = self._if_known(step, result.observation) or self._in_a_fresh_context(result)
            self._alone[step] = result
        return self._alone[step]

    def _under_capture(self, case: Case) -> Result | None:
        if case not in self._captured:
            self._captured[case] = self.results(Trial.of(*modes.under_capture(case)))
        results = self._captured[case]
        return next((r for r in results if r.status.fails), results[-1] if results else None)

    def expect(self, trials: Sequence[Trial]) -> None:
        """Lets these share contexts. Which steps of a longer one can run is known only from cold results."""
        self.executor.expect(trial.steps for trial in trials if trial.mode is Mode.COLD)
        self._expected += [trial for trial in trials if trial.mode is not Mode.COLD]

    def results(self, trial: Trial, *, should_fail: bool = False) -> list[Result]:
        """If it `should_fail` in its last step, only a context of its own can show that it passes."""
        if trial.mode is Mode.COLD:
            self._deaths_reported |= trial.cases
            if should_fail and not (cold := self.alone(*trial.steps)).status.fails:
                self._alone[cold.step] = self._in_a_fresh_context(cold)
            return [self.alone(*trial.steps)]
        expected, self._expected = self._expected, []
        self.executor.expect([tuple(self._runnable(other).values()) for other in expected])
        steps = self._runnable(trial)
        packed = self.executor.packed(tuple(steps.values()))
        judged = self._judged(trial, steps, packed.observed) if packed else []
        last = len(trial.steps) - 1
        seems_fixed = should_fail and not any(r.status.fails for r in judged if r.index == last)
        if not packed or (packed.after and (seems_fixed or any(map(self._differs_anew, judged)))):
            judged = self._judged(trial, steps, self.executor.run(list(steps.values())))
        left_out = ((n, step) for n, step in enumerate(trial.steps) if n not in steps and not step.captured)
        colds = ((n, self.alone(Step.of(case))) for n, step in left_out for case in step.cases)
        stand_ins = [replace(c, trial=trial, index=n, alone=c) for n, c in colds if self._stands_in(c)]
        return sorted(judged + stand_ins, key=lambda result: result.index)

    def take_strays(self) -> Iterator[list[Result]]:
        """Each case that failed among its neighbours in a context but not alone, after them once more."""
        while self._strays:
            *history, step = self._strays.pop()
            if self.executor.target.is_spoilt_by_errors:
                ran = zip(history, self.executor.run(history), strict=True)
                history = [earlier for earlier, seen in ran if seen.failure is not Status.ERROR]
            trial = Trial(
                f"{step} after its neighbours", Mode.REORDERED, (*history, step), against_cold=False
            )
            seen = self.executor.run(trial.steps)[-1]
            result = self._after_other_work(trial, len(history), step.case, seen)
            if result.status.fails:
                yield [result]

    def _cold_result(self, step: Step, seen: Observation) -> Result:
        return Result(Trial.of(step), 0, step.case, *self._against_oracle(step, seen))

    def _if_known(self, step: Step, seen: Observation) -> Result | None:
        if self._is_known is None:
            return None
        cold = self._cold_result(step, self.executor.explained(step, seen))
        return cold if self._is_known(cold) else None

    def _in_a_fresh_context(self, cold: Result) -> Result:
        packed = self.executor.packed((cold.step,))
        fresh = self._cold_result(cold.step, self.executor.fresh(cold.step))
        if packed and cold.status.fails and not fresh.status.fails:
            self._strays.append([*itertools.chain(*packed.after), cold.step])
        return fresh

    def _runnable(self, trial: Trial) -> dict[int, Step]:
        return {n: step for n, step in enumerate(trial.steps) if self._can_run(step, trial)}

    def _judged(self, trial: Trial, places: Iterable[int], observed: Sequence[Observation]) -> list[Result]:
        return [
            self._after_other_work(trial, index, case, seen)
            for index, seen in zip(places, observed, strict=True)
            for case in trial.steps[index].cases
        ]

    def last_of(self, steps: Sequence[Step], case: Case) -> Result | None:
        """The result for `case` in the last of `steps`, run as a trial of their own."""
        results = self.results(replace(Trial.of(*steps), against_cold=len(steps) <= 2))
        return next((r for r in results if r.index == len(steps) - 1 and r.case == case), None)

    def can_capture(self, case: Case) -> bool:
        outputs = self.executor.cold(Step.of(case)).outputs
        return outputs is not None and are_tensors(outputs) and can_be_captured(case, outputs)

    def _can_run(self, step: Step, trial: Trial) -> bool:
        """A case that kills its worker has its one row, and would only cut the history short."""
        if step.captured:
            return self.can_capture(step.case)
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
        return seen, judge.decide(judge.AGAINST_THE_ORACLE, judge.Answer(seen, truth, step.case.must_reject))

    def _after_other_work(self, trial: Trial, index: int, case: Case, seen: Observation) -> Result:
        whole = trial.steps[index]
        step = whole.only(case)
        if seen.outputs is not None:
            seen = replace(seen, outputs=whole.share_of(case, seen.outputs))
        result = Result(trial, index, case, *self._against_oracle(step, seen))
        has_cold_result = trial.against_cold and step.draw < case.cold_draws and not step.dynamic
        # A graph of two cases may be placed otherwise than either alone, so its refusal says nothing.
        is_comparable = has_cold_result and (seen.outputs is not None or step == whole) and not seen.lacks
        if is_comparable:
            return self._held_to_cold(result)
        if not result.status.fails:
            return result
        step = step.uncaptured
        if step not in self._alone and len(whole.cases) == 1 and (known := self._if_known(step, seen)):
            self._alone[step] = known
        return self._held_to_cold(result)

    def _held_to_cold(self, result: Result) -> Result:
        step = result.step.only(result.case).uncaptured
        held = self._beside(result, self.alone(step))
        if not self._differs_anew(held):
            return held
        self._alone[step] = self._in_a_fresh_context(self.alone(step))
        return self._beside(result, self.alone(step), twice=True)

    def _differs_anew(self, result: Result) -> bool:
        return result.differs and not (self._is_known and self._is_known(result))

    def _beside(self, result: Result, alone: Result, *, twice: bool = False) -> Result:
        """With `twice`, a second cold run tells whether the step varies by itself."""
        history = judge.History(result.verdict, alone.verdict, self._difference(result.observation, alone))
        if twice and history.difference and history.is_right_when_cold:
            again = self.executor.fresh(alone.step, 1)
            history = replace(history, cold_variation=self._difference(again, alone))
        return replace(
            result,
            verdict=judge.decide(judge.AFTER_OTHER_WORK, history),
            alone=alone,
            differs=bool(history.difference),
            clash=judge.clash(result.observation, alone.observation) if history.difference else None,
        )

    def _difference(self, seen: Observation, alone: Result) -> str:
        cold, has_outputs = alone.observation, not (seen.failure or alone.observation.failure)
        if has_outputs and alone.case.must_reject:
            return ""
        return judge.difference(seen, cold, self.truth(alone.step) if has_outputs else Truth())


def _casts_doubt(cold: Result) -> bool:
    """Whether what shared its context may have had a say."""
    return cold.status.fails or bool(cold.verdict.flaws)
