"""Checks one model on each target, and records it all as an ordinary run."""

import contextlib
import dataclasses
import shlex
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from gpuconform.app.check.diagnosis import Diagnosis
from gpuconform.app.check.model import ModelCase, Request
from gpuconform.core.configuration import DEFAULT
from gpuconform.core.errors import one_line
from gpuconform.core.settings import Settings
from gpuconform.core.status import Mode, Status
from gpuconform.core.tally import Tally
from gpuconform.core.verdict import Result
from gpuconform.oracle.client import Oracle
from gpuconform.oracle.inspector import Inspector
from gpuconform.pipeline import stages
from gpuconform.pipeline.ledger import Ledger, begin
from gpuconform.planning.plan import Batch
from gpuconform.planning.sources import GivenCases
from gpuconform.targets.toggles import NO_OPTIMIZATION

_WORST_FIRST = [
    *(Status.CRASH, Status.TIMEOUT, Status.ERROR, Status.MISMATCH, Status.FLAKY, Status.STATE_DEPENDENT),
    *(Status.PASS, Status.UNJUDGED, Status.ORACLE_SUSPECT, Status.UNSUPPORTED),
]


def check(request: Request, settings: Settings, say: Callable[[str], None] = print) -> int:
    """Returns the exit status."""
    case = ModelCase(request)
    with contextlib.closing(Oracle(settings.step_timeout)) as oracle:
        inspector = Inspector(oracle, case.file)
        case.vet(inspector)
        # Naming the case keeps the plan to its own trials, since its nodes are hunted here.
        settings = dataclasses.replace(settings, case=case.id, toggles=(DEFAULT,))
        ledger = begin(settings, GivenCases(case.id, [case]), oracle)
        try:
            endings = [_check_on(ledger, batch, request, inspector, say) for batch in ledger.batches]
        finally:
            ledger.finish()
    for line in ledger.summary(detailed=True):
        say(line)
    for target, (_, words) in zip(ledger.totals, endings, strict=True):
        say(one_line(f"{case.id} on {target}: {words}"))
    return ledger.exit_status or (0 if all(status.is_judged for status, _ in endings) else 2)


def _check_on(
    ledger: Ledger, batch: Batch, request: Request, inspector: Inspector, say: Callable[[str], None]
) -> tuple[Status, str]:
    """The model's status, and the same in words."""
    job = ledger.job
    examiner = job.examiner(batch.target)
    if not examiner.executor.toggle.needs <= job.identity.found[batch.target].capabilities:
        ledger.record(tally := stages.run_batch(job, batch))
        return Status.UNSUPPORTED, f"{Status.UNSUPPORTED}: {tally.refusal}"
    own = [result for trial in job.plan.trials(batch) for result in examiner.results(trial)]
    optimizes = NO_OPTIMIZATION in job.plan.toggles[batch.target]
    unoptimized = job.examiner(batch.target, NO_OPTIMIZATION) if optimizes else None
    with tempfile.TemporaryDirectory() as scratch:
        found = Diagnosis(own, examiner, unoptimized, inspector, Path(scratch))
        found.investigate()
    model_id = own[0].case.id
    for line in [f"{model_id} on {batch.target}", *(f"  {line}" for line in found.lines)]:
        say(line)
    of_model, of_parts = (
        stages.assess_and_store(job, batch, [results]) for results in (found.own, found.parts)
    )
    findings = stages.conclude(job, batch, [*of_parts, *of_model] if found.unexplained else of_parts)
    for row in findings:
        row["replay"] = shlex.join(_command(job.plan.settings, batch.target, request))
        if any(result.status.fails for result in found.own) and not found.unexplained:
            row["case_ids"].append(model_id)
    ledger.record(Tally.of(batch.target, [*of_model, *of_parts], findings, []))
    return _ending(found.own, len(findings))


def _command(settings: Settings, target: str, request: Request) -> Iterator[str]:
    yield from ("gpuconform", "check", str(request.path), "--target", target, *request.options)
    yield from (f"--option={key}={value}" for key, value in settings.options)


def _ending(own: list[Result], findings: int) -> tuple[Status, str]:
    worst = min(
        own, key=lambda result: (_WORST_FIRST.index(result.status), result.trial.mode is not Mode.COLD)
    )
    if worst.status.fails:
        return worst.status, f"{worst.status} ({worst.trial.mode}), with {findings} finding(s)"
    if worst.status is not Status.PASS:
        return worst.status, f"{worst.status}: {worst.verdict.message}"
    unjudged = sum(not result.status.is_judged for result in own)
    words = f"pass, though {unjudged} of its {len(own)} results could not be judged" if unjudged else "pass"
    return (
        worst.status,
        f"{words}, but its nodes on their own give {findings} finding(s)" if findings else words,
    )
