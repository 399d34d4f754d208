"""The conformance suite as pytest items: one for each target, toggle and op."""

import pytest

from gpuconform import summary
from gpuconform.plan import Batch
from gpuconform.pytest_plugin import REPORT
from gpuconform.runner import Runner


def test_batch(batch: Batch, runner: Runner, request: pytest.FixtureRequest) -> None:
    report = request.node.stash[REPORT] = runner.run(batch)
    if report.unexpected:
        pytest.fail("\n".join(summary.describe_failures(report)), pytrace=False)
    if not report.judged_any:
        pytest.skip(report.refusal or "no trial is selected")
