"""Stores a report in a run, whose findings also hold the bad nodes and the workaround."""

import json
import shlex
from collections.abc import Iterable
from dataclasses import replace

from gpuconform.analysis.checking.report import ModelReport
from gpuconform.core.configuration import DEFAULT
from gpuconform.core.finding import Assessment, Blame, Cause, Signature
from gpuconform.core.tally import Tally
from gpuconform.core.verdict import Result
from gpuconform.models.request import Request
from gpuconform.pipeline import stages
from gpuconform.pipeline.job import Job
from gpuconform.pipeline.run import Run
from gpuconform.planning.plan import Batch
from gpuconform.report.check.summary import HEADINGS, Entry, cells
from gpuconform.report.check.wording import snippets_of
from gpuconform.store.files import Row, origin_name


def record(run: Run, request: Request, report: ModelReport) -> ModelReport:
    """Returns the report with its findings, and with whether the user's expectations accept it."""
    job, found = run.job, report.found
    batch = Batch(report.target, DEFAULT, report.subject.case.op)
    causes: dict[Signature, Cause] = {}
    parts = _stored(job, batch, found.diagnosis.parts, causes)
    has_bad_part = bool(causes)
    # The whole model's failure belongs to the finding of its first bad node.
    whole = _stored(job, batch, found.results, causes, next(iter(causes.values()), None))
    assessed, rows = [*whole, *parts], stages.conclude(job, batch, parts if has_bad_part else whole)
    for gpu in found.gpus:
        only_there = (bad.result for bad in gpu.bad if bad.node not in {b.node for b in found.diagnosis.bad})
        posed = replace(batch, toggle=gpu.pose.toggle)
        assessed += (more := _stored(job, posed, filter(None, only_there), causes))
        rows += stages.conclude(job, posed, more)
    failed = [each for each in assessed if each.result.status.fails]
    is_accepted = bool(failed) and all(each.expected for each in failed) and not found.diagnosis.obstacle
    options = [f"--option={key}={value}" for key, value in job.plan.settings.options]
    command = ["gpuconform", "check", str(report.subject.origin.path), "--target", batch.target]
    replay = shlex.join([*command, *request.options, *options])
    rows = [row | _as_reported(row, report) | {"replay": replay, "expected": is_accepted} for row in rows]
    run.add(Tally.of(batch.target, assessed, rows, []))
    findings = list(dict.fromkeys(row["finding_id"] for row in rows))
    return replace(report, findings=findings, is_accepted=is_accepted)


def record_models(run: Run, entries: Iterable[Entry]) -> None:
    """One row for each model and target, since models that share a fault also share its finding."""
    rows = [
        run.identity.origin(facts["target"])
        | {name: facts.get(name) for name in ("model", "status", "bad_nodes", "passing_release")}
        | {name: json.dumps(facts[name]) for name in ("workaround", "snippets") if facts.get(name)}
        | {"summary": json.dumps(dict(zip(HEADINGS, cells(facts), strict=True))), "report": "\n".join(lines)}
        for facts, lines in ((entry.facts, entry.lines) for entry in entries)
    ]
    run.store.write("models", run.identity.run_id, origin_name(rows[0]), rows)


def _stored(
    job: Job,
    batch: Batch,
    results: Iterable[Result],
    causes: dict[Signature, Cause],
    cause: Cause | None = None,
) -> list[Assessment]:
    """New failures go under `cause`, or else under that of the first which had the same signature."""

    def filed(each: Assessment) -> Assessment:
        if not (each.cause and each.symptom):
            return each
        first = cause or causes.setdefault(each.symptom.signature, each.cause)
        return each if each.expected else replace(each, cause=first)

    trials = (job.assessor(batch).assess(trial) for trial in _by_trial(results))
    return stages.store(job, batch, (list(map(filed, trial)) for trial in trials))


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
        "snippets": report.options and json.dumps(snippets_of(report)),
        "passing_release": report.passing_release,
    }
    if report.blame in (Blame.MODEL, Blame.OPTIMIZER):
        added["blame"] = report.blame.value
    if known := next((match for match in report.known if match.node in nodes), None):
        differs = "" if known.is_certain else f"it only fails like {known.fault.finding_id}"
        added |= {
            "reason": known.fault.reason,
            "link": known.fault.link,
            "differs": row["differs"] or differs,
        }
    return added
