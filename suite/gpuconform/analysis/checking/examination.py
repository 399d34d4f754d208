"""Takes a model through one configuration of a target: cold, its nodes, warm, decoding, and capture."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace

from gpuconform.analysis.checking.decoding import Decoding, decode
from gpuconform.analysis.checking.gpus import OnGpu, on_gpus
from gpuconform.analysis.localising.diagnosis import Diagnosis, diagnose, distinct, nodes_apart
from gpuconform.analysis.localising.records import BadNode, CheckContext
from gpuconform.core.status import Mode, Status
from gpuconform.core.trial import Step, Trial
from gpuconform.core.verdict import Result, Verdict
from gpuconform.models.case import InputSet, ModelCase, shared
from gpuconform.models.inputs.generator import varied
from gpuconform.models.request import Request
from gpuconform.models.subject import Subject
from gpuconform.numerics import gaps
from gpuconform.oracle.inspector import CannotInspect

_WORST_FIRST = [
    *(Status.CRASH, Status.TIMEOUT, Status.ERROR, Status.MISMATCH, Status.FLAKY, Status.STATE_DEPENDENT),
    *(Status.ORACLE_SUSPECT, Status.PASS, Status.UNJUDGED, Status.UNSUPPORTED),
]
# A cache gathers the roundings of every step before, so it may stray this much further than one step.
_CACHE_GAIN = 8


@dataclass(frozen=True)
class Examination:
    diagnosis: Diagnosis
    later: list[Result] = field(default_factory=list)
    """The model's results after other work."""
    captured: list[Result] = field(default_factory=list)
    decoding: Decoding | None = None
    needs_capture: bool = False
    gpus: list[OnGpu] = field(default_factory=list)

    @property
    def bad(self) -> list[BadNode]:
        """Here, or on any other GPU."""
        return distinct([*self.diagnosis.bad, *(bad for gpu in self.gpus for bad in gpu.bad)])

    @property
    def results(self) -> list[Result]:
        """Those of the whole model that have a say."""
        return [*self.diagnosis.colds, *self.later, *(self.captured if self.needs_capture else [])]

    @property
    def verdict(self) -> tuple[Verdict, Mode]:
        """The worst, and the mode that showed it."""
        verdicts = [(result.verdict, result.trial.mode) for result in self.results]
        verdicts += [(bad.verdict, Mode.COLD) for bad in self.diagnosis.bad]
        worst = min(verdicts, key=lambda pair: severity(pair[0].status))
        if worst[0].status is Status.PASS and self.diagnosis.obstacle:
            reason = f"its nodes could not be examined one by one: {self.diagnosis.obstacle}"
            return Verdict(Status.UNJUDGED, reason), Mode.COLD
        elsewhere = [gpu.verdict for gpu in self.gpus if gpu.verdict.status is not Status.PASS]
        if worst[0].status is Status.PASS and elsewhere:
            return min(elsewhere, key=lambda verdict: severity(verdict.status)), Mode.COLD
        if self.needs_capture and worst[0].status is Status.PASS and not self.capture.status.is_judged:
            return self.capture, Mode.CAPTURED
        return worst

    @property
    def status(self) -> Status:
        return self.verdict[0].status

    @property
    def capture(self) -> Verdict:
        verdicts = [result.verdict for result in self.captured]
        not_passed = (verdict for verdict in verdicts if verdict.status is not Status.PASS)
        usual = (
            verdicts[0] if verdicts else Verdict(Status.UNSUPPORTED, "its tensors cannot stay on the device")
        )
        return min(not_passed, key=lambda verdict: severity(verdict.status), default=usual)


def severity(status: Status) -> int:
    """The lower, the worse."""
    return _WORST_FIRST.index(status)


