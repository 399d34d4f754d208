"""The stage `confirm`, which alone decides what runs a second time. It goes only by what was observed.

A second run adds to what is known of a failure, and never takes it away.
"""

import functools
from collections.abc import Sequence
from dataclasses import replace

from gpuconform.core import signatures
from gpuconform.core.observation import Ending
from gpuconform.core.sameness import is_same
from gpuconform.core.status import Status
from gpuconform.core.trial import Step
from gpuconform.core.verdict import Result
from gpuconform.execution.executor import Executor
from gpuconform.execution.grader import Grader


class Confirmer:
    def __init__(self, executor: Executor, grader: Grader) -> None:
        self._executor, self._grader = executor, grader
        self._cold_again = functools.cache(lambda step: executor.run([step])[0])

    def cold(self, result: Result, before: str) -> Result:
        """`before` names what ran last, in the context before this one."""
        if explained := self._explained(result):
            return explained
        if not self._needs_rerun(result):
            return result
        second = replace(result.trial, id=f"{result.trial.id} again")
        again = self._grader.against_oracle(second, 0, result.case, self._cold_again(result.step))
        if not again.status.fails:
            return _flaky(result, before)
        if is_same(signatures.of(result), signatures.of(again)):
            return result
        # Each failure has its row, so that a listed one cannot stand for a new one.
        return replace(result, again=replace(again, alone=result, differs=True))

    def after_other_work(self, results: Sequence[Result], steps: dict[int, Step]) -> list[Result]:
        """`steps` are those of the results' trial that ran, by their place in it."""
        replay = functools.cache(lambda: dict(zip(steps, self._executor.run([*steps.values()]), strict=True)))
        confirmed = []
        for result in map(self._beside_second_cold_run, results):
            # The wrong shader under its key is proof enough.
            if result.alone and _fails_only_now(result) and not result.clash and self._needs_rerun(result):
                seen = replay()[result.index]
                again = self._grader.against_oracle(result.trial, result.index, result.case, seen)
                if not self._grader.against_cold(again, result.alone).status.fails:
                    result = _flaky(result, str(result.steps[-2]) if result.index else "")
            confirmed.append(result)
        return confirmed

    def _needs_rerun(self, result: Result) -> bool:
        is_dear = (
            result.status is Status.TIMEOUT or result.case.path or self._executor.target.is_heavy(result.case)
        )
        is_settled = result.status in (Status.FLAKY, Status.HAZARD) or result.observation.is_simulated
        return result.status.fails and not is_settled and not is_dear

    def _beside_second_cold_run(self, result: Result) -> Result:
        """A step that differs from its cold result may do so whatever ran before."""
        if result.status is not Status.STATE_DEPENDENT or result.alone is None:
            return result
        own = self._grader.share_against_oracle(result.trial, result.index, result.case, result.observation)
        return self._grader.against_cold(own, result.alone, self._cold_again(result.alone.step))

    def _explained(self, result: Result) -> Result | None:
        """An error or a crash that comes back under the options which make the target tell its real cause."""
        seen, options = result.observation, self._executor.target.explaining_options
        if (
            seen.ending not in (Ending.ERROR, Ending.CRASH)
            or options.items() <= self._executor.toggle.options.items()
        ):
            return None
        [again] = self._executor.with_options(options).run([result.step])
        if again.failure is not Status.ERROR:
            return result if again.failure is seen.failure else None
        return self._grader.against_oracle(
            result.trial, 0, result.case, replace(seen, explanation=again.message)
        )


def _fails_only_now(result: Result) -> bool:
    return result.differs and result.alone is not None and not result.alone.status.fails


def _flaky(result: Result, before: str) -> Result:
    message = f"it failed once{before and f', after {before},'} and not again: {result.verdict.message}"
    return replace(
        result, verdict=replace(result.verdict, status=Status.FLAKY, message=message, seen_as=result.status)
    )
