"""Checks each model on each target: examine it, look for a way out, and record it all as one ordinary run."""

import contextlib
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from gpuconform.analysis.checking import reporting
from gpuconform.analysis.localising.records import CheckContext, Progress, within
from gpuconform.core.configuration import DEFAULT
from gpuconform.core.errors import USER_ERRORS, BadInput, one_of
from gpuconform.core.settings import Settings
from gpuconform.core.status import Mode
from gpuconform.core.tally import Tally
from gpuconform.models import subject
from gpuconform.models.case import ModelOracle
from gpuconform.models.request import CAPTURE, Request
from gpuconform.models.selection import ModelFile, Selection
from gpuconform.models.subject import Subject
from gpuconform.pipeline import check_recording
from gpuconform.pipeline.run import Run
from gpuconform.pipeline.starting import begin
from gpuconform.planning.sources import CheckedModels
from gpuconform.report.check.summary import Entry
from gpuconform.targets import registry
from gpuconform_cases.case import Array


@dataclass(frozen=True)
class CheckRun:
    entries: list[Entry]
    run_id: str
    store: str


def check(selection: Selection, request: Request, settings: Settings, progress: Progress) -> CheckRun:
    """The run starts once a model is ready for it, so that bad input leaves nothing in the store."""
    request, settings = _with_capture_apart(request, settings)
    oracle = ModelOracle(max(settings.step_timeout, Settings.step_timeout))
    run, entries, refused = None, list[Entry](), dict(selection.unreadable)
    with contextlib.ExitStack() as stack:
        stack.callback(oracle.close)
        for model, tell in _prepared(selection, request, oracle, progress, refused):
            if run is None:
                tell("starting the target")
                run = begin(
                    settings, CheckedModels(selection.name, (each.name for each in selection.models)), oracle
                )
                stack.callback(run.finish)
            entries += _on_each_target(run, model, selection.share_of(request, model.origin), tell)
        if run is None:
            raise BadInput("; ".join(refused.values()))
        entries += [Entry.of_refusal(name, t, reason) for name, reason in refused.items() for t in run.totals]
        check_recording.record_models(run, entries)
        for batch in run.batches:
            run.record(Tally(batch.target))
    entries += [
        Entry.of_refusal(m.name, t, why) for t, why in run.unstarted.items() for m in selection.models
    ]
    return CheckRun(entries, run.identity.run_id, run.store.name)


def _with_capture_apart(request: Request, settings: Settings) -> tuple[Request, Settings]:
    """To a target, capture is a mode rather than an option."""
    if request.fix and len(settings.targets) > 1:
        raise BadInput("--fix takes one --target")
    asked = [value for key, value in settings.options if key.casefold() == CAPTURE.casefold()]
    needs_capture = any(one_of(f"value of {CAPTURE}", value, ("0", "1")) == "1" for value in asked)
    for target in map(registry.resolve, settings.targets):
        if needs_capture and Mode.CAPTURED not in target.modes:
            raise BadInput(f"{target.name} cannot be run under graph capture here")
        if lacking := set(request.gpus) - {toggle.pose.name for toggle in target.toggles() if toggle.pose}:
            raise BadInput(f"{target.name} cannot pose as the GPU {min(lacking)}")
    others = tuple(option for option in settings.options if option[0].casefold() != CAPTURE.casefold())
    request = replace(request, needs_capture=needs_capture, may_be_accepted=bool(settings.expectations))
    return request, replace(settings, options=others, toggles=(DEFAULT,))


def _prepared(
    selection: Selection, request: Request, oracle: ModelOracle, progress: Progress, refused: dict[str, str]
) -> Iterator[tuple[Subject, Progress]]:
    """Each model with its inputs, whose files last until the next. `refused` gets those that cannot run."""
    encoded: dict[ModelFile | None, Array | None] = {}
    for number, model in enumerate(selection.models, 1):
        tell = within(progress, f"model {number} of {len(selection.models)}: " * (len(selection.models) > 1))
        tell("running it on the CPU")
        with tempfile.TemporaryDirectory(prefix="gpuconform-") as scratch:
            own, states = selection.share_of(request, model), encoded.get(selection.encoder_of(model))
            try:
                ready = subject.of_request(own, model, selection.f32_of(model), states, oracle, Path(scratch))
            except USER_ERRORS as error:
                refused[model.name] = str(error)
                continue
            if model in map(selection.encoder_of, selection.models):
                encoded[model] = ready.main_answer
            yield ready, tell


def _on_each_target(run: Run, model: Subject, request: Request, progress: Progress) -> Iterator[Entry]:
    examiners = run.job.examiners
    for target in run.totals:
        examiner = run.job.examiner(target)
        context = CheckContext(examiner, examiners.oracle, model.inspector, model.case.level, progress)
        report = reporting.report_on(context, examiners, model, request)
        progress("storing the run")
        yield Entry.of(check_recording.record(run, request, report), run.identity.run_id, run.store.name)
    examiners.forget()