def examine(
    context: CheckContext, subject: Subject, request: Request, ops: Collection[str] = ()
) -> Examination:
    """With `ops`, only such nodes run apart."""
    found = _on_this_adapter(context, subject, request, ops)
    if not found.status.is_judged or found.diagnosis.obstacle or (ops and not request.gpu):
        return found
    try:
        gpus = on_gpus(context, subject, found.diagnosis, request.gpus)
    except CannotInspect as reason:
        return replace(found, diagnosis=replace(found.diagnosis, obstacle=str(reason)))
    if found.status.fails and not found.diagnosis.bad:
        gpus = [replace(gpu, doubt="it fails here, and no node shows why") for gpu in gpus]
    return replace(found, gpus=gpus)


def _on_this_adapter(
    context: CheckContext, subject: Subject, request: Request, ops: Collection[str]
) -> Examination:
    case = subject.case
    colds = _cold(context, [Step.of(case, draw) for draw in range(case.draws)])
    if all(cold.status is Status.UNSUPPORTED for cold in colds):
        return Examination(Diagnosis(colds))
    decoding = None
    if request.generate and subject.decoder and colds[0].observation.outputs is not None:
        decoding = decode(context, case, subject.decoder, request.generate)
        colds += _cold(context, list(map(Step.of, decoding.suspects)))
    diagnosis = diagnose(context, colds, subject.flat_run_of, ops)
    found = Examination(diagnosis, decoding=decoding, needs_capture=request.needs_capture)
    status = Examination(diagnosis).status
    if not (status is Status.PASS or (status is Status.MISMATCH and request.may_be_accepted)):
        return found
    later = [
        *_warm(context, case, diagnosis.colds),
        *(_decoding_fault(context, decoding, diagnosis) if decoding and not status.fails else []),
    ]
    if status is Status.PASS and (failed := [result for result in later if result.status.fails]):
        return replace(found, diagnosis=_across_shapes(context, subject, diagnosis, failed), later=later)
    return replace(found, later=later, captured=_captured(context, case, diagnosis.colds))


def _cold(context: CheckContext, steps: Sequence[Step]) -> list[Result]:
    colds: list[Result] = []
    for step in steps:
        context.progress("running each set of inputs on WebGPU", len(colds), len(steps))
        [cold] = context.examiner.results(Trial.of(step))
        seen = cold.observation
        is_idle = (
            context.examiner.executor.target.shows_keys and seen.outputs is not None and not seen.shaders
        )
        if is_idle and not cold.status.fails:
            cold = replace(cold, verdict=Verdict(Status.UNSUPPORTED, "no shader ran on WebGPU"))
        colds.append(cold)
        # Other inputs will not bring a capability, and each hang is a long wait.
        if (seen.lacks and len(colds) == 1) or cold.status is Status.TIMEOUT:
            break
    return colds


def _warm(context: CheckContext, case: ModelCase, colds: Sequence[Result]) -> list[Result]:
    """One loaded model takes the sets in order."""
    context.progress("running every set of inputs on one loaded model")
    case, colds = _with_varied_inputs(context, case, colds)
    steps = tuple(Step.of(case, draw) for draw in _in_turn(range(case.draws)))
    results = context.examiner.results(Trial(f"{case.id} warm", Mode.WARM, steps))
    return [_like_cold(context, result, colds[result.step.draw]) for result in results]


def _in_turn(draws: Sequence[int]) -> Sequence[int]:
    """If they are few, the first comes again."""
    return (*draws, 0)[: max(len(draws), 3)]


def _with_varied_inputs(
    context: CheckContext, case: ModelCase, colds: Sequence[Result], draws: Sequence[int] = ()
) -> tuple[ModelCase, Sequence[Result]]:
    """A stale result looks right unless the sets give different outputs, so one is added if they do not.

    The first set's cold result stands for that of the new one.
    """
    if _outputs_vary(case, draws or range(case.draws)):
        return case, colds
    for feeds in varied(case.feeds(0)):
        more = case.with_inputs(case.id, *case.sets, InputSet(feeds, context.inspector.answer(feeds)))
        if _shapes(more.sets[-1]) == _shapes(more.sets[0]) and _outputs_vary(more, [0, case.draws]):
            return more, [*colds[: case.draws], colds[0]]
    return case, colds


