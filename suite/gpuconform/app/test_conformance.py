"""The conformance suite as pytest items: one for each target, toggle and op."""

import pytest

from gpuconform.app.progress import Meter
from gpuconform.app.pytest_plugin import PROGRESS, TALLY
from gpuconform.pipeline import stages
from gpuconform.pipeline.job import Job
from gpuconform.planning.plan import Batch
from gpuconform.report import terminal


def test_batch(batch: Batch, job: Job, request: pytest.FixtureRequest) -> None:
    meter = Meter(request.config.stash[PROGRESS], job.plan, batch)
    job.on_results = meter.count
    tally = request.node.stash[TALLY] = stages.run_batch(job, batch)
    meter.finish()
    # Against a baseline, only the run as a whole can fail.
    if tally.unexpected and job.plan.settings.baseline is None:
        pytest.fail("\n".join(terminal.describe_failures(tally)), pytrace=False)
    if not tally.judged_any:
        pytest.skip(tally.refusal or "no trial is selected")
