"""Starts a run. All that the user gave is checked before anything is written."""

import secrets
from dataclasses import replace
from datetime import UTC, datetime

from gpuconform.core.configuration import Toggle
from gpuconform.core.errors import USER_ERRORS, BadInput
from gpuconform.core.settings import JOIN, Settings
from gpuconform.core.trial import Trial
from gpuconform.execution import canary
from gpuconform.execution.examiners import Examiners
from gpuconform.oracle.client import Oracle
from gpuconform.pipeline.job import Identity, Job
from gpuconform.pipeline.run import Run
from gpuconform.planning.plan import Batch, Plan
from gpuconform.planning.sources import Source
from gpuconform.store.files import Store
from gpuconform.targets import registry


def new_run_id() -> str:
    return f"{datetime.now(UTC):%Y%m%dT%H%M%SZ}-{secrets.token_hex(3)}"


def begin(settings: Settings, source: Source | None = None, oracle: Oracle | None = None) -> Run:
    started_at, store, examiners = datetime.now(UTC), Store(settings.store), Examiners(settings, oracle)
    try:
        settings, unstarted = _without_unstartable(settings, examiners)
        job = start_job(settings, examiners, source)
        run = Run(job, store, [] if settings.shard[0] == JOIN else batches_of(job), started_at, unstarted)
        run.claim()
    except BaseException:
        examiners.workers.close()
        raise
    return run


def start_job(settings: Settings, examiners: Examiners, source: Source | None = None) -> Job:
    """A job whose targets are seen to work. It stores nothing until it is told to."""
    for target in map(registry.resolve, settings.targets):
        examiners.workers.of(target).start()
    plan = Plan(settings, source)
    found = {name: examiners.describe(target) for name, target in plan.targets.items()}
    job = Job(plan, Identity(settings, settings.run_id or new_run_id(), found), examiners)
    for name in plan.targets:
        _vet(job, name)
    return job


def batches_of(job: Job) -> list[Batch]:
    """With the witnesses of the known faults among their trials."""
    return job.plan.batches(lambda batch: _witnesses(job, batch))


def with_trials(job: Job, batch: Batch) -> Batch:
    return replace(batch, trials=job.plan.trials(batch, _witnesses(job, batch)))


def _witnesses(job: Job, batch: Batch) -> list[Trial]:
    return sorted(job.assessors.witnesses(batch).values(), key=lambda trial: trial.id)


def _vet(job: Job, target: str) -> None:
    settings, found = job.plan.settings, job.identity.found[target]
    if settings.subgroup_size not in (None, found.subgroup_size):
        raise BadInput(f"--subgroup-size cannot be set for {target} on {found.adapter}")
    if settings.hunt_only and not job.plan.targets[target].shows_keys:
        raise BadInput(f"{target} does not show its cache keys, which the hunt needs")
    for fault in () if job.plan.source.name else job.assessors.known[target].open_faults:
        job.assessors.witness_of(fault)
    canary.check(job.examiner(target).executor)


def _without_unstartable(settings: Settings, examiners: Examiners) -> tuple[Settings, dict[str, str]]:
    """The settings with the targets that start, and why each of the others does not."""
    targets = {target.name: target for target in map(registry.resolve, settings.targets)}
    # Shards share out the batches of all targets, so each has to plan the same ones.
    if len(targets) == 1 or settings.shard != (1, 1):
        return settings, {}
    problems = {}
    for name, target in targets.items():
        try:
            canary.check(examiners.of(target, Toggle()).executor)
        except USER_ERRORS as error:
            problems[name] = str(error)
    started = tuple(name for name in targets if name not in problems)
    baseline = settings.baseline and registry.resolve(settings.baseline).name
    if baseline in problems or not set(started) - {baseline}:
        raise BadInput("; ".join(f"{name}: {problem}" for name, problem in problems.items()))
    return replace(settings, targets=started), problems
