"""Gives a mutant the run of its op that `gpuconform run --op` would, up to the first unexpected result."""

import contextlib
import itertools
import threading
import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from gpuconform.analysis import hunt
from gpuconform.app.mutants import node_tests
from gpuconform.app.mutants.fate import Catch, Fate, Outcome
from gpuconform.core.configuration import DEFAULT
from gpuconform.core.finding import Assessment
from gpuconform.core.status import Mode
from gpuconform.core.trial import Trial
from gpuconform.core.verdict import Result, Truth
from gpuconform.execution import judge
from gpuconform.execution.workers import Workers
from gpuconform.pipeline import stages
from gpuconform.pipeline.job import Identity, Job
from gpuconform.planning.plan import Batch, Plan
from gpuconform.targets.mutant import CannotRun, Mutant, Planted


class Trier:
    """For one thread. Its `sound` job, of the target as it is, tells what is a mutant's doing."""

    def __init__(self, sound: Job, workers: Workers, stopped: threading.Event) -> None:
        self._sound, self._workers, self._stopped = sound, workers, stopped
        [self._target] = sound.plan.targets

    def close(self) -> None:
        self._sound.close()

    def fate_of(self, mutant: Mutant) -> Fate:
        started = time.perf_counter()
        try:
            with mutant.planted() as planted, self._workers_for(planted) as workers:
                fate = self._tried(mutant, planted, workers)
        except CannotRun as reason:
            fate = Fate(mutant, Outcome.NOT_RUN, explanation=str(reason))
        return replace(fate, seconds=time.perf_counter() - started)

    def _workers_for(self, planted: Planted) -> contextlib.AbstractContextManager[Workers]:
        if planted.target == self._target:
            return contextlib.nullcontext(self._workers)
        return contextlib.closing(Workers(self._workers.step_timeout, in_turns=False))

    def _tried(self, mutant: Mutant, planted: Planted, workers: Workers) -> Fate:
        self._sound.forget()
        job, accepted = self._job(planted, workers), dict[str, Assessment]()
        catch = self._first_catch(job, planted, accepted)
        executors = job.examiner(planted.target).executor, self._sound.examiner(self._target).executor
        fate = Fate(mutant, Outcome.CAUGHT, planted.op, catch, "", node_tests.catch(planted.op, *executors))
        return fate if catch else self._uncaught(fate, accepted)

    def _job(self, planted: Planted, workers: Workers) -> Job:
        settings = replace(
            self._sound.plan.settings,
            targets=(planted.target,),
            ops=(planted.op,),
            options=tuple(planted.options.items()),
        )
        found = {planted.target: self._sound.identity.found[self._target]}
        return Job(Plan(settings), Identity(settings, "", found), workers, self._sound.oracle)

    def _first_catch(self, job: Job, planted: Planted, accepted: dict[str, Assessment]) -> Catch | None:
        """It adds to `accepted` the cold results that were no catch."""
        for batch, assessed in itertools.chain(_witnessed(job, planted), _assessed_trials(job)):
            if self._stopped.is_set():
                raise KeyboardInterrupt
            trial = assessed[0].result.trial
            if (red := next((a.result for a in assessed if not a.expected), None)) and self._is_green(
                batch, trial
            ):
                under = "" if batch.toggle == DEFAULT else f" under {batch.toggle}"
                return Catch(f"{trial.mode}{under}", red.case.id, red.status.value)
            if batch.toggle == DEFAULT and trial.mode is Mode.COLD:
                accepted[trial.id] = assessed[0]
        return None

    def _is_green(self, batch: Batch, trial: Trial) -> bool:
        """Whether the same trial has nothing unexpected without the fault."""
        results = self._sound.examiner(self._target, batch.toggle).results(trial)
        assessor = self._sound.assessor(replace(batch, target=self._target))
        return all(assessment.expected for assessment in assessor.assess(results))

    def _uncaught(self, fate: Fate, accepted: dict[str, Assessment]) -> Fate:
        excuses = Counter(_excuse(a) for a in accepted.values() if self._is_changed(a.result))
        if not excuses and fate.mutant.why_equivalent and not fate.caught_by_node_tests:
            return replace(fate, outcome=Outcome.EQUIVALENT, explanation=fate.mutant.why_equivalent)
        how = "".join(f"; {count} {excuse}" for excuse, count in excuses.most_common())
        explanation = f"it changes {excuses.total()} of the {len(accepted)} cold results of {fate.op}{how}"
        return replace(fate, outcome=Outcome.SURVIVED, explanation=explanation)

    def _is_changed(self, result: Result) -> bool:
        sound = self._sound.examiner(self._target).executor.cold(result.step)
        return bool(judge.difference(result.observation, sound, Truth()))


def _witnessed(job: Job, planted: Planted) -> Iterator[tuple[Batch, list[Assessment]]]:
    """The witness's cold trial, if it is one of the run's own."""
    batch = Batch(planted.target, DEFAULT, planted.op)
    for trial in job.trials(batch):
        if trial.id == planted.witness:
            yield batch, job.assessor(batch).assess(job.examiner(batch.target).results(trial))


def _assessed_trials(job: Job) -> Iterator[tuple[Batch, list[Assessment]]]:
    for batch in job.plan.batches():
        job.turn_to(batch)
        assessor = job.assessor(batch)
        yield from ((batch, assessor.assess(results)) for results in _results_of(job, batch) if results)


def _results_of(job: Job, batch: Batch) -> Iterator[list[Result]]:
    """Trial by trial: those of the plan, and then the hunt's."""
    seen = []
    for results in stages.planned_results(job, batch):
        seen += results
        yield results
    tried, _ = hunt.confirm(
        stages.suspects_among(job, seen), job.examiner(batch.target, batch.toggle).results
    )
    yield from tried.values()


def _excuse(assessment: Assessment) -> str:
    if not assessment.expected:
        return "unexpected without it too"
    if assessment.cause:
        return f"taken for the known fault {assessment.cause.finding_id}"
    return f"with the status {assessment.result.status}"
