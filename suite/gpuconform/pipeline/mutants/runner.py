"""Gives a mutant the run of its op that `gpuconform run --op` would, up to the first unexpected result."""

import threading
import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from gpuconform.core.configuration import DEFAULT
from gpuconform.core.finding import Assessment
from gpuconform.core.status import Mode
from gpuconform.core.trial import Trial
from gpuconform.core.verdict import Result, Truth
from gpuconform.execution import judge
from gpuconform.pipeline import stages
from gpuconform.pipeline.job import Identity, Job
from gpuconform.pipeline.mutants import node_tests
from gpuconform.pipeline.mutants.fate import Catch, Fate, Outcome
from gpuconform.pipeline.starting import batches_of
from gpuconform.planning.plan import Batch, Plan
from gpuconform.targets.mutant import CannotRun, Mutant, Planted


class MutantRunner:
    """For one thread. Its `sound` job, of the target as it is, tells what is a mutant's doing."""

    def __init__(self, sound: Job, stopped: threading.Event) -> None:
        self.sound, self._stopped = sound, stopped
        [self._target] = sound.plan.targets

    def fate_of(self, mutant: Mutant) -> Fate:
        started = time.perf_counter()
        try:
            with mutant.planted() as planted:
                fate = self._tried(mutant, planted)
        except CannotRun as reason:
            fate = Fate(mutant, Outcome.NOT_RUN, explanation=str(reason))
        return replace(fate, seconds=time.perf_counter() - started)

    def _tried(self, mutant: Mutant, planted: Planted) -> Fate:
        job, accepted = self._job(planted), dict[str, Assessment]()
        try:
            catch = self._first_catch(job, planted, accepted)
            examiners = job.examiner(planted.target), self.sound.examiner(self._target)
            fate = Fate(
                mutant, Outcome.CAUGHT, planted.op, catch, "", node_tests.catch(planted.op, *examiners)
            )
            return fate if catch else self._uncaught(fate, accepted)
        finally:
            if planted.target != self._target:
                job.examiners.workers.close(job.plan.targets[planted.target])

    def _job(self, planted: Planted) -> Job:
        """It is held to the sound target's known faults."""
        settings = replace(
            self.sound.plan.settings,
            targets=(planted.target,),
            ops=(planted.op,),
            options=tuple(planted.options.items()),
        )
        found = {planted.target: self.sound.identity.found[self._target]}
        self.sound.examiners.found |= found
        return Job(Plan(settings), Identity(settings, "", found), self.sound.examiners)

    def _first_catch(self, job: Job, planted: Planted, accepted: dict[str, Assessment]) -> Catch | None:
        """It adds to `accepted` the cold results that were no catch."""
        for batch, assessed in _assessed_trials(job, planted.witness):
            if self._stopped.is_set():
                raise KeyboardInterrupt
            trial, red = assessed[0].result.trial, next((a.result for a in assessed if not a.expected), None)
            if red and self._is_green_when_sound(batch, trial):
                under = "" if batch.toggle == DEFAULT else f" under {batch.toggle}"
                return Catch(f"{trial.mode}{under}", red.case.id, red.status.value)
            if batch.toggle == DEFAULT and trial.mode is Mode.COLD:
                accepted[trial.id] = assessed[0]
        return None

    def _is_green_when_sound(self, batch: Batch, trial: Trial) -> bool:
        same = replace(batch, target=self._target, trials=[trial])
        return all(assessment.expected for assessment in next(stages.assessed_trials(self.sound, same)))

    def _uncaught(self, fate: Fate, accepted: dict[str, Assessment]) -> Fate:
        excuses = Counter(_excuse(a) for a in accepted.values() if self._is_changed(a.result))
        if not excuses and fate.mutant.why_equivalent and not fate.caught_by_node_tests:
            return replace(fate, outcome=Outcome.EQUIVALENT, explanation=fate.mutant.why_equivalent)
        how = "".join(f"; {count} {excuse}" for excuse, count in excuses.most_common())
        explanation = f"it changes {excuses.total()} of the {len(accepted)} cold results of {fate.op}{how}"
        return replace(fate, outcome=Outcome.SURVIVED, explanation=explanation)

    def _is_changed(self, result: Result) -> bool:
        sound = self.sound.examiner(self._target).alone(result.step)
        return bool(judge.difference(result.observation, sound.observation, Truth()))


def _assessed_trials(job: Job, first: str) -> Iterator[tuple[Batch, list[Assessment]]]:
    """The trial with the id `first` goes ahead of the others, which only saves time."""
    for batch in batches_of(job):
        ordered = replace(batch, trials=sorted(batch.trials, key=lambda trial: trial.id != first))
        yield from ((batch, assessed) for assessed in stages.assessed_trials(job, ordered) if assessed)


def _excuse(assessment: Assessment) -> str:
    if not assessment.expected:
        return "unexpected without it too"
    if assessment.cause:
        return f"taken for the known fault {assessment.cause.finding_id}"
    return f"with the status {assessment.result.status}"
