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
from gpuconform.pipeline.run import Run
from gpuconform.planning.plan import Batch
from gpuconform.report.check.summary import HEADINGS, Entry, cells
from gpuconform.report.check.wording import snippets_of
from gpuconform.store.files import Row, origin_name


def record(run: Run, request: Request, report: ModelReport) -> ModelReport:
    """Returns the report with its findings, and with whether the user's expectations accept it."""
    job, batch = run.job, Batch(report.target, DEFAULT, report.subject.case.op)
    assess = job.assessor(batch).assess
    causes: dict[Signature, Cause] = {}

    def of_part(each: Assessment) -> Assessment:
        """Nodes that fail in the same way share a finding."""
        if not (each.cause and each.symptom):
            return each
        return _under(causes.setdefault(each.symptom.signature, each.cause), each)

    trials = (list(map(of_part, assess(results))) for results in _by_trial(report.found.diagnosis.parts))
    parts, cause = stages.store(job, batch, trials), next(iter(causes.values()), None)
    # The whole model's failure belongs to the finding of its first bad node.
    trials = (
        [_under(cause, each) for each in assess(results)] for results in _by_trial(report.found.results)
    )
    whole = stages.store(job, batch, trials)
    options = [f"--option={key}={value}" for key, value in job.plan.settings.options]
    command = ["gpuconform", "check", str(report.subject.origin.path), "--target", batch.target]
    replay = shlex.join([*command, *request.options, *options])
    rows = stages.conclude(job, batch, parts if cause else whole)
    failed = [each for each in (*whole, *parts) if each.result.status.fails]
    is_accepted = (
        bool(failed) and all(each.expected for each in failed) and not report.found.diagnosis.obstacle
    )
    rows = [row | _as_reported(row, report) | {"replay": replay, "expected": is_accepted} for row in rows]
    run.add(Tally.of(batch.target, [*whole, *parts], rows, []))
    return replace(report, findings=[row["finding_id"] for row in rows], is_accepted=is_accepted)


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


def _under(cause: Cause | None, assessment: Assessment) -> Assessment:
    return (
        replace(assessment, cause=cause)
        if cause and assessment.cause and not assessment.expected
        else assessment
    )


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
