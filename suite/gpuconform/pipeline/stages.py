"""The stages that every command's trials pass through: execute, judge, confirm, assess and store."""

import functools
import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from gpuconform.analysis import causes, evidence, findings, kernels
from gpuconform.analysis.hunt import Hunt
from gpuconform.core.configuration import SIMULATED, Toggle
from gpuconform.core.finding import WORSE, Assessment
from gpuconform.core.status import Status
from gpuconform.core.tally import Tally
from gpuconform.pipeline.job import Job
from gpuconform.pipeline.picking import picked
from gpuconform.planning.plan import MIXED, Batch
from gpuconform.report.replay import replay_command
from gpuconform.store import rows
from gpuconform.store.evidence import pack
from gpuconform.store.files import Row
from gpuconform.targets import registry
from gpuconform.targets.toggles import IN_THE_SIMULATOR

_REFERENCE = "reference"


def run_batch(job: Job, batch: Batch, hunt: Hunt | None = None) -> Tally:
    hunt = hunt or Hunt()
    assessed = store(job, batch, _until_given_up(job, assessed_trials(job, batch, hunt)))
    tally = Tally.of(batch.target, assessed, conclude(job, batch, assessed), hunt.notes)
    return replace(tally, gave_up=job.has_given_up)


def _until_given_up(job: Job, trials: Iterator[list[Assessment]]) -> Iterator[list[Assessment]]:
    while not job.has_given_up and (assessed := next(trials, None)) is not None:
        unexpected = (each.result for each in assessed if not each.expected)
        job.new_hangs |= {result.case.id for result in unexpected if result.status is Status.TIMEOUT}
        yield assessed


def assessed_trials(job: Job, batch: Batch, hunt: Hunt | None = None) -> Iterator[list[Assessment]]:
    """The batch's trials and then the hunt's. Each is executed, judged, confirmed and assessed in turn."""
    job.turn_to(batch)
    examiner, assessor, hunt = job.examiner(batch.target, batch.toggle), job.assessor(batch), hunt or Hunt()
    # The simulator has the same keys as the default toggle, whose hunt is enough.
    hunts = job.plan.hunts and batch.toggle != SIMULATED and not examiner.executor.toggle.lowers
    for trial in itertools.chain(picked(job, batch).trials, hunt.trials() if hunts else ()):
        results = examiner.results(trial)
        hunt.see(trial, results)
        yield assessor.assess([*results, *(result.again for result in results if result.again)])


def store(job: Job, batch: Batch, trials: Iterable[list[Assessment]]) -> list[Assessment]:
    """Trial by trial, so that a killed run keeps those that it finished."""
    writer, stored = job.writers[batch.target], []
    shared = job.identity.origin(batch.target) | {"toggle": job.plan.toggles[batch.target][batch.toggle].name}
    for assessed in trials:
        stored += assessed
        mixed = batch.op == MIXED and not any(each.result.trial.against_cold for each in assessed)
        writer.add([shared | {"mixed": mixed} | rows.result_row(each) for each in assessed])
    return stored


def conclude(job: Job, batch: Batch, assessed: Iterable[Assessment]) -> list[Row]:
    """One finding for each cause, shrunk and with its evidence."""
    return [_finding_row(job, batch, members) for members in findings.by_cause(assessed).values()]


def _finding_row(job: Job, batch: Batch, members: Sequence[Assessment]) -> Row:
    examiner = job.examiner(batch.target, batch.toggle)
    finding = findings.of(members, examiner.last_of, functools.partial(job.assessors.is_clean, batch))
    smallest = finding.smallest
    if not all(member.expected for member in members):
        passing = kernels.nearest_passing(smallest, examiner)
        finding = replace(
            finding, dispatches=kernels.dispatches_of(smallest, examiner), nearest_passing=passing
        )
    if SIMULATED in job.plan.toggles[batch.target] and causes.is_worth_simulating(finding):
        toggle = examiner.executor.toggle.plus(IN_THE_SIMULATOR)
        in_simulator = job.examiners.of(examiner.executor.target, toggle)
        finding = causes.with_simulation(finding, in_simulator.last_of(smallest.steps, smallest.case))
    if batch.target != _REFERENCE:
        there = job.examiners.of(registry.resolve(_REFERENCE), Toggle()).last_of(
            smallest.steps, smallest.case
        )
        finding = replace(finding, reference_status=there.status.value if there else "")
    row = job.identity.origin(batch.target) | rows.finding_row(finding, examiner.executor.toggle)
    # A case that has grown worse fails on a sound build too, so only its entry tells the two apart.
    ignoring_known = smallest.status.fails and not row["differs"].startswith(WORSE)
    return row | {
        "replay": replay_command(
            job.plan.settings, batch.target, batch.toggle, smallest.steps, ignoring_known
        ),
        "evidence": pack(evidence.collect(smallest, examiner, job.identity.found[batch.target])),
    }
