"""Gives a mutant the trials of a profile that can meet its fault, up to the first unexpected result."""

import threading
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace

from gpuconform.analysis.hunt import Hunt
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
from gpuconform.pipeline.mutants.reach import Reach
from gpuconform.pipeline.starting import batches_of
from gpuconform.planning.plan import MIXED, Batch, Plan
from gpuconform.targets.mutant import CannotRun, Mutant, Planted


class MutantRunner:
    """For one thread. Its `sound` job, of the target as it is, tells what is a mutant's doing."""

    def __init__(self, sound: Job, reach_by_profile: Mapping[str, Reach], stopped: threading.Event) -> None:
        self._sound, self._reach_by_profile, self._stopped = sound, reach_by_profile, stopped
        [self._target] = sound.plan.targets

    def fates_of(self, mutant: Mutant) -> list[Fate]:
        """One for each profile."""
        fates: list[Fate] = []
        try:
            with mutant.planted() as planted:
                for profile in self._reach_by_profile:
                    started, hint = time.perf_counter(), fates[-1].catch if fates else None
                    fate = self._tried(Fate(mutant, profile), planted, hint)
                    fates.append(replace(fate, seconds=time.perf_counter() - started))
                if planted.target != self._target:
                    self._sound.examiners.workers.close(planted.target)
        except CannotRun as reason:
            return [Fate(mutant, profile, explanation=str(reason)) for profile in self._reach_by_profile]
        return fates

    def _tried(self, fate: Fate, planted: Planted, hint: Catch | None) -> Fate:
        """What caught it in another profile goes first, which only saves time."""
        job, reach = self._job(planted, fate.profile), self._reach_by_profile[fate.profile]
        batches = reach.batches_with(planted.edited_text) if planted.edited_text else _op_by_op(job, planted)
        accepted: list[tuple[Batch, Assessment]] = []
        for batch, assessed in self._assessed_trials(job, _hinted_first(batches, hint)):
            if catch := self._catch_among(batch, assessed):
                return self._with_node_tests(
                    replace(fate, outcome=Outcome.CAUGHT, op=batch.op, catch=catch), job
                )
            accepted += ((batch, each) for each in assessed)
        made = {shader.source for _, each in accepted for shader in each.result.observation.shaders}
        if planted.edited_text and made <= reach.sources:
            return replace(fate, explanation=fate.mutant.description)
        return self._survivor(self._with_node_tests(replace(fate, op=accepted[0][0].op), job), accepted)

    def _job(self, planted: Planted, profile: str) -> Job:
        """It is held to the sound target's known faults."""
        settings = replace(
            self._sound.plan.settings,
            targets=(planted.target,),
            ops=planted.ops,
            options=tuple(planted.options.items()),
            profile=profile,
        )
        found = {planted.target: self._sound.identity.found[self._target]}
        self._sound.examiners.found |= found
        return Job(Plan(settings), Identity(settings, "", found), self._sound.examiners)

    def _assessed_trials(
        self, job: Job, batches: Iterable[Batch]
    ) -> Iterator[tuple[Batch, list[Assessment]]]:
        [mutated] = job.plan.targets
        # As in a run, the default toggle's hunt also pairs the cases of different ops.
        across_ops = Hunt()
        for batch in batches:
            hunt = across_ops if batch.toggle == DEFAULT else None
            for assessed in stages.assessed_trials(job, replace(batch, target=mutated), hunt):
                if self._stopped.is_set():
                    raise KeyboardInterrupt
                yield batch, assessed

    def _catch_among(self, batch: Batch, assessed: list[Assessment]) -> Catch | None:
        red = next((each.result for each in assessed if not each.expected), None)
        if red is None or not self._is_green_when_sound(batch, red.trial):
            return None
        under = "" if batch.toggle == DEFAULT else f" under {batch.toggle}"
        return Catch(f"{red.trial.mode}{under}", red.case.id, red.status.value)

    def _is_green_when_sound(self, batch: Batch, trial: Trial) -> bool:
        same = replace(batch, target=self._target, trials=[trial])
        return all(assessment.expected for assessment in next(stages.assessed_trials(self._sound, same), []))

    def _with_node_tests(self, fate: Fate, job: Job) -> Fate:
        examiners = job.examiner(*job.plan.targets), self._sound.examiner(self._target)
        return replace(fate, caught_by_node_tests=node_tests.catch(fate.op, *examiners))

    def _survivor(self, fate: Fate, accepted: list[tuple[Batch, Assessment]]) -> Fate:
        colds = [a for batch, a in accepted if batch.toggle == DEFAULT and a.result.trial.mode is Mode.COLD]
        excuses = Counter(_excuse(each) for each in colds if self._is_changed(each.result))
        if not excuses and fate.mutant.why_equivalent and not fate.caught_by_node_tests:
            return replace(fate, outcome=Outcome.EQUIVALENT, explanation=fate.mutant.why_equivalent)
        how = "".join(f"; {count} {excuse}" for excuse, count in excuses.most_common())
        ops = ", ".join(dict.fromkeys(each.result.case.op for each in colds))
        changes = f"it changes {excuses.total()} of the {len(colds)} cold results of {ops}{how}"
        explanation = ": ".join(filter(None, [changes, fate.mutant.description]))
        return replace(fate, outcome=Outcome.SURVIVED, explanation=explanation)

    def _is_changed(self, result: Result) -> bool:
        sound = self._sound.examiner(self._target).alone(result.step)
        return bool(judge.difference(result.observation, sound.observation, Truth()))


def _op_by_op(job: Job, planted: Planted) -> list[Batch]:
    order = [*planted.ops, MIXED]
    return sorted(batches_of(job), key=lambda b: (b.toggle != planted.likeliest_toggle, order.index(b.op)))


def _hinted_first(batches: Iterable[Batch], hint: Catch | None) -> list[Batch]:
    def lacks_hint(trial: Trial) -> bool:
        return hint is None or all(case.id != hint.case_id for case in trial.cases)

    ordered = (replace(batch, trials=sorted(batch.trials, key=lacks_hint)) for batch in batches)
    return sorted(ordered, key=lambda batch: (all(map(lacks_hint, batch.trials)), batch.real_size))


def _excuse(assessment: Assessment) -> str:
    if not assessment.expected:
        return "unexpected without it too"
    if assessment.cause:
        return f"taken for the known fault {assessment.cause.finding_id}"
    return f"with the status {assessment.result.status}"
