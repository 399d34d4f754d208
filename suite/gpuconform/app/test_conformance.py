"""The conformance suite as pytest items: one for each target, toggle and op."""

import functools
from collections.abc import Callable, Sequence

import pytest

from gpuconform.app.progress import Meter
from gpuconform.app.pytest_plugin import PROGRESS, TALLY
from gpuconform.pipeline import stages
from gpuconform.pipeline.job import Job
from gpuconform.planning.plan import Batch
from gpuconform.report import terminal


@pytest.fixture(scope="session")
def meter_of(job: Job, pytestconfig: pytest.Config) -> Callable[[Sequence[Batch]], Meter]:
    return functools.cache(functools.partial(Meter, pytestconfig.stash[PROGRESS], job.plan))


def test_batch(
    batch: Batch, job: Job, meter_of: Callable[[Sequence[Batch]], Meter], request: pytest.FixtureRequest
) -> None:
    meter = meter_of(tuple(job.identity.bundle_of(batch)))
    job.on_results = meter.count
    tally = request.node.stash[TALLY] = stages.run_batch(job, batch)
    if job.ends_a_bundle(batch):
        meter.finish()
    # Against a baseline, only the run as a whole can fail.
    if tally.unexpected and job.plan.settings.baseline is None:
        pytest.fail("\n".join(terminal.describe_failures(tally)), pytrace=False)
    if not tally.judged_any:
        pytest.skip(tally.refusal or "no trial is selected")
