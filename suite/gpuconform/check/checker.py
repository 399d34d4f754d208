"""Checks one model on each target, and records it all as an ordinary run."""

import contextlib
import dataclasses
import shlex
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from gpuconform import summary
from gpuconform.check.diagnosis import Diagnosis
from gpuconform.check.inspector import Inspector
from gpuconform.check.model import ModelCase, Request
from gpuconform.errors import one_line
from gpuconform.judge import Result
from gpuconform.plan import Batch
from gpuconform.run import Run
from gpuconform.settings import Settings
from gpuconform.status import Mode, Status
from gpuconform.targets.base import DEFAULT

_NO_OPTIMIZER = "no-optimization"
_WORST_FIRST = [
    *(Status.CRASH, Status.TIMEOUT, Status.ERROR, Status.MISMATCH, Status.FLAKY, Status.STATE_DEPENDENT),
    *(Status.PASS, Status.ORACLE_SUSPECT, Status.UNSUPPORTED),
]


def check(request: Request, settings: Settings, say: Callable[[str], None] = print) -> int:
    """Returns the exit status."""
    case = ModelCase(request)
    with contextlib.closing(Inspector(case.file)) as inspector:
        case.vet(inspector)
        # Naming the case keeps the plan to its own trials, since its nodes are hunted here.
        run = Run(
            dataclasses.replace(settings, case=case.id, toggles=(DEFAULT,), shipped_expectations=False),
            [case],
        )
        try:
            endings = [_check_on(run, batch, request, inspector, say) for batch in run.batches]
        finally:
            run.finish()
    for line in summary.summarize(run, detailed=True):
        say(line)
    for target, (_, words) in zip(run.totals, endings, strict=True):
        say(one_line(f"{case.id} on {target}: {words}"))
    return run.exit_status or (0 if all(status.is_judged for status, _ in endings) else 2)


def _check_on(
    run: Run, batch: Batch, request: Request, inspector: Inspector, say: Callable[[str], None]
) -> tuple[Status, str]:
    """The model's status, and the same in words."""
    judge = run.runner.judge(batch.target)
    if not judge.rig.toggle.needs <= run.identity.found[batch.target].capabilities:
        run.record(run.runner.run(batch))
        return Status.UNSUPPORTED, f"{Status.UNSUPPORTED}: {run.totals[batch.target].refusal}"
    own = [result for trial in run.plan.trials(batch) for result in judge.run(trial)]
    optimizes = _NO_OPTIMIZER in run.plan.toggles[batch.target]
    unoptimized = run.runner.judge(batch.target, _NO_OPTIMIZER) if optimizes else None
    with tempfile.TemporaryDirectory() as scratch:
        found = Diagnosis(own, judge, unoptimized, inspector, Path(scratch))
    model_id = own[0].case.id
    for line in [f"{model_id} on {batch.target}", *(f"  {line}" for line in found.lines)]:
        say(line)
    report = run.runner.report(batch, [*found.own, *found.parts], [*found.parts, *found.unexplained])
    explains_model = any(result.status.fails for result in found.own) and not found.unexplained
    for row in report.findings:
        row["replay"] = shlex.join(_command(run.plan.settings, batch.target, request))
        row["case_ids"] += [model_id] * explains_model
    run.record(report)
    return _ending(found.own, len(report.findings))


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
    return worst.status, words + f", but its nodes on their own give {findings} finding(s)" * bool(findings)
