"""The stages that a batch passes through, in order: plan, execute, judge, analyse, store."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from gpuconform.analysis import evidence, findings, hunt
from gpuconform.core.finding import Assessment
from gpuconform.core.observation import Ending, Observation
from gpuconform.core.status import Mode, Status
from gpuconform.core.tally import Tally
from gpuconform.core.verdict import Result, Verdict
from gpuconform.pipeline.job import Job
from gpuconform.planning.plan import MIXED, Batch
from gpuconform.report.replay import replay_command
from gpuconform.store import rows
from gpuconform.store.evidence import pack
from gpuconform.store.files import Row

_REFERENCE = "reference"


def run_batch(job: Job, batch: Batch) -> Tally:
    job.turn_to(batch)
    assessed = assess_and_store(job, batch, planned_results(job, batch))
    return confirm_and_conclude(job, batch, suspects_among(job, (a.result for a in assessed)), assessed)


def suspects_among(job: Job, results: Iterable[Result]) -> hunt.Suspects:
    cold = (result for result in results if result.trial.mode is Mode.COLD)
    return hunt.suspects(hunt.sightings_in(cold)) if job.plan.hunts else {}


def confirm_and_conclude(
    job: Job, batch: Batch, suspects: hunt.Suspects, assessed: list[Assessment]
) -> Tally:
    tried, notes = hunt.confirm(suspects, job.examiner(batch.target, batch.toggle).results)
    done = {a.result.trial.id for a in assessed}
    assessed = assessed + assess_and_store(job, batch, (tried[id_] for id_ in tried if id_ not in done))
    return Tally.of(batch.target, assessed, list(_concluded_once(job, batch, assessed)), notes)


def assess_and_store(job: Job, batch: Batch, trials: Iterable[list[Result]]) -> list[Assessment]:
    """Trial by trial, so that a killed run keeps those that it finished."""
    assessor, writer, assessed = job.assessor(batch), job.writers[batch.target], []
    toggle = job.plan.toggles[batch.target][batch.toggle]
    shared = job.identity.origin(batch.target) | {"toggle": toggle.name}
    for results in trials:
        assessed += (fresh := assessor.assess(results))
        mixed = batch.op == MIXED and not any(result.trial.against_cold for result in results)
        writer.add([shared | {"mixed": mixed} | rows.result_row(assessment) for assessment in fresh])
        job.count_stored(len(fresh))
    if job.ends_a_bundle(batch):
        writer.flush()
    return assessed


def conclude(job: Job, batch: Batch, assessed: Iterable[Assessment]) -> list[Row]:
    return [_finding_row(job, batch, members) for members in findings.by_cause(assessed).values()]


def _concluded_once(job: Job, batch: Batch, assessed: Iterable[Assessment]) -> Iterator[Row]:
    """A known fault that an op shows under several toggles is shrunk under the first."""
    for cause, members in findings.by_cause(assessed).items():
        membership, key = rows.membership(members), (batch.target, cause.finding_id)
        if key not in job.concluded or not (membership["expected"] and job.concluded[key]["expected"]):
            job.concluded[key] = _finding_row(job, batch, members)
        yield job.concluded[key] | membership


def planned_results(job: Job, batch: Batch) -> Iterator[list[Result]]:
    """Executed and judged, trial by trial."""
    examiner, trials = job.examiner(batch.target, batch.toggle), job.trials(batch)
    if lacking := sorted(examiner.executor.toggle.needs - job.identity.found[batch.target].capabilities):
        message = f"{batch.target} does not offer {', '.join(lacking)} here"
        not_run = (
            Observation(Ending.UNSUPPORTED, message, lacks=lacking[0]),
            Verdict(Status.UNSUPPORTED, message),
        )
        return ([Result(t, n, c, *not_run) for n, s in enumerate(t.steps) for c in s.cases] for t in trials)
    due = job.due_faults(batch)
    planned = (examiner.results(trial, should_fail=trial.id in due) for trial in trials)
    return itertools.chain(planned, examiner.take_strays())


def _finding_row(job: Job, batch: Batch, members: Sequence[Assessment]) -> Row:
    examiner = job.examiner(batch.target, batch.toggle)
    finding = findings.of(members, examiner.last_of)
    smallest = finding.smallest
    if batch.target != _REFERENCE and (
        there := job.examiner(_REFERENCE).last_of(smallest.steps, smallest.case)
    ):
        finding = replace(finding, reference_status=there.status.value)
    row = job.identity.origin(batch.target) | rows.finding_row(finding, examiner.executor.toggle)
    return row | {
        "replay": replay_command(
            job.plan.settings, batch.target, batch.toggle, smallest.steps, smallest.status.fails
        ),
        "evidence": pack(evidence.collect(smallest, examiner, job.identity.found[batch.target])),
    }
