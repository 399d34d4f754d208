"""The conformance suite as pytest items: one for each target, toggle and op."""

import contextlib
from dataclasses import replace

import pytest
from filelock import FileLock

from gpuconform.app import progress
from gpuconform.app.pytest_plugin import PROGRESS, TALLY
from gpuconform.pipeline import affected, stages
from gpuconform.pipeline.job import Job
from gpuconform.planning.plan import Batch
from gpuconform.report import terminal


def test_batch(batch: Batch, job: Job, request: pytest.FixtureRequest) -> None:
    file = request.config.stash[PROGRESS]
    # However many jobs there are, only one holds tensors of real size.
    with FileLock(file.with_suffix(".lock")) if batch.real_size else contextlib.nullcontext():
        trials = affected.narrowed(job, batch)(progress.counted(batch.trials, file))
        tally = stages.run_batch(job, replace(batch, trials=trials))
        tally.traces = affected.changes(job, batch)
    request.node.stash[TALLY] = tally
    # Against a baseline, only the run as a whole can fail.
    if tally.unexpected and job.plan.settings.baseline is None:
        pytest.fail("\n".join(terminal.describe_failures(tally)), pytrace=False)
    if not tally.judged_any:
        pytest.skip(tally.refusal or "no trial is selected")
