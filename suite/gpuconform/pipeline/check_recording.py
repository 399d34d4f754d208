"""Stores a report as an ordinary run, whose findings also hold the bad nodes and the workaround."""

import json
import shlex
from collections.abc import Iterable
from dataclasses import replace

from gpuconform.analysis.checking.report import ModelReport
from gpuconform.core.finding import Blame
from gpuconform.core.tally import Tally
from gpuconform.core.verdict import Result
from gpuconform.models.request import Request
from gpuconform.pipeline import stages
from gpuconform.pipeline.run import Run
from gpuconform.planning.plan import Batch
from gpuconform.store.files import Row


def record(run: Run, batch: Batch, request: Request, report: ModelReport) -> ModelReport:
    """Returns the report with its findings."""
    job, own = run.job, report.found.results
    of_model, of_parts = (
        stages.store(job, batch, map(job.assessor(batch).assess, _by_trial(results)))
        for results in (own, report.found.diagnosis.parts)
    )
    rows = stages.conclude(job, batch, of_parts)
    if not rows:
        rows = stages.conclude(job, batch, of_model)
    options = [f"--option={key}={value}" for key, value in job.plan.settings.options]
    command = ["gpuconform", "check", str(request.path), "--target", batch.target, *request.options, *options]
    rows = [row | _as_reported(row, report) | {"replay": shlex.join(command)} for row in rows]
    run.record(Tally.of(batch.target, [*of_model, *of_parts], rows, []))
    return replace(report, findings=[row["finding_id"] for row in rows])


def _by_trial(results: Iterable[Result]) -> list[list[Result]]:
    trials: dict[str, dict[int, Result]] = {}
    for result in results:
        trials.setdefault(result.trial.id, {})[result.index] = result
    return [list(steps.values()) for steps in trials.values()]


def _as_reported(row: Row, report: ModelReport) -> Row:
    """A node without a small case of its own goes with every finding of its op, or of the whole model."""
    model_ids = [result.case.id for result in report.found.results if result.status.fails]
    is_of_the_model = bool({*model_ids} & {*row["case_ids"]})
    nodes = [
        bad.node
        for bad in report.bad
        if is_of_the_model
        or (bad.result.case.id in row["case_ids"] if bad.result else bad.node.op == row["op"])
    ]
    added: Row = {
        "case_ids": list(dict.fromkeys([*row["case_ids"], *model_ids])),
        "bad_nodes": [node.name for node in nodes],
        "workaround": report.options and json.dumps(report.options),
    }
    if report.blame in (Blame.MODEL, Blame.OPTIMIZER):
        added["blame"] = report.blame.value
    if known := next((match for match in report.known if match.node in nodes), None):
        reason = known.fault.reason if known.is_certain else f"perhaps: {known.fault.reason}"
        added |= {"reason": reason, "link": known.fault.link}
    return added