def _outputs_vary(case: ModelCase, draws: Iterable[int]) -> bool:
    first, *others = (case.sets[draw].answer.outputs for draw in draws)
    return any(shared(outputs, first) is not first for outputs in others)


def _shapes(each: InputSet) -> list[tuple[int, ...]]:
    return [x.shape for x in (*each.feeds.values(), *(each.answer.outputs or []))]


def _like_cold(context: CheckContext, result: Result, cold: Result) -> Result:
    """The examiner does not know what the diagnosis made of the cold result."""
    seen = replace(result.observation, outputs=shared(result.observation.outputs, cold.observation.outputs))
    return replace(result, observation=seen, verdict=_beside(context, result, cold))


def _beside(context: CheckContext, result: Result, cold: Result) -> Verdict:
    if result.alone and result.verdict is result.alone.verdict:
        return cold.verdict
    if not result.status.fails or result.observation.outputs is None:
        return result.verdict
    # Atomics round otherwise in each run, and that grows as the rounding of the cold run did.
    own, allowed = (
        gaps.widest(r.observation.outputs or [], context.examiner.truth(r.step).outputs or []).share
        for r in (result, cold)
    )
    if result.observation.sums_in_any_order and own <= gaps.ALIKE * allowed:
        return cold.verdict
    is_only_wrong_now = result.status is Status.MISMATCH and cold.status is Status.PASS
    return replace(result.verdict, status=Status.STATE_DEPENDENT) if is_only_wrong_now else result.verdict


def _decoding_fault(context: CheckContext, decoding: Decoding, diagnosis: Diagnosis) -> list[Result]:
    explained = max([context.level, *(rounding.gap.share for rounding in diagnosis.rounding)])
    if decoding.gap.share <= _CACHE_GAIN * explained:
        return []
    case, seen = decoding.worst
    how = seen.message or f"the logits are off by {decoding.gap.largest:.3g}"
    verdict = Verdict(
        Status.STATE_DEPENDENT, f"{case.id} is right on the oracle's cache, but on its own {how}"
    )
    return [Result(Trial(f"{case.id} decoded", Mode.WARM, (Step.of(case),)), 0, case, seen, verdict)]


def _across_shapes(
    context: CheckContext, subject: Subject, diagnosis: Diagnosis, failed: list[Result]
) -> Diagnosis:
    """A collision between two shapes of one node shows only in a model that has run before."""
    try:
        tried = nodes_apart(context, [*diagnosis.colds, *failed], subject.flat_run_of)
    except CannotInspect as reason:
        return replace(diagnosis, obstacle=str(reason))
    return replace(diagnosis, parts=tried.results, bad=distinct(tried.bad))


def _captured(context: CheckContext, case: ModelCase, colds: Sequence[Result]) -> list[Result]:
    """A capture is of one shape, so it takes the sets that have the first one's."""
    if Mode.CAPTURED not in context.examiner.executor.target.modes or not context.examiner.can_capture(case):
        return []
    context.progress("running it under graph capture")

    def alike(case: ModelCase) -> list[int]:
        return [draw for draw, each in enumerate(case.sets) if _shapes(each) == _shapes(case.sets[0])]

    case, colds = _with_varied_inputs(context, case, colds, alike(case))
    trial = Trial.of(*(Step.of(case, draw, captured=True) for draw in _in_turn(alike(case))))
    results = [_like_cold(context, r, colds[r.step.draw]) for r in context.examiner.results(trial)]
    if _outputs_vary(case, alike(case)):
        return results
    untested = Verdict(Status.UNJUDGED, "no inputs were found that give another output of the same shape")
    return [replace(r, verdict=untested) if r.status is Status.PASS else r for r in results]
