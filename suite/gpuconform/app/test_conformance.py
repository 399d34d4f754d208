"""The conformance suite as pytest items: one for each target, toggle and op."""

import pytest

from gpuconform.app.pytest_plugin import TALLY
from gpuconform.pipeline import stages
from gpuconform.pipeline.job import Job
from gpuconform.planning.plan import Batch
from gpuconform.report import terminal


def test_batch(batch: Batch, job: Job, request: pytest.FixtureRequest) -> None:
    tally = request.node.stash[TALLY] = stages.run_batch(job, batch)
    if tally.unexpected:
        pytest.fail("\n".join(terminal.describe_failures(tally)), pytrace=False)
    if not tally.judged_any:
        pytest.skip(tally.refusal or "no trial is selected")
