"""Checks one model on each target: examine it, look for a way out, and record it all as an ordinary run."""

import contextlib
import functools
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from gpuconform.analysis.checking import fixing, known_faults, workaround
from gpuconform.analysis.checking.examination import Examination, examine
from gpuconform.analysis.checking.report import ModelReport
from gpuconform.analysis.localising import apart
from gpuconform.analysis.localising.diagnosis import Diagnosis
from gpuconform.analysis.localising.records import CheckContext
from gpuconform.core.configuration import DEFAULT, Options
from gpuconform.core.errors import BadInput, one_of
from gpuconform.core.observation import Ending, Observation
from gpuconform.core.settings import Settings
from gpuconform.core.status import Mode, Status
from gpuconform.core.trial import Step, Trial
from gpuconform.core.verdict import Result, Verdict
from gpuconform.models import subject
from gpuconform.models.case import ModelOracle
from gpuconform.models.request import CAPTURE, Request
from gpuconform.models.subject import Subject
from gpuconform.oracle.inspector import CannotInspect
from gpuconform.pipeline import check_recording
from gpuconform.pipeline.job import Job
from gpuconform.pipeline.starting import begin
from gpuconform.planning.sources import GivenCases
from gpuconform.targets import registry
from gpuconform.targets.ort.options import FORCE_CPU

Progress = Callable[[str], object]


@dataclass(frozen=True)
class CheckRun:
    reports: list[ModelReport]
    run_id: str
    store: str

    @property
    def exit_status(self) -> int:
        if any(report.status.fails for report in self.reports):
            return 1
        return 0 if all(report.status is Status.PASS for report in self.reports) else 2


def check(request: Request, settings: Settings, progress: Progress) -> CheckRun:
    request, settings = _with_capture_apart(request, settings)
    oracle = ModelOracle(max(settings.step_timeout, Settings.step_timeout))
    with contextlib.closing(oracle), tempfile.TemporaryDirectory(prefix="gpuconform-") as scratch:
        progress("running the model on the CPU")
        model = subject.of_request(request, oracle, Path(scratch))
        # Naming the case keeps the plan from hunting, since the model's nodes are run here.
        settings = replace(settings, case=model.case.id, toggles=(DEFAULT,))
        progress("starting the target")
        run = begin(settings, GivenCases(model.case.id, [model.case]), oracle)
        try:
            reports = []
            for batch in run.batches:
                report = _report(run.job, batch.target, model, request, Path(scratch), progress)
                progress("storing the run")
                reports.append(check_recording.record(run, batch, request, report))
        finally:
            run.finish()
    return CheckRun(reports, run.identity.run_id, run.store.name)


def _with_capture_apart(request: Request, settings: Settings) -> tuple[Request, Settings]:
    """To a target, capture is a mode rather than an option."""
    if request.fix and len(settings.targets) > 1:
        raise BadInput("--fix takes one --target")
    asked = [value for key, value in settings.options if key.casefold() == CAPTURE.casefold()]
    needs_capture = any(one_of(f"value of {CAPTURE}", value, ("0", "1")) == "1" for value in asked)
    for target in map(registry.resolve, settings.targets):
        if needs_capture and Mode.CAPTURED not in target.modes:
            raise BadInput(f"{target.name} cannot be run under graph capture here")
    others = tuple(option for option in settings.options if option[0].casefold() != CAPTURE.casefold())
    return replace(request, needs_capture=needs_capture), replace(settings, options=others)


def _report(
    job: Job, target: str, model: Subject, request: Request, scratch: Path, progress: Progress
) -> ModelReport:
    context = CheckContext(
        job.examiner(target), job.examiners.oracle, model.inspector, model.case.level, progress
    )
    description, executor = job.identity.found[target], context.examiner.executor
    if lacking := sorted(executor.toggle.needs - description.capabilities):
        return ModelReport(
            model, target, _not_run(model, f"{target} does not offer {', '.join(lacking)} here"), None
        )
    found = examine(context, model, request)
    report = ModelReport(model, target, found, _webgpu_nodes(model, found.diagnosis.colds[0]))
    if found.status.fails:
        context_for = functools.partial(_other_context, job, context)
        way_out = workaround.search(context, context_for, model, request, found, description.version)
        is_general = way_out and way_out.options and FORCE_CPU not in way_out.options
        cured = context_for(target, way_out.options).examiner if way_out and is_general else None
        known = list(known_faults.matches(context.examiner, description, found.diagnosis.bad, cured))
        report = replace(report, workaround=way_out, known=known)
    return replace(report, fix=fixing.fix(context, model, request, found, scratch)) if request.fix else report


def _other_context(job: Job, context: CheckContext, name: str, more: Options) -> CheckContext:
    own = context.examiner.executor.toggle.options
    if more and more.items() <= own.items():
        raise BadInput("these options are in effect already")
    target, tried = registry.resolve(name), " ".join(more) or name
    toggle = target.configured({**own, **more})
    examiner = job.examiners.of(target, toggle)
    return replace(
        context, examiner=examiner, progress=lambda text: context.progress(f"trying {tried}: {text}")
    )


def _not_run(model: Subject, reason: str) -> Examination:
    seen, verdict = Observation(Ending.UNSUPPORTED, reason), Verdict(Status.UNSUPPORTED, reason)
    return Examination(Diagnosis([Result(Trial.of(Step.of(model.case)), 0, model.case, seen, verdict)]))


def _webgpu_nodes(model: Subject, cold: Result) -> int | None:
    """The target's count is without the nodes that it optimises away, and ours without those that we add."""
    if cold.observation.outputs is None:
        return None
    try:
        flat = model.flat_run_of(cold.step)
    except CannotInspect:
        return cold.observation.webgpu_count
    reached = len({flat.node_name(place) for place in apart.places_on_webgpu(flat, cold)})
    return min(reached, cold.observation.webgpu_count or reached)
