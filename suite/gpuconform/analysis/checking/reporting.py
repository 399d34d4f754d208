"""Makes the report of one model on one target."""

import functools
from dataclasses import replace

from gpuconform.analysis.checking import decoding, fixing, workaround
from gpuconform.analysis.checking.examination import Examination, examine
from gpuconform.analysis.checking.known_faults import KnownFaults
from gpuconform.analysis.checking.report import ModelReport, Texts
from gpuconform.analysis.localising import apart
from gpuconform.analysis.localising.records import CheckContext, within
from gpuconform.core.configuration import Options
from gpuconform.core.errors import BadInput
from gpuconform.core.verdict import Result
from gpuconform.execution.examiners import Examiners
from gpuconform.models.media import Tokenizer
from gpuconform.models.request import Request
from gpuconform.models.subject import Subject
from gpuconform.oracle.inspector import CannotInspect
from gpuconform.targets import registry
from gpuconform.targets.ort.options import FORCE_CPU


def report_on(context: CheckContext, examiners: Examiners, model: Subject, request: Request) -> ModelReport:
    executor, found = context.examiner.executor, examine(context, model, request)
    target, description = executor.target.name, examiners.describe(executor.target)
    webgpu_nodes = _webgpu_nodes(model, found.diagnosis.colds[0])
    report = ModelReport(model, target, description, executor.toggle.options, found, webgpu_nodes)
    report = replace(report, texts=_texts(context, model, found))
    if found.status.fails:
        context_for = functools.partial(_other_context, context, examiners)
        search = workaround.search(context, context_for, model, request, found, description.version)
        report = replace(report, search=search)
        context.progress("looking up the known faults")
        is_general = report.options and FORCE_CPU not in report.options
        cured = context_for(target, report.options or {}).examiner if is_general else None
        report = replace(report, known=KnownFaults(context, description).matches(model, found, cured))
    return replace(report, fix=fixing.fix(context, model, request, found)) if request.fix else report


def _other_context(context: CheckContext, examiners: Examiners, name: str, more: Options) -> CheckContext:
    own = context.examiner.executor.toggle.options
    if more and more.items() <= own.items():
        raise BadInput("these options are in effect already")
    target, tried = registry.resolve(name), " ".join(more) or name
    examiner = examiners.of(target, target.configured({**own, **more}))
    if examiner.executor.lacks:
        raise BadInput(f"{name} does not take these options")
    return replace(context, examiner=examiner, progress=within(context.progress, f"trying {tried}: "))


def _texts(context: CheckContext, model: Subject, found: Examination) -> Texts | None:
    if not (found.decoding and model.decoder and model.case.sets[0].is_text):
        return None
    tokenizer, own = (
        Tokenizer(model.origin.file),
        decoding.own_tokens(context, model.case, model.decoder, found.decoding),
    )
    return Texts(tokenizer.decode(found.decoding.on_cpu), tokenizer.decode(own))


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
